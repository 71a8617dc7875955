"""Tells data from what writers and publishers leave beside it, by name alone."""

import re
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from fnmatch import fnmatchcase
from functools import cache

from headrace._storage.listing.tree import Found, name_of, shape_of


class Side(Enum):
    """Why a file may not be data."""

    HIDDEN = auto()
    METADATA = auto()
    DOCUMENT = auto()
    TEMPORARY = auto()  # a writer's work that it has not committed
    PARTIAL = auto()  # a download or a copy that has not ended
    LABELS = auto()
    JSON = auto()


_FILES = {
    Side.HIDDEN: r"[._].*",
    Side.METADATA: r".*(\.(crc|pbtxt|schema|avsc|idx|index|tfindex|md5|sha\d+|sig|lock|aria2)|_\$folder\$)"
    r"|(dataset_infos?|dataset_dict|features|state|metadata|schema|config|index|manifest|sizes|croissant)\.json"
    r"|.*([._]stats|\.image|\.metadata)\.json|.*:zone\.identifier|thumbs\.db|desktop\.ini|success|done",
    Side.DOCUMENT: r"(readme|licen[cs]e|copying|notice|citation|changelog|authors|(md5|sha\d+)sums?|checksums)"
    r"(-[a-z]+(-[\d.]+)?)?(\.txt)?|readme[-_.][a-z_-]+\.txt"
    r"|.*\.(md|rst|html?|pdf|cff|bib|ya?ml|toml|ini|py|sh|ipynb|png|jpe?g|gif|svg)",
    Side.TEMPORARY: r".*(\.(tmp|temp|inprogress|tempstate\d+|bak|swp)|~)",
    Side.PARTIAL: r".*(\.(part|partial|filepart|crdownload|download|incomplete|_copying_)|_?\.gstmp)",
    Side.LABELS: r"(.*[._-])?(labels?|label_?map|class(es|_?names)|categories|synsets?|vocab|metadata)\.(txt|csv|tsv)",
    Side.JSON: r".*\.json",
}
_FOLDERS = {
    # A Hive partition folder may be named after a column that starts with an underscore.
    Side.HIDDEN: r"[._][^=]*",
    Side.METADATA: r"lost\+found|\$recycle\.bin|@eadir",
    Side.TEMPORARY: r"(\.|_tmp\.).*|(beam-temp|temp-beam)-.*|incomplete\..*"
    r"|[^=]*([._]te?mp_[0-9a-f]{8,}|\.(tmp|temp|staging|inprogress|incomplete\w*))",
}
# Such a folder may as well hold data, such as temperatures, so it is read.
_DOUBTFUL_FOLDER = re.compile(r"(?:^|/)((?:te?mp|temporary|staging|backups?)(?:[-_.][^/=]*)?)/", re.I)
_JSON_LINES = re.compile(r".*\.(json\.\w+|(jsonl|ndjson)(\.\w+)?)", re.I)
_SHARD_NUMBER = re.compile(r"(part|shard|chunk)[-_.]?\d|(?<!\d)0\d\d|-of-\d", re.I)
_WILDCARD = re.compile(r"[*?]|\[.*?]")
_FIRST_HIDDEN = re.compile(r"/[._]([^/=]*/|[^/]*\Z)")
_FIRST_SIDE_SUFFIXES = (".crc", ".json", ".pbtxt", ".schema", ".avsc", ".idx", ".index", ".tfindex", "_$folder$")


@cache
def _rules(*, folder: bool) -> re.Pattern[str]:
    rules = _FOLDERS if folder else _FILES
    return re.compile("|".join(f"(?P<{side.name}>{rule})" for side, rule in rules.items()), re.S)


@cache
def _side_shapes() -> re.Pattern[str]:
    """Matches the shape of every side file, as long as the digits in `_FILES` stand only for themselves."""
    return re.compile(shape_of(_rules(folder=False).pattern), re.S)


def _side(name: str, *, folder: bool) -> Side | None:
    match = _rules(folder=folder).fullmatch(name.lower())
    return Side[match.lastgroup] if match and match.lastgroup else None


