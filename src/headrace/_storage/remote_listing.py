"""Expands a path in a store by the same rules as a local one."""

import glob
import re
from fnmatch import fnmatchcase

from headrace._errors import NoFilesError
from headrace._storage.files import File
from headrace._storage.names import first_shard, is_wanted, matches_glob, missing_shards, shard_paths
from headrace._storage.remote import RemoteFile
from headrace._storage.store import Listing, Stamp, Store, requests

Objects = dict[str, Stamp]


def expand_remote(store: Store, key: str, matcher: re.Pattern[str] | None) -> tuple[list[File], bool]:
    """The files, and whether they are those of a folder."""
    path, query = store.split_query(key)
    root, name = path.rstrip("/") or path, store.name(key)
    is_glob = store.can_list and glob.has_magic(path)
    if not is_glob or "[" in path:  # real names do hold brackets
        stamp = None if path.endswith("/") else _stat(store, key)
        # Some tools mark a folder with an empty object of its name.
        listing = _list(store, root, deep=True) if store.can_list and not (stamp and stamp.size) else None
        if stamp is not None and not listing:
            return _files(store, {key: stamp}), False
        if listing is not None:
            return _files(store, _wanted(root, listing, matcher)), True
    if is_glob:
        parts = root.split("/") + ["*"] * path.endswith("/")  # a last slash asks for folders
        fixed = next(index for index, part in enumerate(parts) if glob.has_magic(part))
        root = "/".join(parts[:fixed]) or "/" * path.startswith("/")
        found = _wanted(root, _glob(store, root, parts[fixed:]), matcher)
        if found or not ("[" in path and (shard := first_shard(path)) and _stat(store, shard + query)):
            return _files(store, found), False
    if shards := shard_paths(path):
        stamps = requests.map(lambda shard: _stat(store, shard + query), shards)
        if absent := [store.name(shard) for shard, stamp in zip(shards, stamps, strict=True) if stamp is None]:
            raise missing_shards(name, absent, len(shards))
        return _files(
            store, {shard + query: stamp for shard, stamp in zip(shards, stamps, strict=True) if stamp}
        ), False
    hint = " or folder." if store.can_list else ". A web server cannot be listed: give the files' URLs, or name@N."
    raise NoFilesError(f"{name}: no such file{hint}")


def _stat(store: Store, key: str) -> Stamp | None:
    stamp = store.persist(key, store.stat)
    return stamp and store.pins.setdefault(key, stamp)


def _list(store: Store, folder: str, *, deep: bool) -> Listing | None:
    return store.persist(folder, store.list, deep)


def _files(store: Store, objects: Objects) -> list[File]:
    return [
        RemoteFile(store.name(key), stamp.size, store.version(key, stamp), store, key, stamp)
        for key, stamp in objects.items()
    ]


def _below(root: str, key: str) -> str:
    return key.lstrip("/")[len(root.lstrip("/")) :].lstrip("/")


def _wanted(root: str, listing: Listing, matcher: re.Pattern[str] | None) -> Objects:
    return {key: stamp for key in sorted(listing) if (stamp := listing[key]) and is_wanted(_below(root, key), matcher)}


def _glob(store: Store, folder: str, parts: list[str]) -> Listing:
    """Everything at or below what `parts` match. Only the folders that can hold a match are listed."""
    if not parts or parts[0] == "**":
        listing = _list(store, folder, deep=True) or {}
        return {key: stamp for key, stamp in listing.items() if matches_glob(_below(folder, key).split("/"), parts)}
    part, *rest = parts
    if rest and not glob.has_magic(part):
        return _glob(store, f"{folder}/{part}", rest)
    listing = _list(store, folder, deep=False) or {}
    found = {key: stamp for key, stamp in listing.items() if fnmatchcase(_below(folder, key), part)}
    folders = [key for key, stamp in found.items() if stamp is None]
    found = {} if rest else found
    for deeper in requests.map(lambda key: _glob(store, key, rest), folders):
        found |= deeper
    return found
