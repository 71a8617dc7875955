"""From the paths that a user gives to a list of data files."""

import glob
import os
import re
import stat
import warnings
from collections.abc import Iterable, Iterator
from typing import Any

from headrace._errors import NoFilesError, UsageError
from headrace._storage.files import File, LocalFile
from headrace._storage.locate import Locator, Place
from headrace._storage.names import (
    absolute,
    first_shard,
    is_side_file,
    is_wanted,
    matches_glob,
    missing_shards,
    shard_paths,
    warn_of_families,
)
from headrace._storage.remote_listing import expand_remote
from headrace._storage.retry import DEFAULT_RETRY, Retry
from headrace._storage.store import requests


def path_list(paths: Any) -> list[Any]:
    """A set is sorted, since its own order differs from one process, and so one rank, to the next."""
    if isinstance(paths, str | bytes | os.PathLike) or not isinstance(paths, Iterable):
        return [paths]
    return sorted(paths, key=os.fsdecode) if isinstance(paths, set | frozenset) else list(paths)


def list_files(
    paths: Any,
    *,
    pattern: str | re.Pattern[str] | None = None,
    allow_empty: bool = False,
    filesystem: Any = None,
    retry: Retry = DEFAULT_RETRY,
) -> list[File]:
    """A list keeps its order, and what each entry expands to is sorted."""
    given = path_list(paths)
    try:
        matcher = None if pattern is None else re.compile(pattern)
    except re.error as error:
        raise UsageError(f"pattern {pattern!r} is not a regular expression ({error}). Put globs in the path.") from None
    if "" in given:  # most likely a variable that was not set
        raise UsageError('A path is empty. For the current folder, pass ".".')
    places = list(map(Locator(filesystem, retry).locate, given))
    if not places and not allow_empty:
        raise NoFilesError(
            "The list of paths is empty, so there are no data files. Pass allow_empty=True to accept it."
        )

    def expand(place: Place) -> tuple[list[File], bool]:
        store, key = place
        return _expand_local(key, matcher) if store is None else expand_remote(store, key, matcher)

    remote = any(place.store for place in places)
    expansions = requests.map(expand, places) if remote else map(expand, places)
    files: list[File] = []
    for (store, key), (found, is_folder) in zip(places, expansions, strict=True):
        name = key if store is None else store.name(key)
        if not found and not allow_empty:
            matching = f" that match the pattern {matcher.pattern!r}" if matcher else ""
            raise NoFilesError(f"{name}: no data files{matching}. Check the path, or pass allow_empty=True.")
        if is_folder:
            warn_of_families(name, [file.path for file in found])
        if store is None:
            _warn_of_aliases(name, found)
        files += found
    return files


def _warn_of_aliases(given: str, files: list[File]) -> None:
    """Warns if a link, such as `latest` beside `v3`, brings in a folder's files a second time."""
    places = [os.path.split(file.path) for file in files]
    folders = {folder for folder, _ in places}
    if len(folders) < 2:
        return
    real = {folder: os.path.realpath(folder) for folder in folders}
    first_met: dict[tuple[str, str], str] = {}
    for folder, name in places:
        if (first := first_met.setdefault((real[folder], name), folder)) != folder:
            warnings.warn(
                f"{given}: {first} and {folder} are the same folder, so its records will be read twice. "
                "Choose one with pattern= or a glob.",
                stacklevel=4,
            )
            return


def existing(folder: Any, filesystem: Any = None) -> list[str]:
    """The sorted names of the files directly in a folder, side files too. Empty if it cannot be listed."""
    store, key = Locator(filesystem).locate(folder)
    if store is None:
        return sorted(next(os.walk(os.path.expanduser(key) or "."), ("", [], []))[2])
    listing = requests.call(lambda: store.persist(key.rstrip("/") or key, store.list, False))
    return sorted(path.rpartition("/")[2] for path, stamp in (listing or {}).items() if stamp is not None)


def _expand_local(given: str, matcher: re.Pattern[str] | None) -> tuple[list[File], bool]:
    """The files, and whether they are those of a folder."""
    path = absolute(given)
    try:
        status = os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        if glob.has_magic(given):
            found = _expand_glob(os.path.expanduser(given), matcher)
            if found or not ((shard := first_shard(path)) and os.path.exists(shard)):  # real names do hold brackets
                return found, False
        if shards := shard_paths(path):
            if absent := [shard for shard in shards if not os.path.exists(shard)]:
                raise missing_shards(given, absent, len(shards)) from None
            return [_local(shard) for shard in shards], False
        raise NoFilesError(f"{given}: no such file or folder.") from None
    if not stat.S_ISDIR(status.st_mode):
        return [_local(path, status)], False
    names = sorted(name for name in _walk(path, "", ()) if matcher is None or matcher.search(name))
    return [_local(os.path.join(path, name)) for name in names], True


def _expand_glob(path: str, matcher: re.Pattern[str] | None) -> list[File]:
    parts = (f"{path}*" if path.endswith(os.sep) else path).split(os.sep)  # a last slash asks for folders
    fixed = next(index for index, part in enumerate(parts) if glob.has_magic(part))
    root = absolute(os.sep.join([*parts[:fixed], ""]))
    # The glob module's own ** would follow a circle of links, and give each file many times.
    deep = parts.index("**") if "**" in parts else len(parts)
    shallow, rest = os.sep.join(parts[fixed:deep]), list(filter(None, parts[deep:]))
    names: set[str] = set()
    for match in map(os.path.normpath, glob.glob(shallow or os.curdir, root_dir=root)):
        if os.path.isdir(os.path.join(root, match)):
            below = "" if match == os.curdir else f"{match}/"
            names.update(name for name in _walk(root, below, ()) if matches_glob(name[len(below) :].split("/"), rest))
        elif not rest:
            names.add(match)
    kept = sorted(name for name in names if is_wanted(name, matcher))
    return [_local(os.path.join(root, name)) for name in kept]


def _walk(root: str, below: str, parents: tuple[str, ...]) -> Iterator[str]:
    folder = os.path.realpath(os.path.join(root, below))
    if folder in parents:  # a link back to an enclosing folder
        return
    with os.scandir(folder) as scan:
        entries = [(below + entry.name, entry.is_dir()) for entry in scan]
    for name, is_folder in entries:
        if not is_side_file(f"{name}/" if is_folder else name):
            yield from _walk(root, f"{name}/", (*parents, folder)) if is_folder else [name]


def _local(path: str, status: os.stat_result | None = None) -> File:
    status = status or os.stat(path)
    if not stat.S_ISREG(status.st_mode):
        raise UsageError(f"{path} is not a regular file. Pipes and devices cannot be read by ranges or resumed.")
    return LocalFile(path, status.st_size, str(status.st_mtime_ns))
