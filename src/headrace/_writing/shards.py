"""Deals encoded records out to shards, which get their names together at the end."""

import contextlib
import heapq
from typing import Any

from headrace._errors import HeadraceError
from headrace._storage.sinks import Sink, open_sink, remove
from headrace._writing.encoder import EncodedRecords, Encoder, Shard


class Shards:
    """With the `total` number of records known, each shard takes one run of them, so that their order is kept."""

    def __init__(self, paths: list[str], encoder: Encoder, filesystem: Any, total: int | None) -> None:
        self._paths, self._encoder, self._filesystem, self._total = paths, encoder, filesystem, total
        self._sinks: dict[int, Sink] = {}
        self._open: dict[int, Shard] = {}
        self._fills = [(0, index) for index in range(len(paths))]  # a heap
        self._current = 0
        self.written = 0

    def write(self, records: EncodedRecords) -> None:
        start, count = 0, len(records)
        while start < count:
            index, size = self._deal(count, count - start) if self._total is None else self._next_run(count - start)
            self._shard(index).write(records if size == count else records[start : start + size])
            start += size
            self.written += size

    def _deal(self, batch: int, left: int) -> tuple[int, int]:
        """The emptiest shard takes a piece. Pieces grow with the shards, which stay within a few percent."""
        fill, index = self._fills[0]
        size = min(max(-(-batch // len(self._paths)), fill // 32), left)
        heapq.heapreplace(self._fills, (fill + size, index))
        return index, size

    def _next_run(self, left: int) -> tuple[int, int]:
        assert self._total is not None
        while self._current < len(self._paths) - 1:
            if room := -(-self._total * (self._current + 1) // len(self._paths)) - self.written:
                return self._current, min(room, left)
            self._finish(self._current)
            self._current += 1
        return self._current, left

    def _shard(self, index: int) -> Shard:
        if index not in self._sinks:
            self._sinks[index] = open_sink(self._paths[index], self._filesystem)
            self._open[index] = self._encoder.open(self._sinks[index])
        return self._open[index]

    def _finish(self, index: int) -> None:
        self._shard(index).finish()
        self._sinks[index].seal()
        del self._open[index]

    def finish(self) -> list[str]:
        """Returns the local path of each shard's draft."""
        for index in range(self._current, len(self._paths)):
            self._finish(index)
        return [self._sinks[index].draft for index in range(len(self._paths))]

    def commit(self) -> None:
        """Gives the finished shards their names."""
        named: list[str] = []
        try:
            for index, path in enumerate(self._paths):
                self._sinks[index].commit()
                named.append(path)
        except BaseException:
            # Part of a set would pass for all of it, or be mixed with an older one.
            for path in named:
                with contextlib.suppress(OSError, HeadraceError):
                    remove(path, self._filesystem)
            raise

    def abort(self) -> None:
        """Does nothing to shards that are committed."""
        with contextlib.ExitStack() as stack:
            for sink in self._sinks.values():
                stack.callback(sink.abort)
        self._open.clear()
