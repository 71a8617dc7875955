"""Gzip and zlib, with any number of members."""

from collections.abc import Iterator
from time import perf_counter
from typing import Any

from zlib_ng import zlib_ng

from headrace import _native
from headrace._storage.compression.addresses import crc32_address
from headrace._storage.compression.stream import OUTPUT_STEP, Packed, PieceStream
from headrace._storage.files import File
from headrace._workers.meter import charge

WINDOW_BITS = {"gzip": 31, "zlib": 15}

_INPUT_STEP, _SKIP_STEP = 64 << 10, 1 << 20
_PADDING = bytes(10)  # no member ends in so many zeros. The reader passes over them, but they may be lost members.
_DAMAGE: Any = zlib_ng.error  # mistyped in its stub


def inflate(packed: Packed) -> Iterator[bytes]:
    """Gives every byte that lies before any damage."""
    step = _INPUT_STEP
    while packed.left:
        member: Any = zlib_ng.decompressobj(WINDOW_BITS[packed.compression])
        while not member.eof:
            # A failed call keeps its output to itself, so it is tried again from this copy in ever smaller steps.
            before, data = member.copy(), packed.peek(step)
            try:
                piece = member.decompress(data, OUTPUT_STEP)
            except _DAMAGE as error:
                if step == 1:
                    raise packed.damaged(error) from None
                member, step = before, max(step // 16, 1)
                continue
            if not (member.eof or data or piece):
                raise packed.truncated()
            packed.take(len(data) - len(member.unused_data if member.eof else member.unconsumed_tail))
            yield piece


class _Fetcher:
    """Notes what the kernel reads of a file."""

    def __init__(self, file: File) -> None:
        self._file = file
        self.fetched = 0
        self.seconds = 0.0
        self.tail = b""

    def read_into(self, offset: int, buffer: memoryview) -> int:
        start = perf_counter()
        got = self._file.read_into(offset, buffer)
        self.fetched += got
        self.tail = (self.tail + buffer[:got][-len(_PADDING) :])[-len(_PADDING) :]
        self.seconds += perf_counter() - start
        return got


class GzipStream:
    """A `Stream` from the native inflater. If that refuses the file, zlib-ng inflates it again and finds the damage."""

    def __init__(self, file: File) -> None:
        self._file = file
        self._input = _Fetcher(file.in_order())
        self._reader = _native.GzipReader(self._input.read_into, crc32_address())
        self._given = 0
        self._careful = None if crc32_address() else self._start_again()

    @property
    def problem(self) -> str | None:
        return None if self._careful is None else self._careful.problem

    @property
    def consumed(self) -> int:
        return self._input.fetched if self._careful is None else self._careful.consumed

    def read_into(self, offset: int, buffer: memoryview) -> int:
        if self._careful is None:
            start, self._input.seconds = perf_counter(), 0.0
            got = self._reader.readinto(buffer)
            if got is None or (got < len(buffer) and self._input.tail == _PADDING):
                self._careful = self._start_again()
            else:
                self._given += got
                charge("storage", self._input.seconds)
                charge("inflate", perf_counter() - start - self._input.seconds)
                return got
        return self._careful.read_into(offset, buffer)

    def _start_again(self) -> PieceStream:
        packed = Packed(self._file.in_order(), "gzip")
        careful, scratch = PieceStream(packed, inflate(packed)), _native.allocate(_SKIP_STEP).data
        for done in range(0, self._given, _SKIP_STEP):
            careful.read_into(done, scratch[: self._given - done])
        return careful
