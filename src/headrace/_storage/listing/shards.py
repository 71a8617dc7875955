"""What the names and sizes of shards give away: some are missing or empty, or several sets lie together."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from headrace._storage.files import File
from headrace._storage.listing.tree import Found, IncompleteWarning

_COUNTED = re.compile(r"(?P<stem>.*?)[-_.]?(?P<index>\d+)[-_]of[-_](?P<count>\d+).*", re.S)
# Spark's part-00003-JOB.parquet is not among these, since it writes no file for an empty task.
_NUMBERED = re.compile(r"(?P<stem>(?:\d*+\D++)*?)(?P<index>\d++)(?:\.[a-zA-Z]\w*+)*+")
_TFDS_SHARD = re.compile(r"\w+-(?P<split>[\w-]+)\.\w+-\d+-of-\d+")
_SHARD_WORD = re.compile(r".*(part|shard|chunk)[-_.]?", re.I)
_SPLIT = re.compile(r"(?<![a-z])(train(?:ing)?|test(?:ing)?|val(?:id|idation)?|eval|dev|holdout)(?![a-z])", re.I)
_OTHER_COLUMN = re.compile(r"(?![^=]*(split|set|fold))[^=]*=.*", re.I)  # such as env=dev
_RUN = re.compile(r"(?:v|(?:version|run|attempt)[-_=]?)\d[\d._-]*|\d{1,3}(?:\.(?:0|[1-9]\d{0,2})){2}", re.I)
_COMPRESSED = re.compile(r"\.(gz|gzip|zz|zlib|deflate|zst|zstd|bz2|xz|lz4|snappy|lzo)$", re.I)
_HAS_HEADER = re.compile(r"\.(parquet|parq|pq|arrow|arrows|feather|ipc|tar|tgz)(-\d+-of-\d+)?$", re.I)
_ALL_ZEROS = str.maketrans("123456789", "0" * 9)
_MOST_NAMED, _MOST_SHARDS = 8, 1_000_000
_CHOOSE = "Choose one with pattern= or a glob."


class _Shard(NamedTuple):
    found: Found
    folder: str
    name: re.Match[str]

    @property
    def number(self) -> int:
        return int(self.name["index"])

    def sibling(self, number: int) -> str:
        start, stop = self.name.span("index")
        digits = str(number).zfill(stop - start if self.name["index"].startswith("0") else 0)
        return f"{self.folder}{self.name.string[:start]}{digits}{self.name.string[stop:]}"


def _shards(found: Found, pattern: re.Pattern[str]) -> Iterator[_Shard]:
    for key in found.keys:
        folder, slash, name = key.rpartition("/")
        if match := pattern.fullmatch(name):
            yield _Shard(found, folder + slash, match)


def gap_warnings(searches: Sequence[Found]) -> Iterator[Warning]:
    """A shard counts as missing only if its path would have found it, so a chosen subset gives no warning."""
    counted = [gap for shards in _counted_sets(searches) if (gap := _counted_gap(shards))]
    if counted:
        found, absent, count = counted[0]
        more = f" So are shards of {len(counted) - 1:,} more sets." if len(counted) > 1 else ""
        yield IncompleteWarning(
            f"{found.name}: {len(absent):,} of {count:,} shards are missing, the first being "
            f"{found.tree.name(absent[0])}.{more} To read only some on purpose, name them with a glob or a list."
        )
    if numbered := next(filter(None, map(_numbered_gap, _numbered_sets(searches))), None):
        found, absent = numbered
        yield UserWarning(
            f"{found.name}: the shards' numbers have a gap, so {len(absent):,} may be missing, the first being "
            f"{found.tree.name(absent[0])}. If that is as it should be, pass the files as a list."
        )


def _counted_sets(searches: Sequence[Found]) -> Iterator[list[_Shard]]:
    """The shards named N-of-M, a set at a time. Each folder has its own, unless together they make up one."""
    sets: dict[tuple[str, int], dict[str, list[_Shard]]] = defaultdict(lambda: defaultdict(list))
    for found in searches:
        for shard in _shards(found, _COUNTED):
            sets[shard.name["stem"], int(shard.name["count"])][shard.folder].append(shard)
    for (_, count), folders in sets.items():
        numbers = [shard.number for shards in folders.values() for shard in shards]
        if count <= _MOST_SHARDS and not len(numbers) == len(set(numbers)) == count:
            yield from folders.values()


def _counted_gap(shards: list[_Shard]) -> tuple[Found, list[str], int] | None:
    first, numbers = min(shards, key=lambda shard: shard.number), {shard.number for shard in shards}
    count = int(first.name["count"])
    start = int(0 not in numbers and count in numbers)  # some writers count from 1
    lacking = (first.sibling(number) for number in range(start, start + count) if number not in numbers)
    absent = list(filter(first.found.covers, lacking))
    return (first.found, absent, count) if absent else None


def _numbered_sets(searches: Sequence[Found]) -> Iterator[list[_Shard]]:
    sets: dict[tuple[str, str], list[_Shard]] = defaultdict(list)
    for found in searches:
        for shard in _shards(found, _NUMBERED):
            is_shard = len(shard.name["index"]) >= 3 or _SHARD_WORD.fullmatch(shard.name["stem"])
            if is_shard and not shard.name["stem"].endswith(("-of-", "_of_")):
                sets[shard.folder, shard.name["stem"]].append(shard)
    return iter(sets.values())


def _numbered_gap(shards: list[_Shard]) -> tuple[Found, list[str]] | None:
    """Numbers that start late or are sparse are more likely dates or offsets."""
    first, numbers = min(shards, key=lambda shard: shard.number), {shard.number for shard in shards}
    if first.number > 1 or max(numbers) - first.number >= 2 * len(numbers):
        return None
    lacking = (first.sibling(number) for number in range(first.number, max(numbers)) if number not in numbers)
    absent = list(filter(first.found.covers, lacking))
    return (first.found, absent) if absent else None


def mixture_warnings(found: Found) -> Iterator[Warning]:
    """At most one, for sets of files that are seldom meant to be read together."""
    for kind, find, advice in (
        ("TFDS splits", _tfds_splits, "Choose one with split=."),
        ("families of shards", _families, _CHOOSE),
        ("splits", _splits, _CHOOSE),
        ("runs or versions", _runs, _CHOOSE),
    ):
        if len(sets := find(found)) > 1:
            listed = ", ".join(f"{name!r} ({files:,})" for name, files in islice(sets.items(), _MOST_NAMED))
            yield UserWarning(
                f"{found.name} holds {len(sets)} {kind}, and all will be read together: {listed}. {advice}"
            )
            return
    if twins := _twins(found):
        yield UserWarning(
            f"{found.name}: {found.below(twins[0])} and {found.below(twins[1])} look like two copies of one shard, "
            f"and both will be read. {_CHOOSE}"
        )


def _tfds_splits(found: Found) -> Counter[str]:
    if "dataset_info.json" not in found.tree.inside(found.root or ""):
        return Counter()
    names = (_TFDS_SHARD.fullmatch(found.below(key)) for key in found.keys)
    return Counter(name["split"] for name in names if name)


def _families(found: Found) -> Counter[str]:
    """Shards of different names, such as train and test, or of one name from two runs."""
    sets = Counter((each.folder, each.name["stem"], int(each.name["count"])) for each in _shards(found, _COUNTED))
    # Counts may well differ from one day's folder to the next, but not side by side.
    side_by_side = Counter((folder, stem) for folder, stem, _ in sets)
    families: Counter[str] = Counter()
    for (folder, stem, count), files in sets.items():
        families[f"{stem}@{count}" if side_by_side[folder, stem] > 1 else stem] += files
    return families


def _splits(found: Found) -> Counter[str]:
    splits: Counter[str] = Counter()
    for folder, names in found.by_folder().items():
        # A folder is named in full, and stands for the split unless its files say otherwise.
        parts = found.below(folder).split("/")
        named = [part for part in parts if _SPLIT.search(part) and not _OTHER_COLUMN.fullmatch(part)]
        for name, files in Counter(name.translate(_ALL_ZEROS) for name in names).items():
            words = [word for word in _SPLIT.findall(name) if not any(word in part for part in named)]
            splits["/".join(named + words)] += files
    del splits[""]
    words_of = {frozenset(_SPLIT.findall(name.lower())) for name in splits}
    return splits if len(words_of) > 1 else Counter()


def _runs(found: Found) -> Counter[str]:
    runs: Counter[str] = Counter()
    for folder, names in found.by_folder().items():
        runs["/".join(filter(_RUN.fullmatch, found.below(folder).split("/")))] += len(names)
    del runs[""]
    return runs


def _twins(found: Found) -> tuple[str, str] | None:
    """A file beside its compressed copy, or two that both claim to be shard N of M."""
    met: dict[str, str] = {}
    for key in found.keys:
        folder, _, name = key.rpartition("/")
        shard = _COUNTED.fullmatch(name)
        same = f"{folder}/{name[: shard.end('count')] if shard else _COMPRESSED.sub('', name)}"
        if (first := met.setdefault(same, key)) != key:
            return first, key
    return None


def empty_file_warnings(files: Sequence[File], format: str | None, compression: str | None) -> Iterator[Warning]:
    """Even with no record, a file of these formats or a compressed one has a header."""
    any_name = format in ("parquet", "arrow", "tar") or compression not in (None, "none")
    empty = [file.path for file in files if not file.size]
    if cut := [path for path in empty if any_name or _HAS_HEADER.search(path) or _COMPRESSED.search(path)]:
        more = f", and so are {len(cut) - 1:,} more" if len(cut) > 1 else ""
        yield IncompleteWarning(
            f"{cut[0]} is empty{more}. Its format does not allow that, so it was cut short and its records are "
            "missing. Restore or remove it."
        )
