"""S3, GCS, HDFS and any other pyarrow file system."""

import contextlib
import os
import pickle
import threading
from collections import OrderedDict
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import IO, Any

import pyarrow as pa
from pyarrow import fs

from headrace._storage.drafts import draft_of, folder_in_the_way
from headrace._storage.files import StorageError
from headrace._storage.retry import Retry
from headrace._storage.store import CONNECTIONS, SILENCE_SECONDS, Listing, Stamp, Store
from headrace._storage.urls import Url
from headrace._workers.threads import ProcessLock

_PREFIXES = {"s3": "s3://", "gcs": "gs://"}
_UPLOAD_STEP, _UPLOAD_AT_ONCE = 8 << 20, 64 << 20
_PAGE_RETRIES = 5
# Opening costs a request, so handles are kept: more than a shuffle reads at once. On GCS each holds a connection.
_HANDLES_KEPT = {"s3": 1 << 16, "gcs": 320}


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
_resizing = ProcessLock()


class ArrowStore(Store):
    def __init__(self, source: Any, retry: Retry) -> None:
        """`source` is a file system, or the `Url` of one."""
        super().__init__(retry, source.secrets if isinstance(source, Url) else ())
        self._source, self._pid = source, os.getpid()
        if isinstance(source, Url):
            self._kind = {"gs": "gcs", "viewfs": "hdfs"}.get(source.scheme, source.scheme)
            self._prefix = f"{source.scheme}://{source.host if self._kind == 'hdfs' else ''}"
        else:
            self._kind = source.type_name
            self._prefix = _PREFIXES.get(self._kind, "")
        self._has_objects = self._kind in _PREFIXES  # which appear whole

    def name(self, key: str) -> str:
        return self._prefix + key

    @contextlib.contextmanager
    def _client(self, *, paged: bool = False) -> Iterator[Any]:
        """Listings and uploads are many requests that cannot be resumed, so there the client retries each a little."""
        with _activity.request(self._prefix or self._kind, jvm=self._kind == "hdfs"):
            retries = _PAGE_RETRIES if paged and self.retry.deadline and self.retry.attempts != 1 else 0
            yield self.own(f"client {retries}", lambda: self._connect(retries))

    def _connect(self, retries: int) -> Any:
        client = self.own("source", self._open_source)
        if self._kind == "s3":
            return _tuned_s3(client, retries)
        if self._kind == "gcs":  # which would otherwise retry for a quarter of an hour, deaf to closing
            options = client.__reduce__()[1][0]
            limit = options.get("retry_time_limit") or timedelta(seconds=2)
            return fs.GcsFileSystem(**options | {"retry_time_limit": limit})
        return client

    def _open_source(self) -> Any:
        if isinstance(self._source, Url):
            return fs.FileSystem.from_uri(self._source.root)[0]
        return self._source if self._pid == os.getpid() else pickle.loads(pickle.dumps(self._source))

    def stat(self, key: str) -> Stamp | None:
        with self._client() as client:
            if self._kind != "s3":  # on GCS, asking a handle would start a download
                return self._stamp(client.get_file_info(key))
            if "/" not in key:  # a bucket
                return None
            try:
                handle = client.open_input_file(key)
            except FileNotFoundError:
                return None
            self._keep(key, handle)
            return _object_stamp(handle)

    def _handles(self) -> OrderedDict[str, Any]:
        return self.own("handles", OrderedDict)

    def _keep(self, key: str, handle: Any) -> None:
        handles = self._handles()
        with self.lock:
            handles.setdefault(key, handle)
            if len(handles) > _HANDLES_KEPT[self._kind]:
                handles.popitem(last=False)

    def _stamp(self, info: Any) -> Stamp | None:
        if info.type != fs.FileType.File:
            return None
        if info.mtime_ns is None:
            return Stamp(info.size)
        return Stamp(info.size, info.mtime_ns / 1e9, None if self._has_objects else str(info.mtime_ns))

    def list(self, folder: str, deep: bool) -> Listing | None:
        with self._client(paged=True) as client:
            # Only S3's client tells a missing folder from a failure by the type of its error.
            if self._kind != "s3" and folder and client.get_file_info(folder).type != fs.FileType.Directory:
                return None
            try:
                infos = client.get_file_info(fs.FileSelector(folder, recursive=deep or self._kind == "gcs"))
            except (FileNotFoundError, NotADirectoryError):
                return None
        listing = {info.path: self._stamp(info) for info in infos}
        # A shallow listing by GCS's client leaves out each folder that no object marks.
        return _top_level(folder, listing) if self._kind == "gcs" and not deep else listing

    def fetch(self, key: str, offset: int, buffer: memoryview) -> int:
        with self._client() as client, contextlib.ExitStack() as stack:
            if not self._has_objects:
                handle = stack.enter_context(client.open_input_file(key))
            elif (handle := self._handles().get(key)) is None:
                self._keep(key, handle := client.open_input_file(key))
            return int(handle.get_stream(offset, len(buffer)).readinto(buffer))

    def upload(self, key: str, content: IO[bytes], size: int) -> None:
        with self._client(paged=True) as client:
            if self._has_objects:
                _send(client, key, content)
                return
            if client.get_file_info(key).type == fs.FileType.Directory:
                raise folder_in_the_way()
            if folder := key.rpartition("/")[0]:
                client.create_dir(folder)
            with draft_of(key, client.delete_file) as draft:
                _send(client, draft, content)
                client.move(draft, key)

    def remove(self, key: str) -> None:
        with self._client() as client:
            client.delete_file(key)


def _top_level(folder: str, deep: Listing) -> Listing:
    top: Listing = {}
    for key, stamp in deep.items():
        name, slash, _ = key[len(folder) + 1 :].partition("/")
        top[f"{folder}/{name}"] = None if slash else stamp
    return top


def _tuned_s3(client: Any, retries: int) -> Any:
    """A copy of a client that bears with slow answers, has connections enough, and leaves retries to us."""
    options = client.__reduce__()[1][0] | {"background_writes": True}
    for name in ("request_timeout", "connect_timeout"):
        if (options.get(name) or -1) < 0:
            options[name] = SILENCE_SECONDS
    strategy = fs.AwsDefaultS3RetryStrategy(retries) if retries else fs.AwsStandardS3RetryStrategy(1)
    # The only way to set a client's connections: it takes the size of the I/O pool at its creation.
    with _resizing:
        threads = pa.io_thread_count()
        pa.set_io_thread_count(max(threads, CONNECTIONS))
        try:
            return fs.S3FileSystem(**options | {"retry_strategy": strategy})
        finally:
            pa.set_io_thread_count(threads)


def _object_stamp(handle: Any) -> Stamp:
    fields = handle.metadata()
    try:
        time = datetime.fromisoformat(fields["Last-Modified"].decode()).timestamp()
    except (KeyError, ValueError):
        time = None
    return Stamp(handle.size(), time, fields.get("ETag", b"").decode() or None)


def _send(client: Any, key: str, content: IO[bytes]) -> None:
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
