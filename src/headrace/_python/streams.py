"""Shards that can only be iterated. Each is an extent that cannot be cut, like a compressed file."""

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from time import perf_counter
from typing import Any, Self

import numpy as np

from headrace._columns import offsets_of
from headrace._errors import UsageError
from headrace._order.options import ORDERED_WINDOW
from headrace._python.base import PythonSource, Use, gather
from headrace._python.examples import boxed, unpack_each
from headrace._python.passes import AGAIN, Handful, Once, Opener, Pass
from headrace._records.source import Chunk, Decoded, Extent, Profile, ShardTable, Span
from headrace._types import Array, Ints, Json
from headrace._workers.meter import charge
from headrace._workers.processes.pool import Processes

# Stored states rest on these.
_SHARD_WEIGHT = 1 << 20
_RECORD_WEIGHT = 128 << 10
# Unshuffled, a window is short, since a stream may be slow. Small batches share one, which spreads its cost.
_WINDOW_BATCHES, _SHORTEST_WINDOW, _LONGEST_WINDOW = 8, 64, 512
_MOST_OPEN = 32
_SHUFFLED, _MOST = 256, 1024  # examples that are read at a time, unless they are large
_FILTERED_ROWS = 64

_UNIT_ROWS = 1024


class _Examples:
    def __init__(self, shard: int, examples: Array, sizes: Ints, positions: Ints) -> None:
        self._shard, self.examples, self.positions = shard, examples, positions
        self.offsets = offsets_of(sizes)

    @property
    def shards(self) -> Array:
        return np.full(len(self), self._shard)

    def __len__(self) -> int:
        return len(self.examples)

    def take(self, rows: Ints, /) -> "_Examples":
        return _Examples(self._shard, self.examples[rows], np.diff(self.offsets)[rows], self.positions[rows])


class StreamSource(PythonSource):
    def __init__(self, open_shard: Callable[..., Iterable[Any]], shards: int) -> None:
        self._opener, self._one_shot = Opener(open_shard), isinstance(open_shard, Once)
        names = [f"shard {index}" for index in range(shards)]
        self._table = ShardTable(names, np.full(shards, _SHARD_WEIGHT, np.int64))

    def bound(self, use: Use) -> Self:
        if self._one_shot and use.padded:
            raise UsageError(f'uneven="pad" reads the first examples again, and an iterator gives them once. {AGAIN}')
        source = copy.copy(self)
        source.use = use
        use.assembly.fetchers.append(unpack_each if source._in_workers else list)
        if use.processes is not None and source._in_workers:
            use.processes.share(self._opener)
        return source

    @property
    def _in_workers(self) -> bool:
        return self.use.processes is not None and not self._one_shot

    def shards(self) -> ShardTable:
        return self._table

    def profile(self) -> Profile:
        weight = _RECORD_WEIGHT if self.use.options.shuffle.records > 1 else ORDERED_WINDOW // self._ordered_window
        return Profile(weight, interleave=min(len(self._table.names), _MOST_OPEN), run=1)

    @property
    def _ordered_window(self) -> int:
        return min(max(_WINDOW_BATCHES * self.use.options.batch_size, _SHORTEST_WINDOW), _LONGEST_WINDOW)

    def extents(self, shards: Sequence[int]) -> list[list[Extent]]:
        return [[Extent(0, _SHARD_WEIGHT, cuttable=False)] for _ in shards]

    def read(self, spans: Sequence[Span], mark: Json, grain: int) -> Iterator[Chunk]:
        (span,), options = spans, self.use.options
        counting = span.key is None
        if counting and self._one_shot:
            raise UsageError(f"These options need the number of examples, and counting would use them up. {AGAIN}")
        fewest = _SHUFFLED if options.shuffle.records > 1 else self._ordered_window // 2
        most = min(max(options.batch_size, fewest), _MOST)
        start = (self._opener, span.shard, span.key or 0, most, mark)
        processes = self.use.processes if self._in_workers else None
        # `len()` counts before any worker is started.
        handfuls = _away(processes, start) if processes and (processes.team or not counting) else _here(start)
        for examples, sizes, first, own_mark, last in handfuls:
            records = _Examples(span.shard, boxed(examples), np.array(sizes, np.int64), first + np.arange(len(sizes)))
            yield Chunk(records, own_mark, left=0.0 if last else 1.0)
            if last:
                return

    def decode(self, chunks: list[_Examples], refs: Ints, key: int) -> Decoded:
        return self._decoded(gather(lambda chunk: chunks[chunk].examples, refs, object))

    def row_bytes(self) -> float:
        return self._row_bytes_for(_FILTERED_ROWS if self.use.filtered else _UNIT_ROWS)


def _here(start: tuple[Any, ...]) -> Iterator[Handful]:
    began = perf_counter()
    opened = Pass(*start)
    while True:
        handful = opened.take()
        charge("transform", perf_counter() - began)
        yield handful
        began = perf_counter()


def _away(processes: Processes, start: tuple[Any, ...]) -> Iterator[Handful]:
    resident = processes.settle(Pass, *start)
    while True:
        yield resident.call(Pass.take_packed)
