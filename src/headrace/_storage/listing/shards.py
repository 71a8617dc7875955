"""What the names and sizes of shards give away: some are missing or empty, or several sets lie together."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import islice

from headrace._storage.files import File
from headrace._storage.listing.tree import Found, IncompleteWarning, name_of, shape_of
from headrace._storage.names import MOST_SHARDS

_COUNTED = re.compile(r"(?P<stem>.*?)[-_.]?(?P<index>\d+)[-_]of[-_](?P<count>\d+).*", re.S)
# Spark's part-00003-JOB.parquet is not among these, since it writes no file for an empty task.
_NUMBERED = re.compile(r"(?P<stem>(?:\d*+\D++)*?)(?P<index>\d++)(?:\.[a-zA-Z]\w*+)*+")
_TFDS_SHARD = re.compile(r"\w+-(?P<split>[\w-]+)\.\w+-\d+-of-\d+")
_SHARD_WORD = re.compile(r".*(part|shard|chunk)[-_.]?", re.I)
_SPLIT = re.compile(r"(?<![a-z])(train(?:ing)?|test(?:ing)?|val(?:id|idation)?|eval|dev|holdout)(?![a-z])", re.I)
_OTHER_COLUMN = re.compile(r"(?![^=]*(split|set|fold))[^=]*=.*", re.I)  # such as env=dev
_RUN = re.compile(r"(?:v|(?:version|run|attempt)[-_=]?)\d[\d._-]*|\d{1,3}(?:\.(?:0|[1-9]\d{0,2})){2}", re.I)
_COMPRESSED = re.compile(r"\.(gz|gzip|zz|zlib|deflate|zst|zstd|bz2|xz|lz4|snappy|lzo)$", re.I)
_COMPRESSED_SHAPE = re.compile(shape_of(_COMPRESSED.pattern), re.I)
_HAS_HEADER = re.compile(r"\.(parquet|parq|pq|arrow|arrows|feather|ipc|tar|tgz)(-\d+-of-\d+)?$", re.I)
_MOST_NAMED = 8
_CHOOSE = "Choose one with pattern= or a glob."


@dataclass
class _Set:
    """The shards of one stem in one folder."""

    pattern: re.Pattern[str]
    numbers: list[int] = field(default_factory=list)
    keys: list[str] = field(default_factory=list)
    finders: list[Found] = field(default_factory=list)  # of each key

    def gap(self, expected: Iterable[int]) -> tuple[Found, list[str]] | None:
        """The keys of the expected shards that are missing, and the search that would have found them."""
        if not (lacking := sorted(set(expected).difference(self.numbers))):
            return None
        first = self.numbers.index(min(self.numbers))
        found, (folder, slash, name) = self.finders[first], self.keys[first].rpartition("/")
        match = self.pattern.fullmatch(name)
        assert match is not None
        start, stop = match.span("index")
        width = stop - start if name[start] == "0" else 0
        siblings = (f"{folder}{slash}{name[:start]}{number:0{width}}{name[stop:]}" for number in lacking)
        if absent := list(filter(found.covers, siblings)):
            # A path may choose the shards of one compression. The rest are not missing, unless they are copies.
            names = set(map(name_of, self.keys))
            others = {_uncompressed(each) for each in found.tree.inside(folder) if each not in names}
            if others.isdisjoint(map(_uncompressed, names)):
                absent = [key for key in absent if _uncompressed(name_of(key)) not in others]
        return (found, absent) if absent else None


def _uncompressed(name: str) -> str:
    return _COMPRESSED.sub("", name)


def _sets(searches: Sequence[Found], pattern: re.Pattern[str]) -> dict[tuple[str, str, int], _Set]:
    """By folder, stem, and the count that the names give, which is 0 for `_NUMBERED`."""
    sets = defaultdict[tuple[str, str, str], _Set](lambda: _Set(pattern))
    for found in searches:
        for (folder, shape), keys in found.by_shape().items():
            if (match := _shard_shape(shape, pattern)) is None:
                continue
            start = len(keys[0]) - len(shape)
            spans = (match.span(part) if part in pattern.groupindex else (0, 0) for part in ("stem", "index", "count"))
            stem, index, count = (slice(start + low, start + high) for low, high in spans)
            for key in keys:
                shards = sets[folder, key[stem], key[count].lstrip("0")]
                shards.numbers.append(int(key[index]))
                shards.keys.append(key)
                shards.finders.append(found)
    return {(folder, stem, int(count or 0)): shards for (folder, stem, count), shards in sets.items()}


def _shard_shape(shape: str, pattern: re.Pattern[str]) -> re.Match[str] | None:
    if pattern is _COUNTED:
        return pattern.fullmatch(shape) if "of" in shape else None
    if (match := pattern.fullmatch(shape)) is None or match["stem"].endswith(("-of-", "_of_")):
        return None
    return match if len(match["index"]) >= 3 or _SHARD_WORD.fullmatch(match["stem"]) else None


def gap_warnings(searches: Sequence[Found]) -> Iterator[Warning]:
    """A shard counts as missing only if its path would have found it, so a chosen subset gives no warning."""
    if counted := list(_counted_gaps(searches)):
        found, absent, count = counted[0]
        more = f" So are shards of {len(counted) - 1:,} more sets." if len(counted) > 1 else ""
        yield IncompleteWarning(
            f"{found.name}: {len(absent):,} of {count:,} shards are missing, the first being "
            f"{found.tree.name(absent[0])}.{more} To read only some on purpose, name them with a glob or a list."
        )
    if numbered := next(filter(None, map(_numbered_gap, _sets(searches, _NUMBERED).values())), None):
        found, absent = numbered
        yield UserWarning(
            f"{found.name}: the shards' numbers have a gap, so {len(absent):,} may be missing, the first being "
            f"{found.tree.name(absent[0])}. If that is as it should be, pass the files as a list."
        )


def _counted_gaps(searches: Sequence[Found]) -> Iterator[tuple[Found, list[str], int]]:
    """Of the shards named N-of-M. Each folder has a set of its own, unless together they make up one."""
    alike = defaultdict[tuple[str, int], list[_Set]](list)
    for (_, stem, count), shards in _sets(searches, _COUNTED).items():
        alike[stem, count].append(shards)
    for (_, count), sets in alike.items():
        numbers = [number for shards in sets for number in shards.numbers]
        if count > MOST_SHARDS or len(numbers) == len(set(numbers)) == count:
            continue
        for shards in sets:
            start = int(0 not in shards.numbers and count in shards.numbers)  # some writers count from 1
            if gap := shards.gap(range(start, start + count)):
                yield *gap, count


def _numbered_gap(shards: _Set) -> tuple[Found, list[str]] | None:
    """Numbers that start late or are sparse are more likely dates or offsets."""
    if len(shards.numbers) < 2:
        return None
    first, last = min(shards.numbers), max(shards.numbers)
    return None if first > 1 or last - first >= 2 * len(set(shards.numbers)) else shards.gap(range(first, last))


def mixture_warnings(found: Found) -> Iterator[Warning]:
    """At most one, for sets of files that are seldom meant to be read together."""
    counted = _sets([found], _COUNTED)
    for kind, sets, advice in (
        ("TFDS splits", _tfds_splits(found), "Choose one with split=."),
        ("families of shards", _families(counted), _CHOOSE),
        ("splits", _splits(found), _CHOOSE),
        ("runs or versions", _runs(found), _CHOOSE),
    ):
        if len(sets) > 1:
            listed = ", ".join(f"{name!r} ({files:,})" for name, files in islice(sets.items(), _MOST_NAMED))
            yield UserWarning(
                f"{found.name} holds {len(sets)} {kind}, and all will be read together: {listed}. {advice}"
            )
            return
    if twins := _twins(found, counted.values()):
        yield UserWarning(
            f"{found.name}: {found.below(twins[0])} and {found.below(twins[1])} look like two copies of one shard, "
            f"and both will be read. {_CHOOSE}"
        )


def _tfds_splits(found: Found) -> Counter[str]:
    if "dataset_info.json" not in found.tree.inside(found.root or ""):
        return Counter()
    names = (_TFDS_SHARD.fullmatch(found.below(key)) for key in found.keys)
    return Counter(name["split"] for name in names if name)


def _families(sets: dict[tuple[str, str, int], _Set]) -> Counter[str]:
    """Shards of different names, such as train and test, or of one name from two runs."""
    # Counts may well differ from one day's folder to the next, but not side by side.
    side_by_side = Counter((folder, stem) for folder, stem, _ in sets)
    families: Counter[str] = Counter()
    for (folder, stem, count), shards in sets.items():
        families[f"{stem}@{count}" if side_by_side[folder, stem] > 1 else stem] += len(shards.keys)
    return families


def _splits(found: Found) -> Counter[str]:
    splits: Counter[str] = Counter()

    @cache
    def named_in(folder: str) -> list[str]:
        parts = found.below(folder).split("/")
        return [part for part in parts if _SPLIT.search(part) and not _OTHER_COLUMN.fullmatch(part)]

    for (folder, shape), keys in found.by_shape().items():
        # A folder is named in full, and stands for the split unless its files say otherwise.
        named = named_in(folder)
        words = [word for word in _SPLIT.findall(shape) if not any(word in part for part in named)]
        splits["/".join(named + words)] += len(keys)
    del splits[""]
    words_of = {frozenset(_SPLIT.findall(name.lower())) for name in splits}
    return splits if len(words_of) > 1 else Counter()


def _runs(found: Found) -> Counter[str]:
    runs: Counter[str] = Counter()
    for folder, keys in found.by_folder().items():
        runs["/".join(filter(_RUN.fullmatch, found.below(folder).split("/")))] += len(keys)
    del runs[""]
    return runs


def _twins(found: Found, counted: Iterable[_Set]) -> tuple[str, str] | None:
    """Two files that both claim to be shard N of M, or a file beside its compressed copy."""
    for shards in counted:
        if len(set(shards.numbers)) < len(shards.numbers):
            return _first_repeat(zip(shards.numbers, shards.keys, strict=True))
    shapes = {(folder, _COMPRESSED_SHAPE.sub("", shape)) for folder, shape in found.by_shape()}
    if len(shapes) == len(found.by_shape()):  # then no two differ only in their compression
        return None
    return _first_repeat((_uncompressed(key), key) for key in found.keys)


def _first_repeat(pairs: Iterable[tuple[object, str]]) -> tuple[str, str] | None:
    met: dict[object, str] = {}
    return next(((first, key) for same, key in pairs if (first := met.setdefault(same, key)) != key), None)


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
