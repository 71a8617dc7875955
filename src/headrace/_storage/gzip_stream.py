"""Inflates gzip straight into the reader's buffer, which spares a copy and the page faults of fresh memory."""

import io
from collections.abc import Callable
from time import perf_counter
from typing import Any

from zlib_ng import gzip_ng, zlib_ng

from headrace import _native
from headrace._storage.files import File
from headrace._workers.meter import charge

_FIRST_READ, _SKIP_STEP = 64 << 10, 1 << 20
_PADDING = bytes(10)  # no member ends in so many zeros. The reader passes over them, but they may be lost members.
_DAMAGE: Any = (gzip_ng.BadGzipFile, EOFError, zlib_ng.error)


class _Input(io.RawIOBase):
    def __init__(self, file: File) -> None:
        self._file = file
        self.fetched = 0
        self.seconds = 0.0
        self.tail = b""

    def readinto(self, buffer: Any) -> int:
        start = perf_counter()
        got = self._file.read_into(self.fetched, memoryview(buffer)[: max(self.fetched, _FIRST_READ)])
        self.fetched += got
        self.tail = (self.tail + memoryview(buffer)[:got][-len(_PADDING) :])[-len(_PADDING) :]
        self.seconds += perf_counter() - start
        return got


class GzipStream:
    """A `Stream`. A read that fails loses its output, so on damage the file is inflated again by `careful()`."""

    def __init__(self, file: File, careful: Callable[[], Any]) -> None:
        self._input: Any = _Input(file)
        self._reader = gzip_ng.GzipNGFile(fileobj=self._input, mode="rb")  # type: ignore[no-untyped-call]
        self._open_careful = careful
        self._careful: Any = None
        self._given = 0

    @property
    def problem(self) -> str | None:
        return None if self._careful is None else self._careful.problem

    @property
    def consumed(self) -> int:
        return int(self._input.fetched if self._careful is None else self._careful.consumed)

    def read_into(self, offset: int, buffer: memoryview) -> int:
        if self._careful is None:
            start, self._input.seconds = perf_counter(), 0.0
            try:
                got: int = self._reader.readinto(buffer)
                if got < len(buffer) and self._input.tail == _PADDING:
                    raise EOFError
            except _DAMAGE:
                self._start_again()
            else:
                self._given += got
                charge("storage", self._input.seconds)
                charge("inflate", perf_counter() - start - self._input.seconds)
                return got
        return int(self._careful.read_into(offset, buffer))

    def _start_again(self) -> None:
        self._careful, scratch = self._open_careful(), _native.allocate(_SKIP_STEP).data
        for done in range(0, self._given, _SKIP_STEP):
            self._careful.read_into(done, scratch[: self._given - done])
