"""HDFS, Azure and any other pyarrow file system."""

import contextlib
import os
import pickle
import threading
from collections.abc import Iterator
from typing import IO, Any

from pyarrow import fs

from headrace._storage.drafts import draft_of, folder_in_the_way
from headrace._storage.files import StorageError
from headrace._storage.retry import Retry
from headrace._storage.store import Listing, Stamp, Store
from headrace._storage.urls import Url

_UPLOAD_STEP, _UPLOAD_AT_ONCE = 8 << 20, 64 << 20


class _Activity:
    """Knows whether a fork has left this process with native locks that no thread will ever release."""

    def __init__(self) -> None:
        self._busy: set[int] = set()
        self._has_jvm = self._forked_busy = self._forked_jvm = False
        os.register_at_fork(after_in_child=self._forked)

    def _forked(self) -> None:
        self._forked_busy, self._forked_jvm = self._forked_busy or bool(self._busy), self._has_jvm

    @contextlib.contextmanager
    def request(self, name: str, *, jvm: bool) -> Iterator[None]:
        if self._forked_busy or (jvm and self._forked_jvm):
            raise StorageError(
                f"{name}: this process was forked while its parent was using pyarrow's client for a store, which "
                'would hang here. Start it with the "spawn" or "forkserver" method.'
            )
        self._has_jvm |= jvm
        self._busy.add(threading.get_ident())
        try:
            yield
        finally:
            self._busy.discard(threading.get_ident())


_activity = _Activity()


class ArrowStore(Store):
    def __init__(self, source: Any, retry: Retry) -> None:
        """`source` is a file system, or the `Url` of one."""
        super().__init__(retry, source.secrets if isinstance(source, Url) else ())
        self._source, self._pid = source, os.getpid()
        self._has_jvm = isinstance(source, Url) or source.type_name == "hdfs"
        self._prefix = f"{source.scheme}://{source.host}" if isinstance(source, Url) else ""

    def name(self, key: str) -> str:
        return self._prefix + key

    @contextlib.contextmanager
    def _client(self, *, paged: bool = False) -> Iterator[Any]:
        """A `paged` one is for listings and uploads, which are many requests that cannot be resumed."""
        with _activity.request(self._prefix or "filesystem=", jvm=self._has_jvm):
            yield self._connect(paged)

    def _connect(self, paged: bool) -> Any:
        return self.own("source", self._open_source)

    def _open_source(self) -> Any:
        if isinstance(self._source, Url):
            return fs.FileSystem.from_uri(self._source.root)[0]
        return self._source if self._pid == os.getpid() else pickle.loads(pickle.dumps(self._source))

    def stat(self, key: str) -> Stamp | None:
        with self._client() as client:
            return self._stamp(client.get_file_info(key))

    def _stamp(self, info: Any) -> Stamp | None:
        if info.type != fs.FileType.File:
            return None
        return Stamp(info.size) if info.mtime_ns is None else Stamp(info.size, info.mtime_ns / 1e9, str(info.mtime_ns))

    def list(self, folder: str, deep: bool) -> Listing | None:
        with self._client(paged=True) as client:
            # These clients do not tell a missing folder from a failure by the type of their error.
            if folder and client.get_file_info(folder).type != fs.FileType.Directory:
                return None
            return self._select(client, folder, deep)

    def _select(self, client: Any, folder: str, deep: bool) -> Listing | None:
        try:
            infos = client.get_file_info(fs.FileSelector(folder, recursive=deep))
        except (FileNotFoundError, NotADirectoryError):
            return None
        return {info.path: self._stamp(info) for info in infos}

    def probe(self, folder: str) -> None:
        with self._client() as client:
            client.get_file_info(folder)

    def fetch(self, key: str, offset: int, buffer: memoryview) -> int:
        with self._client() as client, client.open_input_file(key) as handle:
            return int(handle.get_stream(offset, len(buffer)).readinto(buffer))

    def upload(self, key: str, content: IO[bytes], size: int) -> None:
        with self._client(paged=True) as client:
            if client.get_file_info(key).type == fs.FileType.Directory:
                raise folder_in_the_way()
            if folder := key.rpartition("/")[0]:
                client.create_dir(folder)
            with draft_of(key, client.delete_file) as draft:
                send(client, draft, content)
                client.move(draft, key)

    def remove(self, key: str) -> None:
        with self._client() as client:
            client.delete_file(key)


def send(client: Any, key: str, content: IO[bytes]) -> None:
    """pyarrow cannot abort an upload, but closing one in which a part has failed stores nothing.

    So nothing else may end this early: it runs off the main thread, and does not look whether it is abandoned.
    """
    content.seek(0)
    with client.open_output_stream(key, compression=None) as stream:
        while True:
            try:
                data = content.read(_UPLOAD_STEP)
            except BaseException:  # the one failure after which closing stores a part of the file
                stream.close()
                client.delete_file(key)
                raise
            if not data:
                return
            stream.write(data)
            if content.tell() % _UPLOAD_AT_ONCE == 0:
                stream.flush()
