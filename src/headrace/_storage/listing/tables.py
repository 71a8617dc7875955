"""Table formats and commit protocols, whose folders also hold files that are superseded or were never committed."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import compress
from typing import NamedTuple

from headrace._storage.listing.delta import keep_snapshot
from headrace._storage.listing.tree import Found, Tree, below, is_within, name_of

_PARTITIONS = r"([^/=]+=[^/]*/)*"


class Kind(NamedTuple):
    """A table is known by a folder of its own, `marker`, which holds a name that matches `entry`."""

    name: str
    layout: str  # a data file's path below the table; only where it fits is a table looked for above the given folder
    marker: str
    entry: str
    files: str  # where users get the right list
    own: tuple[str, ...] = ()  # folders that hold no data, and are not hidden


DELTA = Kind(
    "a Delta table",
    rf"(\w\w/)?{_PARTITIONS}[^/]+\.parquet",
    "_delta_log",
    r"\d{20}\..*",
    "deltalake.DeltaTable(path).file_uris()",
)
_KINDS = (
    DELTA,
    Kind(
        "an Iceberg table",
        r"data/.*\.parquet",
        "metadata",
        r".*\.metadata\.json(\.gz)?",
        "[task.file.file_path for task in table.scan().plan_files()] in PyIceberg, if no task has delete files",
        ("metadata",),
    ),
    Kind(
        "a Hudi table",
        rf"({_PARTITIONS}|(\d+/)*)[^/]+\.parquet|.*_\d+-\d+-\d+_\d+\.parquet",
        ".hoodie",
        r".*",
        'spark.read.format("hudi").load(path).inputFiles()',
    ),
    Kind(
        "a Paimon table",
        rf"{_PARTITIONS}bucket-\d+/[^/]+",
        "snapshot",
        r"snapshot-\d+",
        "its $files table, if it has no primary key",
        ("snapshot", "manifest", "schema", "index", "tag", "consumer", "statistics"),
    ),
    Kind(
        "the output of a Spark streaming query",
        rf"{_PARTITIONS}part-[^/]+",
        "_spark_metadata",
        r"\d+(\.compact)?",
        "spark.read.load(path).inputFiles()",
    ),
)
# These are known by the paths of their data files.
_BY_PATH = {
    "a transactional Hive table": re.compile(r"/(base_\d{7,}|(delete_)?delta_\d{7,}_\d{7,})(_\w+)?/[^/]+$"),
    "a DuckLake table": re.compile(r"/ducklake-[0-9a-f-]{36}(-delete)?\.parquet$"),
}
_TRANSACTION = re.compile(r"_(started|committed)_(\d+)")
_STALE = "All its files will be read, also those that are superseded or were never committed."


def check_tables(tree: Tree, searches: Sequence[Found]) -> list[Warning]:
    """Narrows each search to a Delta table's snapshot, and warns of the other kinds."""
    candidates: dict[tuple[Kind, str], list[Found]] = {}
    for found in searches:
        for candidate in _candidates(found):
            candidates.setdefault(candidate, []).append(found)
    found_tables = tree.map(partial(_is_table, tree), list(candidates))
    warnings: list[Warning] = []
    for (kind, root), within in compress(candidates.items(), found_tables):
        for found in within:
            found.keys = [key for key in found.keys if not any(is_within(f"{root}/{own}", key) for own in kind.own)]
        if kind is DELTA:
            warnings += keep_snapshot(tree, root, within, _message(tree.name(root), kind.name, kind.files))
        else:
            warnings.append(UserWarning(_message(tree.name(root), kind.name, kind.files)))
    others = [] if any(found_tables) else [warning for found in searches for warning in _other_protocols(found)]
    return warnings + others[:1]


def _is_table(tree: Tree, candidate: tuple[Kind, str]) -> bool:
    kind, root = candidate
    return any(re.fullmatch(kind.entry, name) for name in tree.inside(f"{root}/{kind.marker}"))


def _message(path: str, kind: str, files: str) -> str:
    return f"{path} is {kind}. {_STALE} To read its present state, pass the list of its files, from {files}."


def _examples(found: Found) -> list[str]:
    """Of each folder, one Parquet file and one other."""
    examples = {(folder, shape.endswith(".parquet")): keys[-1] for (folder, shape), keys in found.by_shape().items()}
    return list(examples.values())


def _candidates(found: Found) -> list[tuple[Kind, str]]:
    """Each kind of table with the folders that may be the root of one."""
    roots: dict[tuple[Kind, str], None] = {}
    for key in _examples(found):
        root = key
        while "/" in root.lstrip("/"):
            root = root.rpartition("/")[0]
            is_given = not found.glob and root.strip("/") == (found.root or "").strip("/")
            roots |= {(kind, root): None for kind in _KINDS if is_given or re.fullmatch(kind.layout, below(root, key))}
    return list(roots)


def _other_protocols(found: Found) -> Iterator[Warning]:
    for key in _examples(found):
        for kind, pattern in _BY_PATH.items():
            if pattern.search(key):
                yield UserWarning(_message(found.name, f"in {kind}", "its catalog"))
    by_folder = found.by_folder()
    for folder, data in by_folder.items():
        names, path = found.tree.inside(folder), found.tree.name(folder)
        if any(name.startswith(".hoodie_partition_metadata") for name in names):
            yield UserWarning(_message(path, "in a Hudi table", 'spark.read.format("hudi").load(table).inputFiles()'))
        elif not _is_one_commit(names, data):
            kind = "a folder that Databricks commits to with _started_ and _committed_ markers"
            yield UserWarning(_message(path, kind, "spark.read.load(path).inputFiles() on Databricks"))
    for folder in dict.fromkeys([found.root or "", *by_folder]):
        names = found.tree.inside(folder)
        if "_SUCCESS" not in names and any(name == "_temporary" or name.startswith("__magic") for name in names):
            yield UserWarning(
                f"{found.tree.name(folder)} has a job's temporary folder and no _SUCCESS marker, so the job is "
                "still running or has failed, and shards may be missing. If it did end, remove that folder."
            )


def _is_one_commit(names: list[str], data: list[str]) -> bool:
    """Whether a folder has no markers of transactions, or all its data is from the only one, which ended."""
    marks = {match.groups() for name in names if (match := _TRANSACTION.fullmatch(name))}
    if len(ids := {id for _, id in marks}) != 1:
        return not ids
    [id] = ids
    return ("committed", id) in marks and all(f"-tid-{id}-" in name_of(key) for key in data)
