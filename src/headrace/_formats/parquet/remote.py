"""Reads a row group of a remote file with few, large requests, made in parallel and ahead of time."""

import io
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from time import perf_counter

from headrace._storage.files import File
from headrace._storage.store import requests
from headrace._workers.threads import Task

_SMALLEST_BLOCK, _LARGEST_BLOCK = 256 << 10, 8 << 20
_CHEAP_GAP = 128 << 10  # reading this much that is not needed costs less than another request


@dataclass
class _Block:
    start: int
    stop: int
    goes_on: bool = False  # the column that ends it continues in the next block
    unread: int = 0  # wanted bytes that have yet to be taken
    call: Task[list[memoryview]] | None = None
    data: memoryview | None = None

    @property
    def range(self) -> tuple[int, int]:
        return self.start, self.stop - self.start


def _blocks(ranges: Sequence[tuple[int, int]], budget: int) -> list[_Block]:
    """Small columns share a block. Large ones are cut so that two blocks of each fit the budget."""
    streamed = sum(stop - start for start, stop in ranges) > budget
    size = min(max(budget // (2 * len(ranges) or 1), _SMALLEST_BLOCK), _LARGEST_BLOCK) if streamed else _LARGEST_BLOCK
    blocks: list[_Block] = []
    for start, stop in sorted(ranges):
        if blocks and 0 <= start - blocks[-1].stop <= _CHEAP_GAP and stop - blocks[-1].start <= size:
            blocks[-1].stop = stop
            blocks[-1].unread += stop - start
            continue
        for low in range(start, stop, size):
            high = min(low + size, stop)
            blocks.append(_Block(low, high, streamed and high < stop, high - low))
    return blocks


class RemoteRanges(io.RawIOBase):
    """Expects each of `ranges` to be read once, from its start. Any other read works too, at one request each."""

    def __init__(self, file: File, ranges: Sequence[tuple[int, int]], budget: int) -> None:
        self._file, self._position = file, 0
        self._blocks: list[_Block] = []
        self.error: BaseException | None = None  # from the store, which must not be taken for damage
        blocks = self._blocks = _blocks([(start, min(stop, file.size)) for start, stop in ranges if start >= 0], budget)
        firsts = [block for index, block in enumerate(blocks) if not (index and blocks[index - 1].goes_on)]
        for block, data in zip(firsts, file.read_ranges([block.range for block in firsts]), strict=True):
            block.data = data
        self._seconds = 0.0

    def take_seconds(self) -> float:
        """The time spent waiting for the store since the last call."""
        seconds, self._seconds = self._seconds, 0.0
        return seconds

    def close(self) -> None:
        for block in self._blocks:
            if block.call is not None:
                block.call.cancel()
        self._blocks, self.error = [], None  # its traceback leads back here through pyarrow, unseen by the collector
        super().close()

    def _request(self, block: _Block) -> None:
        if block.data is None and block.call is None and block.unread > 0:
            block.call = requests.submit(partial(self._file.read_ranges, [block.range]))

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._file.size)[whence]
        return self._position

    def read(self, size: int = -1) -> bytes:
        return b"".join(self._read_parts(size))

    def read_into(self, offset: int, buffer: memoryview) -> int:
        self._position, done = offset, 0
        for part in self._read_parts(len(buffer)):
            buffer[done : done + len(part)] = part
            done += len(part)
        return done

    def _read_parts(self, size: int) -> list[bytes | memoryview]:
        stop = self._file.size if size < 0 else min(self._position + size, self._file.size)
        parts, began = [], perf_counter()
        try:
            while self._position < stop and len(part := self._read_some(stop)):
                parts.append(part)
                self._position += len(part)
        except BaseException as error:
            self.error = error
            raise
        self._seconds += perf_counter() - began
        return parts

    def _read_some(self, stop: int) -> bytes | memoryview:
        at, blocks = self._position, self._blocks
        index = bisect_right(blocks, at, key=lambda block: block.start) - 1
        if index < 0 or at >= blocks[index].stop or blocks[index].unread <= 0:
            return self._file.read(at, stop - at)
        block = ahead = blocks[index]
        self._request(block)
        while ahead.goes_on and ahead.start < stop:
            index += 1
            self._request(ahead := blocks[index])
        if block.call is not None:
            block.data, block.call = block.call.result()[0], None
        assert block.data is not None
        part = block.data[at - block.start : stop - block.start]
        block.unread -= len(part)
        if block.unread <= 0:
            block.data = None
        return part
