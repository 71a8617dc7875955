"""Recognising and inflating compressed files."""

from time import perf_counter
from typing import Any, Protocol

import numpy as np
from zlib_ng import zlib_ng

from headrace import _native
from headrace._errors import CorruptDataError
from headrace._limits import INFLATED_BYTES
from headrace._storage import lzop
from headrace._storage.files import File
from headrace._storage.gzip_stream import GzipStream
from headrace._workers.meter import charge

COMPRESSIONS = ("none", "gzip", "zlib", "lzop")

WINDOW_BITS = {"gzip": 31, "zlib": 15}
_FIRST_READ, _READ = 64 << 10, 256 << 10
_INPUT_STEP, _OUTPUT_STEP = 64 << 10, 120 << 10  # malloc maps, and so faults in, anything larger afresh
_ZERO = np.zeros(1, np.int64)


def sniff_compression(head: bytes) -> str:
    """Call it only after ruling out the plain formats, whose first bytes can look like these."""
    if head.startswith(lzop.MAGIC):
        return "lzop"
    if head[:2] == b"\x1f\x8b":
        return "gzip"
    if len(head) >= 2 and head[0] & 0x8F == 8 and int.from_bytes(head[:2]) % 31 == 0:
        return "zlib"
    return "none"


class Stream(Protocol):
    """A file's decompressed bytes, in order."""

    @property
    def problem(self) -> str | None:
        """Why the bytes ended early, if they did. All bytes before the damage are given first."""

    @property
    def consumed(self) -> int:
        """Bytes of the file used so far."""

    def read_into(self, offset: int, buffer: memoryview) -> int:
        """Fills `buffer` with the next bytes, and returns fewer only at the end. `offset` is not used."""


def open_stream(file: File, compression: str) -> Stream:
    def careful() -> Stream:
        return lzop.Reader(file.in_order()) if compression == "lzop" else _Inflater(file.in_order(), compression)

    return _Limited(GzipStream(file.in_order(), careful) if compression == "gzip" else careful(), file.path)


class _Limited:
    """Refuses a file that inflates to too much. That is not damage, so it is never passed over."""

    def __init__(self, stream: Stream, path: str) -> None:
        self._stream, self._path, self._room = stream, path, INFLATED_BYTES.value

    @property
    def problem(self) -> str | None:
        return self._stream.problem

    @property
    def consumed(self) -> int:
        return self._stream.consumed

    def read_into(self, offset: int, buffer: memoryview) -> int:
        got = self._stream.read_into(offset, buffer)
        self._room -= got
        if self._room < 0:
            message = f"{self._path}: the file has too many bytes after decompression. {INFLATED_BYTES.advice}"
            raise CorruptDataError(message, path=self._path)
        return got


class _Inflater:
    """Gzip or zlib, with any number of members."""

    def __init__(self, file: File, compression: str) -> None:
        self.problem: str | None = None
        self._file, self._compression = file, compression
        self._member: Any = None
        self._input = self._output = memoryview(b"")
        self._fetched = 0
        self._step = _INPUT_STEP
        self._ended = False

    @property
    def consumed(self) -> int:
        return self._fetched - len(self._input)

    def read_into(self, offset: int, buffer: memoryview) -> int:
        done = 0
        while done < len(buffer) and (self._output or not self._ended):
            if not self._output:
                self._inflate()
            count = min(len(buffer) - done, len(self._output))
            _native.copy_runs(self._output, buffer[done:], count, _ZERO, _ZERO, _ZERO + 1)
            self._output = self._output[count:]
            done += count
        return done

    def _fetch(self) -> None:
        start = perf_counter()
        size = _READ if self._fetched else _FIRST_READ
        buffer = _native.allocate(min(size, self._file.size - self._fetched)).data
        self._input = buffer[: self._file.read_into(self._fetched, buffer)]
        self._fetched += len(self._input)
        charge("storage", perf_counter() - start)

    def _inflate(self) -> None:
        if not self._input and self._fetched < self._file.size:
            self._fetch()
        if self._member is None and not self._input:
            self._ended = True
            return
        start = perf_counter()
        member: Any = self._member or zlib_ng.decompressobj(WINDOW_BITS[self._compression])
        # A failed call keeps its output to itself, so it is tried again from this copy in ever smaller steps.
        before, data = member.copy(), self._input[: self._step]
        try:
            self._output = memoryview(member.decompress(data, _OUTPUT_STEP))
        except zlib_ng.error as error:  # type: ignore[misc]  # mistyped in its stub
            if self._step == 1:
                self._fail(f"the {self._compression} stream is damaged near byte {self.consumed} of the file ({error})")
            self._member, self._step = before, max(self._step // 16, 1)
            return
        finally:
            charge("inflate", perf_counter() - start)
        self._input = self._input[len(data) - len(member.unused_data if member.eof else member.unconsumed_tail) :]
        self._member = None if member.eof else member
        if not (member.eof or data or self._output):
            self._fail(f"the file is truncated: its {self._compression} stream is cut short at byte {self._file.size}")

    def _fail(self, problem: str) -> None:
        self.problem, self._ended = problem, True
