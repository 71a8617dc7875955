"""From the paths that a user gives to a list of data files, with a warning for all that looks wrong about it."""

import contextlib
import os
import re
import warnings
from collections.abc import Iterable, Iterator
from typing import Any

from headrace._errors import NoFilesError, UsageError
from headrace._storage.cache.files import through
from headrace._storage.cache.folder import Cache, Space
from headrace._storage.files import File, RefusedError
from headrace._storage.listing.local import LocalTree, alias_warnings
from headrace._storage.listing.remote import RemoteTree
from headrace._storage.listing.shards import empty_file_warnings, gap_warnings, mixture_warnings
from headrace._storage.listing.side_files import leave_out_side_files, listed_at_first
from headrace._storage.listing.tables import check_tables
from headrace._storage.listing.tree import Found, IncompleteWarning, Tree, name_of
from headrace._storage.locate import Locator, StorePath
from headrace._storage.names import brace_paths, missing_shards
from headrace._storage.retry import DEFAULT_RETRY, Retry
from headrace._storage.store import Store, requests

__all__ = ["FileList", "IncompleteWarning", "existing", "has_data", "list_files", "path_list"]


class FileList(list[File]):
    former: list[File] | None = None  # what release 0.1 listed, where that differs. Its states describe this list.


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
    format: str | None = None,
    compression: str | None = None,
    cache: Cache | None = None,
) -> FileList:
    """A list keeps its order, and what each entry expands to is sorted. Warnings point at the caller's caller."""
    if not isinstance(cache, Cache | None):
        raise TypeError("cache must be an hr.Cache, as in cache=hr.Cache(folder).")
    try:
        matcher = None if pattern is None else re.compile(pattern)
    except re.error as error:
        raise UsageError(f"pattern {pattern!r} is not a regular expression ({error}). Put globs in the path.") from None
    every = _search_all(path_list(paths), Locator(filesystem, retry))
    if not every and not allow_empty:
        raise NoFilesError(
            "The list of paths is empty, so there are no data files. Pass allow_empty=True to accept it."
        )
    searches = [found for found in every if found.root is not None]
    for found in searches:
        found.pattern = matcher
        if matcher is not None:
            found.keys = [key for key in found.keys if matcher.search(found.below(key))]
        if cache is not None and isinstance(found.tree, LocalTree):  # it may lie within the data's folder
            cached = f"{Space(cache).root}/"
            found.keys = [key for key in found.keys if not key.startswith(cached)]
    former = list(map(listed_at_first, every))
    notes = list(_narrow(searches, json_is_data=format == "jsonl", may_be_empty=allow_empty))
    if not allow_empty and (bare := next((found for found in searches if not found.keys), None)):
        matching = f" that match the pattern {matcher.pattern!r}" if matcher else ""
        raise NoFilesError(f"{bare.name}: no data files{matching}. Check the path, or pass allow_empty=True.")
    files = FileList(through(cache, [found.tree.file(key) for found in every for key in found.keys]))
    if any(former) and former != [found.keys for found in every]:
        known = dict(zip([(found.tree, key) for found in every for key in found.keys], files, strict=True))
        with contextlib.suppress(OSError, UsageError):  # then that release could not list them either
            files.former = [
                known.get((found.tree, key)) or found.tree.file(key)
                for found, keys in zip(every, former, strict=True)
                for key in keys
            ]
    for note in (*notes, *empty_file_warnings(files, format, compression)):
        warnings.warn(note, stacklevel=3)
    return files


def _narrow(searches: list[Found], *, json_is_data: bool, may_be_empty: bool) -> Iterator[Warning]:
    """Leaves only the data in each search, and yields the warnings about it."""
    for found in searches:
        yield from leave_out_side_files(found, json_is_data=json_is_data, may_be_empty=may_be_empty)
    for tree in dict.fromkeys(found.tree for found in searches):
        within = [found for found in searches if found.tree is tree]
        yield from check_tables(tree, within)
        yield from gap_warnings(within)
    for found in searches:
        aliases = list(alias_warnings(found)) if isinstance(found.tree, LocalTree) else []
        yield from aliases or mixture_warnings(found)


def _search_all(given: list[Any], locator: Locator) -> list[Found]:
    if "" in given:  # most likely a variable that was not set
        raise UsageError('A path is empty. For the current folder, pass ".".')
    places = list(map(locator.locate, given))
    trees = {store: _tree(store) for store in {place.store for place in places}}

    def search(place: StorePath) -> list[Found]:
        return _search(trees[place.store], place)

    each_path = requests.map(search, places) if any(trees) else list(map(search, places))
    return [found for each in each_path for found in each]


def _tree(store: Store | None) -> Tree:
    return LocalTree() if store is None else RemoteTree(store)


def _search(tree: Tree, place: StorePath) -> list[Found]:
    """One for each path that braces stand for, unless the braces are part of a real name."""
    path, query = place.store.split_query(place.key) if place.store else (place.key, "")
    if (paths := brace_paths(path)) == [path]:
        return [tree.search(place.key)]

    def attempt(key: str) -> Found | None:
        try:
            return tree.search(key)
        except NoFilesError:
            return None

    with contextlib.suppress(RefusedError):  # how some web servers say that there is no such file
        if (literal := attempt(place.key)) and literal.keys:
            return [literal]
    every = tree.map(attempt, [path + query for path in paths])
    if absent := [tree.name(path) for path, found in zip(paths, every, strict=True) if found is None]:
        raise missing_shards(tree.name(place.key), absent, len(paths))
    return list(filter(None, every))


def has_data(place: StorePath) -> bool:
    try:
        found = _tree(place.store).search(place.key)
    except NoFilesError:
        return False
    leave_out_side_files(found, json_is_data=False, may_be_empty=True)
    return bool(found.keys)


def existing(folder: Any, filesystem: Any = None) -> list[str]:
    """The sorted names of the files directly in a folder, side files too. Empty if there is no such folder."""
    store, key = Locator(filesystem).locate(folder)
    if store is None:
        return sorted(next(os.walk(os.path.expanduser(key) or "."), ("", [], []))[2])
    listing = requests.call(lambda: store.listing(key.rstrip("/") or key, deep=False))
    return sorted(name_of(path) for path, stamp in (listing or {}).items() if stamp is not None)
