"""What every decompressor provides, and the parts that they share."""

from collections.abc import Iterator
from time import perf_counter
from typing import Protocol

from headrace import _native
from headrace._storage.files import File
from headrace._workers.meter import charge

OUTPUT_STEP = 120 << 10  # malloc maps, and so faults in, anything larger afresh

_FIRST_READ, _READ = 64 << 10, 256 << 10


class Stream(Protocol):
    """A file's decompressed bytes, in order."""

    @property
    def problem(self) -> str | None:
        """Why the bytes ended early, if they did. The bytes before the damage are given first."""

    @property
    def consumed(self) -> int:
        """Bytes of the file used so far. It follows from the content and the sizes of the reads alone."""

    def read_into(self, offset: int, buffer: memoryview) -> int:
        """Fills `buffer` with the next bytes, and returns fewer only at the end. `offset` is not used."""


class BrokenStream(Exception):
    """Its message becomes the stream's `problem`."""


class Packed:
    """The stored bytes of a compressed file, fetched as they are needed."""

    def __init__(self, file: File, compression: str) -> None:
        self.file, self.compression = file, compression
        self.position = 0
        self.waited = 0.0  # seconds
        self._held = memoryview(b"")

    @property
    def left(self) -> int:
        return self.file.size - self.position

    def peek(self, size: int) -> memoryview:
        """The next `size` bytes, or all that are left."""
        if (kept := len(self._held)) < min(size, self.left):
            start = perf_counter()
            buffer = _native.allocate(min(max(size, _READ if self.position else _FIRST_READ), self.left)).data
            buffer[:kept] = self._held
            self.file.read_into(self.position + kept, buffer[kept:])
            self._held = buffer
            self.waited += perf_counter() - start
        return self._held[:size]

    def take(self, size: int) -> memoryview:
        if size > self.left:
            raise self.truncated()
        taken, self._held = self.peek(size), self._held[size:]
        self.position += size
        return taken

    def word(self) -> int:
        return int.from_bytes(self.take(4))

    def truncated(self) -> BrokenStream:
        return BrokenStream(
            f"the file is truncated: its {self.compression} stream is cut short at byte {self.file.size}"
        )

    def damaged(self, cause: object) -> BrokenStream:
        return BrokenStream(f"the {self.compression} stream is damaged near byte {self.position} of the file ({cause})")


class PieceStream:
    """A `Stream` over the pieces that a generator makes of `packed`. The generator may raise `BrokenStream`."""

    def __init__(self, packed: Packed, pieces: Iterator[bytes | memoryview]) -> None:
        self.problem: str | None = None
        self._packed, self._pieces = packed, pieces
        self._piece = memoryview(b"")

    @property
    def consumed(self) -> int:
        return self._packed.position

    def read_into(self, offset: int, buffer: memoryview) -> int:
        start, self._packed.waited, done = perf_counter(), 0.0, 0
        try:
            while done < len(buffer):
                if not self._piece:
                    self._piece = memoryview(next(self._pieces)).cast("B")
                count = min(len(buffer) - done, len(self._piece))
                _native.copy(self._piece[:count], buffer[done:])
                self._piece, done = self._piece[count:], done + count
        except StopIteration:
            pass
        except BrokenStream as broken:
            self.problem = str(broken)
        charge("storage", self._packed.waited)
        charge("inflate", perf_counter() - start - self._packed.waited)
        return done