def _unasked(name: str, glob: Sequence[str], *, folder: bool) -> Side | None:
    """A glob asks for a side file if its own text says as much: `*.json` and `_tmp*` do, and `*` does not."""
    if (side := _side(name, folder=folder)) is None:
        return None
    examples = (_WILDCARD.sub("0", part.rstrip("*")) for part in glob if fnmatchcase(name, part))
    return None if any(_side(example, folder=folder) is side for example in examples) else side


def is_hidden_folder(name: str, glob: Sequence[str]) -> bool:
    return _unasked(name, glob, folder=True) is Side.HIDDEN


def listed_at_first(found: Found) -> list[str]:
    """The keys that release 0.1 took for data. States that it saved rest on them."""
    if found.root is None:
        return found.keys

    def was_left_out(name: str) -> bool:
        return bool(_FIRST_HIDDEN.search(f"/{name}")) or name.lower().endswith(_FIRST_SIDE_SUFFIXES)

    groups = found.by_shape().values()
    return found.without({key for keys in groups if was_left_out(found.below(keys[0])) for key in keys})


def _sides(found: Found) -> dict[str, Side]:
    """The files that may not be data, in order."""

    @cache
    def of_folder(folder: str) -> Side | None:
        sides = {_unasked(name, found.glob, folder=True) for name in found.below(folder).split("/")}
        return next((side for side in _FOLDERS if side in sides), None)

    def of_file(key: str, outer: Side | None) -> Side | None:
        own = _unasked(name_of(key), found.glob, folder=False)
        # In a temporary folder, only what would be data elsewhere counts as unfinished data.
        return own or outer if outer is Side.TEMPORARY and own not in (Side.JSON, Side.LABELS) else outer or own

    sides: dict[str, Side] = {}
    for (folder, shape), keys in found.by_shape().items():
        if (outer := of_folder(folder)) or _side_shapes().fullmatch(shape.lower()):
            sides |= {key: side for key in keys if (side := of_file(key, outer))}
    return dict(sorted(sides.items()))


def leave_out_side_files(found: Found, *, json_is_data: bool, may_be_empty: bool) -> list[Warning]:
    """Keeps only the data in `found.keys`."""
    sides = _sides(found)
    data = found.without(sides)
    kinds = set(sides.values())
    suffixes = {key.rpartition(".")[2] for key in data} if Side.LABELS in kinds else set()
    all_json = Side.JSON in kinds and all(map(_JSON_LINES.fullmatch, data))

    def is_data(key: str, side: Side) -> bool:
        if side is Side.JSON:
            is_shard = all_json and _SHARD_NUMBER.search(name_of(key)) is not None
            return json_is_data or is_shard or not (data or may_be_empty)
        if side is Side.LABELS:  # they are the data where they stand alone, or among their like
            return key.rpartition(".")[2] in suffixes or not (data or may_be_empty or Side.JSON in kinds)
        return False

    partial_warnings = list(_partial_warnings(found, sides))
    found.keys = found.without({key for key, side in sides.items() if not is_data(key, side)})
    unfinished = [key for key, side in sides.items() if side in (Side.TEMPORARY, Side.PARTIAL)]
    if unfinished and not found.keys:
        found.keys = unfinished
        message = f"{found.name} holds only files whose names say that they are unfinished, such as "
        return [UserWarning(f"{message}{found.below(unfinished[0])}. They will be read. Check that the writer ended.")]
    return [*partial_warnings, *_doubtful_warnings(found)]


def _partial_warnings(found: Found, sides: dict[str, Side]) -> Iterator[Warning]:
    """Call it while `found` still has its side files."""
    partial = [key for key, side in sides.items() if side is Side.PARTIAL]
    present = set(found.keys if partial else ())
    if lacking := [key for key in partial if key.rpartition(".")[0].rstrip("_") not in present]:
        yield UserWarning(
            f"{found.name}: {len(lacking):,} of the files are unfinished downloads or copies, and are not read. The "
            f"first is {found.below(lacking[0])}. Finish or remove them."
        )


def _doubtful_warnings(found: Found) -> Iterator[Warning]:
    matches = [_DOUBTFUL_FOLDER.search(f"{found.below(folder)}/") for folder in found.by_folder()]
    if None in matches and (names := sorted({match[1] for match in matches if match})):
        yield UserWarning(
            f"{found.name}: the folder {names[0]!r} may hold unfinished or old files, and is read with the rest. "
            "If it does, leave it out with pattern= or a glob."
        )
