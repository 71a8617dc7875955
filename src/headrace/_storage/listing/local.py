"""This machine's own files."""

import glob
import os
import stat
from collections.abc import Iterator, Sequence

from headrace._errors import NoFilesError, UsageError
from headrace._storage.files import File, LocalFile
from headrace._storage.listing.side_files import is_hidden_folder
from headrace._storage.listing.tree import Found, Tree, name_of
from headrace._storage.names import absolute, first_shard, matches_glob, missing_shards, shard_paths


class LocalTree(Tree):
    def search(self, key: str) -> Found:
        path = absolute(key)
        try:
            is_folder = stat.S_ISDIR(os.stat(path).st_mode)
        except (FileNotFoundError, NotADirectoryError):
            if glob.has_magic(key):
                found = self._glob(key)
                # Real names do hold brackets.
                if found.keys or not ((shard := first_shard(path)) and os.path.exists(shard)):
                    return found
            if shards := shard_paths(path):
                if absent := [shard for shard in shards if not os.path.exists(shard)]:
                    raise missing_shards(key, absent, len(shards)) from None
                return Found(self, key, shards)
            raise NoFilesError(f"{key}: no such file or folder.") from None
        return Found(self, key, sorted(_walk(path, ())), path) if is_folder else Found(self, key, [path])

    def _glob(self, key: str) -> Found:
        path = os.path.expanduser(key)
        parts = (f"{path}*" if path.endswith(os.sep) else path).split(os.sep)  # a last slash asks for folders
        fixed = next(index for index, part in enumerate(parts) if glob.has_magic(part))
        root = absolute(os.sep.join([*parts[:fixed], ""]))
        parts = [part for part in parts[fixed:] if part not in ("", os.curdir)]
        # The glob module's own ** would follow a circle of links, and give each file many times.
        deep = parts.index("**") if "**" in parts else len(parts)
        rest, keys = parts[deep:], set[str]()
        for match in glob.glob(os.sep.join(parts[:deep]) or os.curdir, root_dir=root):
            if os.path.isdir(match := os.path.normpath(os.path.join(root, match))):
                start = len(os.path.join(match, ""))
                keys.update(each for each in _walk(match, parts) if matches_glob(each[start:].split("/"), rest))
            elif not rest:
                keys.add(match)
        return Found(self, key, sorted(keys), root, parts)

    def file(self, key: str) -> File:
        status = os.stat(key)
        if not stat.S_ISREG(status.st_mode):
            raise UsageError(f"{key} is not a regular file. Pipes and devices cannot be read by ranges or resumed.")
        return LocalFile(key, status.st_size, str(status.st_mtime_ns))

    def inside(self, folder: str) -> list[str]:
        try:
            return os.listdir(folder or os.sep)
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            return []


def _walk(folder: str, parts: Sequence[str], parents: tuple[str, ...] = ()) -> Iterator[str]:
    """The files at any depth, but for those in hidden folders that a glob's `parts` do not ask for."""
    real = os.path.realpath(folder)
    if real in parents:  # a link back to an enclosing folder
        return
    with os.scandir(folder) as scan:
        entries = list(scan)
    for entry in entries:
        if not entry.is_dir():
            yield entry.path
        elif not is_hidden_folder(entry.name, parts):
            yield from _walk(entry.path, parts, (*parents, real))


def alias_warnings(found: Found) -> Iterator[Warning]:
    """For a link, such as `latest` beside `v3`, that brings in a folder's files a second time."""
    folders = found.by_folder()
    first_met: dict[str, str] = {}
    for folder, keys in folders.items():
        first = first_met.setdefault(os.path.realpath(folder), folder)
        if first != folder and not set(map(name_of, keys)).isdisjoint(map(name_of, folders[first])):
            yield UserWarning(
                f"{found.name}: {first} and {folder} are the same folder, so its records will be read twice. "
                "Choose one with pattern= or a glob."
            )
            return
