"""S3 and GCS, through pyarrow's clients."""

import contextlib
import shlex
from abc import abstractmethod
from collections import OrderedDict
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import IO, Any

import pyarrow as pa
from pyarrow import fs

from headrace._storage.files import StorageError
from headrace._storage.retry import Retry, first_patience, is_untrusted, silence_seconds, status_of
from headrace._storage.store import CONNECTIONS, Listing, Stamp
from headrace._storage.stores.arrow import ArrowStore, send
from headrace._workers.threads import ProcessLock

_PAGE_RETRIES = 5
_resizing = ProcessLock()


class _BucketStore(ArrowStore):
    """Objects appear whole, and folders are only prefixes. Opening costs requests, so handles are kept."""

    _SCHEME: str
    _HANDLES_KEPT: int  # more than a shuffle reads at once

    def __init__(self, source: Any, retry: Retry) -> None:
        super().__init__(source, retry)
        self._prefix, self._has_jvm = f"{self._SCHEME}://", False

    @abstractmethod
    def _open(self, client: Any, key: str) -> Any: ...

    def _handles(self) -> OrderedDict[str, Any]:
        return self.own("handles", OrderedDict)

    def _keep(self, key: str, handle: Any) -> None:
        handles = self._handles()
        with self.lock:
            handles.setdefault(key, handle)
            if len(handles) > self._HANDLES_KEPT:
                handles.popitem(last=False)

    def _stamp(self, info: Any) -> Stamp | None:
        stamp = super()._stamp(info)
        return stamp and stamp._replace(tag=None)

    def fetch(self, key: str, offset: int, buffer: memoryview) -> int:
        with self._client() as client:
            if (handle := self._handles().get(key)) is None:
                self._keep(key, handle := self._open(client, key))
            return int(handle.get_stream(offset, len(buffer)).readinto(buffer))

    def upload(self, key: str, content: IO[bytes], size: int) -> None:
        with self._client(paged=True) as client:
            send(client, key, content)


class S3Store(_BucketStore):
    _SCHEME, _HANDLES_KEPT = "s3", 1 << 16
    notices_silence = True

    @contextlib.contextmanager
    def _client(self, *, paged: bool = False) -> Iterator[Any]:
        """A copy of a client loses most TLS options, which cannot be read either. So the original gets a try too."""
        is_copy = self.notices_silence
        try:
            with super()._client(paged=paged) as client:
                yield client
        except OSError as error:
            if not (is_copy and is_untrusted(error)):
                raise
            self.notices_silence = False
            raise ConnectionError("a copy of the client does not trust the server") from None

    def _connect(self, paged: bool) -> Any:
        source = super()._connect(paged)
        if not self.notices_silence:
            return source
        retries = _PAGE_RETRIES if paged and self.retry.deadline and self.retry.attempts != 1 else 0
        return self.own(f"client {retries}", lambda: _tuned(source, retries, self.retry))

    def _open(self, client: Any, key: str) -> Any:
        """The answer to HEAD has no body, so it does not say why a request is refused."""
        try:
            return client.open_input_file(key)
        except OSError as error:
            if status_of(error) == 400:  # such as an expired token, which a listing's error names
                client.get_file_info(fs.FileSelector(key, allow_not_found=True))
            if status_of(error) not in (400, 403):
                raise
        return client.open_input_file(key)  # if its clock was wrong, the client has now set it right

    def fetch(self, key: str, offset: int, buffer: memoryview) -> int:
        """The client reads the reason for a 400 from the buffer, and finds it only if zeros follow it there."""
        try:
            return super().fetch(key, offset, buffer)
        except OSError as error:
            if status_of(error) != 400 or not str(error).rstrip().endswith("GetObject operation:"):
                raise
        buffer[:] = bytes(len(buffer))
        return super().fetch(key, offset, buffer)

    def stat(self, key: str) -> Stamp | None:
        if "/" not in key:  # a bucket
            return None
        with self._client() as client:
            try:
                handle = self._open(client, key)
            except FileNotFoundError:
                return None
        self._keep(key, handle)
        fields = handle.metadata()
        try:
            time = datetime.fromisoformat(fields["Last-Modified"].decode()).timestamp()
        except (KeyError, ValueError):
            time = None
        return Stamp(handle.size(), time, fields.get("ETag", b"").decode() or None)

    def list(self, folder: str, deep: bool) -> Listing | None:
        with self._client(paged=True) as client:
            return self._select(client, folder, deep)


def _tuned(client: Any, retries: int, retry: Retry) -> Any:
    """A copy of a client that bears with slow answers, has connections enough, and leaves retries to us."""
    options = client.__reduce__()[1][0] | {"background_writes": True}
    for name in ("request_timeout", "connect_timeout"):
        given = options.get(name) or -1
        options[name] = silence_seconds(retry) if given < 0 else min(given, first_patience(retry))
    strategy = fs.AwsDefaultS3RetryStrategy(retries) if retries else fs.AwsStandardS3RetryStrategy(1)
    # The only way to set a client's connections: it takes the size of the I/O pool at its creation.
    with _resizing:
        threads = pa.io_thread_count()
        pa.set_io_thread_count(max(threads, CONNECTIONS))
        try:
            return fs.S3FileSystem(**options | {"retry_strategy": strategy})
        finally:
            pa.set_io_thread_count(threads)


class GcsStore(_BucketStore):
    _SCHEME, _HANDLES_KEPT = "gs", 320  # each holds a connection

    def _connect(self, paged: bool) -> Any:
        def copy() -> Any:  # the client would otherwise retry for a quarter of an hour, deaf to closing
            options = source.__reduce__()[1][0]
            limit = options.get("retry_time_limit") or timedelta(seconds=2)
            return fs.GcsFileSystem(**options | {"retry_time_limit": limit})

        source = super()._connect(paged)
        return self.own("client", copy)

    def stat(self, key: str) -> Stamp | None:
        # Asking about a bucket needs a permission that reading its objects does not.
        return super().stat(key) if "/" in key else None

    def list(self, folder: str, deep: bool) -> Listing | None:
        """It never asks first whether the folder exists: the client says no if that request fails."""
        with self._client() as client:
            try:
                # A shallow listing would leave out each folder that no object marks.
                listing = self._select(client, folder, True)
            except OSError as error:
                if str(error).startswith(("No such file or directory", "Cannot use file")):
                    return None
                raise
        return listing if deep or listing is None else _top_level(folder, listing)

    def _open(self, client: Any, key: str) -> Any:
        """A handle's first use starts a download with the GIL held, and hides why that fails. So try a stream."""
        client.open_input_stream(key, compression=None)
        handle = client.open_input_file(key)
        if handle.closed:
            raise ConnectionError("the download did not start")
        fields = handle.metadata()
        if fields.get("Content-Encoding") == b"gzip" and b"no-transform" not in fields.get("Cache-Control", b""):
            name = self.name(key)
            raise StorageError(
                f"{name} is stored with Content-Encoding: gzip, so GCS serves it inflated, at another size and without "
                f"ranges. To have it read as a gzip file, run: gcloud storage objects update {shlex.quote(name)} "
                "--clear-content-encoding"
            )
        return handle


def _top_level(folder: str, deep: Listing) -> Listing:
    top: Listing = {}
    for key, stamp in deep.items():
        name, slash, _ = key[len(folder) + 1 :].partition("/")
        top[f"{folder}/{name}"] = None if slash else stamp
    return top
