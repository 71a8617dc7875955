"""The objects in a store, found by the same rules as local files."""

import glob
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase

from headrace._errors import NoFilesError
from headrace._storage.files import File, RefusedError
from headrace._storage.listing.tree import Found, R, T, Tree, below
from headrace._storage.names import first_shard, matches_glob, missing_shards, shard_paths
from headrace._storage.remote import RemoteFile
from headrace._storage.store import Listing, Stamp, Store, requests


class RemoteTree(Tree):
    """Remembers what it has listed, so that looking into those folders again costs no request."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._stamps: dict[str, Stamp] = {}
        self._folders: dict[str, set[str]] = {}  # by key without slashes at its ends

    def name(self, key: str) -> str:
        return self._store.name(key)

    def map(self, function: Callable[[T], R], items: Sequence[T]) -> list[R]:
        return requests.map(function, items)

    def search(self, key: str) -> Found:
        store = self._store
        path, query = store.split_query(key)
        root, name = path.rstrip("/") or path, store.name(key)
        is_glob = store.can_list and glob.has_magic(path)
        if not is_glob or "[" in path:  # real names do hold brackets
            stamp = None if path.endswith("/") else self._stat(key)
            # Some tools mark a folder with an empty object of its name.
            listing = self._list(root, deep=True) if store.can_list and not (stamp and stamp.size) else None
            if stamp is not None and not listing:
                return Found(self, name, [key])
            if listing is not None:
                return Found(self, name, _files_of(listing), root)
        if is_glob:
            parts = root.split("/") + ["*"] * path.endswith("/")  # a last slash asks for folders
            fixed = next(index for index, part in enumerate(parts) if glob.has_magic(part))
            root = "/".join(parts[:fixed]) or "/" * path.startswith("/")
            keys = _files_of(self._glob(root, parts[fixed:]))
            if keys or not ("[" in path and (shard := first_shard(path)) and self._stat(shard + query)):
                return Found(self, name, keys, root, parts[fixed:])
        if shards := [shard + query for shard in shard_paths(path) or ()]:
            stamps = requests.map(self._stat, shards)
            if absent := [store.name(shard) for shard, stamp in zip(shards, stamps, strict=True) if stamp is None]:
                raise missing_shards(name, absent, len(shards))
            return Found(self, name, shards)
        if store.can_list:
            raise NoFilesError(f"{name}: no such file or folder.")
        raise NoFilesError(
            f"{name}: no such file. A web server cannot be listed: give the files' URLs, name@N, or braces as in "
            "shard-{000..123}."
        )

    def file(self, key: str) -> File:
        if (stamp := self._stamps.get(key) or self._stat(key)) is None:
            raise NoFilesError(f"{self.name(key)}: no such file.")
        return RemoteFile(self.name(key), stamp.size, self._store.version(key, stamp), self._store, key, stamp)

    def inside(self, folder: str) -> list[str]:
        parent, _, name = (known := folder.strip("/")).rpartition("/")
        if known not in self._folders and name in self._folders.get(parent, {name}):
            try:
                self._list(folder, deep=False)
            except RefusedError:  # rights often end at the folder that holds the data
                return []
        return list(self._folders.get(known, ()))

    def _stat(self, key: str) -> Stamp | None:
        if (stamp := self._store.current(key)) is None:
            return None
        return self._stamps.setdefault(key, self._store.pins.setdefault(key, stamp))

    def _list(self, folder: str, *, deep: bool) -> Listing | None:
        listing = self._store.listing(folder, deep=deep)
        top = folder.strip("/")
        folders: dict[str, set[str]] = {top: set()}
        for key, stamp in (listing or {}).items():
            if stamp is not None:
                self._stamps.setdefault(key, stamp)
            path = key.strip("/")
            while len(path) > len(top):
                path, _, name = path.rpartition("/")
                folders.setdefault(path, set()).add(name)
        self._folders |= folders
        return listing

    def _glob(self, folder: str, parts: list[str]) -> Listing:
        """Everything at or below what `parts` match. Only the folders that can hold a match are listed."""
        if not parts or parts[0] == "**":
            listing = self._list(folder, deep=True) or {}
            return {key: stamp for key, stamp in listing.items() if matches_glob(below(folder, key).split("/"), parts)}
        part, *rest = parts
        if rest and not glob.has_magic(part):
            return self._glob(f"{folder}/{part}", rest)
        listing = self._list(folder, deep=False) or {}
        found = {key: stamp for key, stamp in listing.items() if fnmatchcase(below(folder, key), part)}
        folders = [key for key, stamp in found.items() if stamp is None]
        found = {} if rest else found
        for deeper in requests.map(lambda key: self._glob(key, rest), folders):
            found |= deeper
        return found


def _files_of(listing: Listing) -> list[str]:
    return sorted(key for key, stamp in listing.items() if stamp is not None)
