"""Files that are read through a cache."""

import os
import weakref
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from headrace import _native
from headrace._storage.cache.entry import BLOCK, Entry
from headrace._storage.cache.folder import Cache, Space
from headrace._storage.files import File, LocalFile
from headrace._storage.remote import RemoteFile, read_ahead
from headrace._storage.store import requests
from headrace._workers.threads import ProcessLock

# By a block's path, so that threads which lack the same block fetch it once.
_fetching: weakref.WeakValueDictionary[str, ProcessLock] = weakref.WeakValueDictionary()


class CachedFile(File):
    __slots__ = ()

    @abstractmethod
    def entry(self, compression: str) -> Entry:
        """Raises if the file is known not to be the one that was listed."""

    def to_inflate(self) -> File:
        """The same file, for a reader whose output is what will be kept."""
        return self


@dataclass(frozen=True, slots=True)
class _CachedLocalFile(LocalFile, CachedFile):
    """Only what is inflated from it is kept."""

    space: Space = field(repr=False, compare=False)

    def entry(self, compression: str) -> Entry:
        self.verify()
        return Entry(self.space, self.path, f"{self.size} {self.version}", compression)


@dataclass(frozen=True, slots=True)
class _CachedObject(CachedFile):
    """A block is fetched whole, and verified before it is kept. With no room for it, only what is asked for is."""

    source: RemoteFile
    space: Space = field(repr=False, compare=False)
    keeps: bool = True

    @property
    def modified(self) -> int | None:
        return self.source.modified

    def entry(self, compression: str) -> Entry:
        return Entry(self.space, *self.source.identity(), compression)

    def to_inflate(self) -> File:
        return replace(self, keeps=False)

    def in_order(self, start: int = 0, stop: int | None = None) -> File:
        return self if self.is_at_hand(start, (stop or self.size) - start) else read_ahead(self, start, stop)

    def is_at_hand(self, offset: int, size: int) -> bool:
        if self.source.key not in self.source.store.pins:  # finding its entry takes a request
            return False
        entry, stop = self.entry("none"), offset + self.available(offset, size)
        return all(os.path.exists(entry.path(number)) for number in range(offset // BLOCK, -(-stop // BLOCK)))

    def read_into(self, offset: int, buffer: memoryview) -> int:
        size = self.available(offset, len(buffer))
        if self.entry("none").read_into(offset, buffer[:size]) != size:
            _native.copy(self.read_ranges([(offset, size)])[0], buffer)  # no request may have the caller's memory
        return size

    def read_ranges(self, ranges: Sequence[tuple[int, int]]) -> list[memoryview]:
        entry = self.entry("none")
        buffers = [_native.allocate(self.available(offset, size)).data for offset, size in ranges]
        parts = [
            part for (offset, _), buffer in zip(ranges, buffers, strict=True) for part in _by_block(offset, buffer)
        ]
        lacking = [(offset, part) for offset, part in parts if entry.read_into(offset, part) != len(part)]
        if self.keeps:
            kept = requests.map(lambda each: self._fetch_block(entry, *each), lacking)
            lacking = [each for each, is_kept in zip(lacking, kept, strict=True) if not is_kept]
        if lacking:
            fetched = self.source.read_ranges([(offset, len(part)) for offset, part in lacking])
            for (_, part), data in zip(lacking, fetched, strict=True):
                _native.copy(data, part)
        return buffers

    def _fetch_block(self, entry: Entry, offset: int, part: memoryview) -> bool:
        """Fills `part` too, unless there is no room for its block."""
        number, start = divmod(offset, BLOCK)
        lock = _fetching.setdefault(entry.path(number), ProcessLock())
        with lock:
            if entry.read_into(offset, part) != len(part):
                if not entry.reserve(number, self.available(number * BLOCK, BLOCK)):
                    return False
                [block] = self.source.read_ranges([(number * BLOCK, BLOCK)])
                entry.write(number, block)
                _native.copy(block[start : start + len(part)], part)
        return True


def _by_block(offset: int, buffer: memoryview) -> Iterable[tuple[int, memoryview]]:
    while buffer:
        size = BLOCK - offset % BLOCK
        yield offset, buffer[:size]
        offset, buffer = offset + size, buffer[size:]


def through(cache: Cache | None, files: list[File]) -> list[File]:
    if cache is None:
        return files
    space = Space(cache)
    return [
        _CachedObject(file.path, file.size, file.version, file, space)
        if isinstance(file, RemoteFile)
        else _CachedLocalFile(file.path, file.size, file.version, space)
        for file in files
    ]
