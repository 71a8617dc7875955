"""Any fsspec file system."""

import contextlib
import glob
import os
import pickle
import shutil
import time
from collections.abc import Iterator
from datetime import datetime
from typing import IO, Any

from headrace._storage.drafts import draft_of, folder_in_the_way
from headrace._storage.retry import Retry
from headrace._storage.store import Listing, Stamp, Store
from headrace._storage.urls import redact
from headrace._workers.threads import ProcessLock

# Each implementation names these in its own way.
_TAGS = ("generation", "ETag", "etag", "blob_id", "sha", "modify")
_TIMES = ("mtime", "LastModified", "last_modified", "modificationTime", "updated", "created")

_ONE_CHANNEL = {"ftp", "sftp", "ssh", "tar", "zip", "libarchive"}  # these cannot serve two threads at once
_channel = ProcessLock()  # one for all, since fsspec shares its instances


class FsspecStore(Store):
    def __init__(self, filesystem: Any, retry: Retry, secrets: tuple[str, ...] = ()) -> None:
        super().__init__(retry, secrets)
        self._filesystem, self._pid = filesystem, os.getpid()
        protocols = filesystem.protocol
        self._one_channel = not _ONE_CHANNEL.isdisjoint([protocols] if isinstance(protocols, str) else protocols)

    def name(self, key: str) -> str:
        return redact(self._filesystem.unstrip_protocol(key))

    def identity(self, key: str) -> str:
        """The name leaves out which host or archive it is in."""
        options = {name: value for name, value in self._filesystem.storage_options.items() if name != "token"}
        return f"{self.name(key)} {self._filesystem.storage_args} {sorted(options.items())}"

    @contextlib.contextmanager
    def _client(self) -> Iterator[Any]:
        given = self._filesystem
        with _channel if self._one_channel else contextlib.nullcontext():
            yield given if self._pid == os.getpid() else self.own("client", lambda: pickle.loads(pickle.dumps(given)))

    def _may_change(self, key: str) -> bool:
        """Whether what the client remembers of it can be out of date."""
        return True

    def _cat(self, client: Any, key: str, start: int, stop: int) -> bytes:
        return client.cat_file(key, start=start, end=stop)  # type: ignore[no-any-return]

    def stat(self, key: str) -> Stamp | None:
        with self._client() as client:
            for stale in (key, key.rpartition("/")[0]) if self._may_change(key) else ():
                client.invalidate_cache(stale)
            try:
                return _stamp(client.info(key))
            except FileNotFoundError:
                return None

    def list(self, folder: str, deep: bool) -> Listing | None:
        # Not `find`, which passes over the folders that it fails to list.
        listing: Listing = {}
        folders = [folder]
        with self._client() as client:
            if self._may_change(folder):
                client.invalidate_cache()
            while folders:
                try:
                    infos = client.ls(parent := folders.pop(), detail=True)
                except (FileNotFoundError, NotADirectoryError):
                    if listing:
                        raise
                    return None
                self.answered = time.monotonic()
                found = {info["name"].rstrip("/"): _stamp(info) for info in infos}
                if found.pop(parent.rstrip("/"), None) is not None and not (found or listing):
                    return None  # it is a file
                listing |= found
                folders += [key for key, stamp in found.items() if deep and stamp is None]
        return listing

    def fetch(self, key: str, offset: int, buffer: memoryview) -> int:
        with self._client() as client:
            data = self._cat(client, key, offset, offset + len(buffer))
        if len(data) > len(buffer):
            raise ValueError("the file system does not read by ranges")
        buffer[: len(data)] = data
        return len(data)

    def upload(self, key: str, content: IO[bytes], size: int) -> None:
        content.seek(0)
        with self._client() as client:
            if client.isdir(key):
                raise folder_in_the_way()
            with contextlib.suppress(OSError):  # if it matters, the write will say so
                client.makedirs(key.rpartition("/")[0], exist_ok=True)
            with draft_of(key, client.rm_file) as draft:
                with client.open(draft, "wb") as stream:
                    shutil.copyfileobj(content, stream, 8 << 20)
                _move(client, draft, key)

    def remove(self, key: str) -> None:
        with self._client() as client:
            client.rm_file(key)


def _move(client: Any, draft: str, key: str) -> None:
    if glob.has_magic(draft) and client.mv.__qualname__ == "AbstractFileSystem.mv":  # which takes it for a glob
        client.cp_file(draft, key)
        client.rm_file(draft)
    else:
        client.mv(draft, key)


def _stamp(info: dict[str, Any]) -> Stamp | None:
    if info["type"] == "directory":
        return None
    if info.get("size") is None:
        raise ValueError("the file system does not tell the size of the file")
    tag = next((str(info[name]).strip('"') for name in _TAGS if info.get(name)), None)
    when = next((info[name] for name in _TIMES if isinstance(info.get(name), int | float | datetime)), None)
    return Stamp(int(info["size"]), when.timestamp() if isinstance(when, datetime) else when, tag)
