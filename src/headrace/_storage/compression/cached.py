"""A compressed file's inflated bytes, from a cache where it has them.

States hold how much of a file was consumed, so that number must be the same with and without a cache. It depends on
the sizes of the reads, and only the decompressor knows it. So it is noted in the cache under a hash of the reads so
far. When a block or a note is lacking, a decompressor is started, makes the same reads, and serves all later ones.
"""

import hashlib
from collections.abc import Callable
from time import perf_counter

from headrace import _native
from headrace._storage.cache.entry import BLOCK, Entry
from headrace._storage.compression.stream import Stream
from headrace._workers.meter import charge


class CachedStream:
    def __init__(self, entry: Entry, decompressor: Callable[[], Stream]) -> None:
        self._entry, self._start_decompressor = entry, decompressor
        self._decompressor: Stream | None = None
        self._notes: dict[bytes, int] | None = None
        self._served: list[int] = []  # the sizes of the reads that the cache has served
        self._reads = hashlib.blake2b(digest_size=8)
        self._position = 0
        self._block, self._number, self._filled = memoryview(b""), 0, 0  # which the decompressor is filling
        self._ended = self._gave_up = False

    @property
    def problem(self) -> str | None:
        """The last block of a damaged file is never kept, so only a decompressor comes to such an end."""
        return None if self._decompressor is None else self._decompressor.problem

    @property
    def consumed(self) -> int:
        if self._notes is None:
            self._notes = self._entry.notes()
        if (key := self._reads.hexdigest().encode()) not in self._notes:
            self._notes[key] = self._caught_up().consumed
            if not self._gave_up:
                self._entry.note(key, self._notes[key])
        return self._notes[key]

    def read_into(self, offset: int, buffer: memoryview) -> int:
        began = perf_counter()
        got = None if self._decompressor else self._entry.read_into(self._position, buffer)
        if got is None:
            got = self._inflate(self._caught_up(), buffer)
        else:
            self._served.append(len(buffer))
            charge("storage", perf_counter() - began)
        self._reads.update(len(buffer).to_bytes(8))
        self._position += got
        return got

    def _caught_up(self) -> Stream:
        if self._decompressor is None:
            self._decompressor = self._start_decompressor()
            self._block = _native.allocate(BLOCK).data
            scratch = _native.allocate(max(self._served, default=0)).data
            for size in self._served:
                self._inflate(self._decompressor, scratch[:size])
        return self._decompressor

    def _inflate(self, decompressor: Stream, buffer: memoryview) -> int:
        try:
            got = decompressor.read_into(0, buffer)
        except BaseException:
            self._gave_up = True  # it has lost its place
            raise
        began, data = perf_counter(), buffer[:got]
        while data and not self._gave_up:
            count = min(BLOCK - self._filled, len(data))
            _native.copy(data[:count], self._block[self._filled :])
            data, self._filled = data[count:], self._filled + count
            if self._filled == BLOCK:
                self._keep_block()
        if got < len(buffer) and decompressor.problem is None and not (self._ended or self._gave_up):
            self._ended = True
            self._keep_block()
        charge("storage", perf_counter() - began)
        return got

    def _keep_block(self) -> None:
        block, self._filled = self._block[: self._filled], 0
        if self._entry.reserve(self._number, len(block)):
            self._entry.write(self._number, block)
            self._number += 1
        else:  # a file's start alone saves no inflating, so its room is better spent on files that can be whole
            self._gave_up = True
            self._entry.remove([*range(self._number), "notes"])
