"""Narrows a listing to the current snapshot of a Delta table."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from headrace._errors import NoFilesError, SchemaError
from headrace._extras import require
from headrace._storage.listing.local import LocalTree
from headrace._storage.listing.tree import Found, Tree, is_within

_STORED_NAME = "delta.columnMapping.physicalName"
_COPY = "Write a copy of the table with Spark or deltalake, and read that."


class _UnreadableLog(Exception):
    pass


def keep_snapshot(tree: Tree, root: str, searches: Sequence[Found], otherwise: str) -> list[Warning]:
    """Where the log cannot be read, the files stay, and the warning is `otherwise`: appends alone leave none stale."""
    table = tree.name(root)
    try:
        require("deltalake", extra="delta", purpose="Following its log")
        snapshot = _read_log(root) if isinstance(tree, LocalTree) else _read_remote_log(tree, root)
    except ImportError as error:
        return [UserWarning(f"{otherwise} {error}")]
    except _UnreadableLog as error:
        return [UserWarning(f"{otherwise} Its log cannot be read: {error}")]
    fields = list(_fields(snapshot["schema"]))
    if renamed := [each["name"] for each in fields if each["metadata"].get(_STORED_NAME, each["name"]) != each["name"]]:
        message = f"{table} is a Delta table with column mapping, so its files hold {renamed[0]!r} under another name."
        raise SchemaError(f"{message} {_COPY}", path=table, feature=renamed[0])
    if elsewhere := [path for path in snapshot["paths"] if ":/" in path or path.startswith("/")]:
        raise NoFilesError(
            f"{table} is a Delta table whose log names {len(elsewhere):,} files by absolute paths, as a shallow "
            "clone's does. Pass the list of its files, from deltalake.DeltaTable(path).file_uris()."
        )
    paths = (f"{root}/{unquote(path)}" for path in snapshot["paths"])
    has_deletions = dict(zip(paths, snapshot["deletions"], strict=True))
    current: list[str] = []
    for found in searches:
        # The log decides, and not the listing: a commit may have come between the two.
        keys = list(filter(found.covers, has_deletions))
        tree.map(partial(_check_exists, tree, table), sorted({*keys} - {*found.keys}))
        found.keys = sorted(keys + [key for key in found.keys if not is_within(root, key)])
        current += keys
    if masked := [tree.name(key) for key in current if has_deletions[key]]:
        raise SchemaError(
            f"{table} is a Delta table whose deletion vectors hide rows in {len(masked):,} of its files, and those "
            "cannot be applied here. Run REORG TABLE ... APPLY (PURGE) on it, which rewrites the files.",
            path=masked[0],
        )
    return list(_column_warnings(table, snapshot, len(fields), current))


def _column_warnings(table: str, snapshot: dict[str, Any], fields: int, keys: list[str]) -> Iterator[Warning]:
    if lost := [name for name in snapshot["partitions"] if not all(f"/{name}=" in unquote(key) for key in keys)]:
        yield UserWarning(
            f"{table} is a Delta table that keeps the partition column {lost[0]!r} only in its log, so that column "
            f"cannot be read. If you need it: {_COPY}"
        )
    if int(snapshot["configuration"].get("delta.columnMapping.maxColumnId", 0)) > fields:
        yield UserWarning(
            f"{table} is a Delta table with column mapping, and its files may still hold columns that were dropped. "
            "Name the columns to read in features=."
        )


def _check_exists(tree: Tree, table: str, key: str) -> None:
    try:
        tree.file(key)
    except FileNotFoundError:
        message = f"{tree.name(key)} is missing, though the Delta table {table} lists it. Restore the file."
        raise NoFilesError(f"{message} To read the others, pass them as a list.") from None


def _fields(node: Any) -> Iterator[dict[str, Any]]:
    """All fields of a schema, at any depth."""
    if isinstance(node, dict):
        yield from node.get("fields", ())
        inner = [field["type"] for field in node.get("fields", ())]
        for each in (*inner, node.get("elementType"), node.get("keyType"), node.get("valueType")):
            yield from _fields(each)


def _read_log(folder: str) -> dict[str, Any]:
    command = [sys.executable, "-P", os.path.join(os.path.dirname(__file__), "delta_log.py"), Path(folder).as_uri()]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    done = subprocess.run(command, capture_output=True, text=True, env=environment, stdin=subprocess.DEVNULL)
    if done.returncode:
        raise _UnreadableLog(done.stderr.strip().rpartition("\n")[2])
    return dict(json.loads(done.stdout))


def _read_remote_log(tree: Tree, root: str) -> dict[str, Any]:
    """From a local copy, so that the store is reached only through our own client, with its keys and retries."""
    log = f"{root}/_delta_log"
    names = tree.inside(log)
    first = f"{_last_checkpoint(tree, log) if '_last_checkpoint' in names else 0:020d}"
    needed = [name for name in names if name[:20].isdigit() and name >= first and name.endswith((".json", ".parquet"))]
    needed += [f"_sidecars/{name}" for name in tree.inside(f"{log}/_sidecars")]
    with tempfile.TemporaryDirectory(prefix="headrace-") as folder:

        def copy(name: str) -> None:
            file = tree.file(f"{log}/{name}")
            Path(folder, "_delta_log", name).write_bytes(file.read(0, file.size))

        Path(folder, "_delta_log", "_sidecars").mkdir(parents=True)
        tree.map(copy, needed)
        return _read_log(folder)


def _last_checkpoint(tree: Tree, log: str) -> int:
    file = tree.file(f"{log}/_last_checkpoint")
    try:
        return int(json.loads(file.read(0, file.size))["version"])
    except (ValueError, LookupError, TypeError):  # it is only a hint
        return 0
