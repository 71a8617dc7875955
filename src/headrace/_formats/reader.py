"""Gets the bytes of a dataset's files for every container: as ranges or in order, local or remote, inflated or not."""

import errno
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from time import perf_counter

from headrace import _native
from headrace._formats.format import FileSet
from headrace._storage.compression import Stream, open_stream
from headrace._storage.files import File, changed_error
from headrace._storage.remote import hold
from headrace._workers.meter import charge

KernelFile = tuple[str, int] | Callable[[int, memoryview], int]  # a path and when it was written, or a `read_into`

_SKIP_STEP = 1 << 20


class Input:
    """A file's bytes in order, after decompression. Reads give fewer bytes than were asked for only at the end."""

    def __init__(self, file: File, start: int = 0, stream: Stream | None = None) -> None:
        self.position = start
        self._file, self._stream = file, stream

    @property
    def problem(self) -> str | None:
        """Why decompression ended early, if it did. All bytes before the damage are given first."""
        return None if self._stream is None else self._stream.problem

    @property
    def consumed(self) -> int:
        """How far into the stored file reading has come."""
        return self.position if self._stream is None else self._stream.consumed

    def readinto(self, buffer: memoryview) -> int:
        if self._stream is None:
            with waiting():
                got = self._file.read_into(self.position, buffer)
        else:
            got = self._stream.read_into(self.position, buffer)
        self.position += got
        return got

    def read(self, size: int, after: bytes | memoryview = b"") -> memoryview:
        """The next `size` bytes in new memory, after a copy of `after`. Bound a size that the data states first."""
        size = size if self._stream else self._file.available(self.position, size)
        buffer = _native.allocate(len(after) + size).data
        buffer[: len(after)] = after
        data = buffer[: len(after) + self.readinto(buffer[len(after) :])]
        return data if 2 * len(data) >= len(buffer) else memoryview(bytearray(data))  # which does not pin the rest

    def seek(self, position: int) -> None:
        """Moves there, or to the end if that comes first. In a compressed file it can only move forward."""
        if self._stream is None:
            self.position = min(position, self._file.size)
        while self._stream and self.position < position and self.read(min(position - self.position, _SKIP_STEP)):
            pass


class ByteReader:
    """All bytes that it gives are of the files as they were listed, and the time to get them is charged."""

    def __init__(self, fileset: FileSet) -> None:
        self._fileset = fileset
        self.remote = any(file.remote for file in fileset.files)

    def is_plain(self, shard: int) -> bool:
        return self._fileset.encodings[shard].compression == "none"

    def fetch(self, ranges: Sequence[tuple[int, int, int]]) -> list[File]:
        """A file to read each (shard, start, stop) through. Stores are asked for all of the ranges at once."""
        files = self._fileset.files
        with waiting():
            return hold([(files[shard], start, stop - start) for shard, start, stop in ranges])

    def open(self, shard: int, start: int = 0, stop: int | None = None) -> Input:
        """Reads on from `start`, which is 0 in a compressed file. See `File.in_order` for `stop`."""
        file = self._fileset.files[shard]
        if self.is_plain(shard):
            return Input(file.in_order(start, stop), start)
        return Input(file, stream=open_stream(file, self._fileset.encodings[shard].compression))


def for_kernel(file: File) -> KernelFile:
    """A kernel reads a local file itself, without the GIL. Call it within `reading`."""
    return file.read_into if file.remote else (file.path, int(file.version))


class reading:
    """Words a kernel's report that a file has changed. A class, since a generator would cost each read far more."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, OSError) and error.errno == errno.ESTALE:
            raise changed_error(error.filename) from None


@contextmanager
def waiting() -> Iterator[None]:
    """Charges the time to storage."""
    began = perf_counter()
    yield
    charge("storage", perf_counter() - began)
