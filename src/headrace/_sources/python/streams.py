"""Shards that can only be iterated. Each is an extent that cannot be cut, like a compressed file."""

import copy
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from time import perf_counter
from typing import Any, Self

import numpy as np

from headrace._columns import offsets_of
from headrace._errors import UsageError
from headrace._order.rules import Rules
from headrace._records.source import Chunk, Decoded, Extent, Profile, ShardTable, Span
from headrace._sources.python.base import Binding, PythonSource
from headrace._sources.python.examples import EXAMPLE, boxed, unpack_each
from headrace._sources.python.held import HeldExamples, gathered
from headrace._sources.python.passes import AGAIN, Handful, Once, Opener, Pass
from headrace._types import Array, Ints, Json
from headrace._workers.meter import charge
from headrace._workers.processes.pool import Processes

_UNIT_ROWS = 1024


class _Examples:
    def __init__(self, shard: int, examples: HeldExamples, sizes: Ints, positions: Ints) -> None:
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
        self._table = ShardTable(names, np.full(shards, Rules.STREAM_WEIGHT, np.int64))

    def bound(self, use: Binding) -> Self:
        if self._one_shot and use.padded:
            raise UsageError(f'uneven="pad" reads the first examples again, and an iterator gives them once. {AGAIN}')
        source = copy.copy(self)
        source.use = use
        source._opener = copy.copy(self._opener)
        source._opener.divided = use.divided
        use.assembly.fetchers.append(unpack_each if source._in_workers else list)
        if use.processes is not None and source._in_workers:
            use.processes.share(source._opener)
        return source

    @property
    def _in_workers(self) -> bool:
        return self.use.processes is not None and not self._one_shot

    def size(self) -> tuple[int, int]:
        return len(self._table.names), sys.maxsize

    @property
    def _only_stacked(self) -> bool:
        """Whether the examples go to the default collate and nowhere else, so that no one sees the objects."""
        return self.use.assembly.stacks and not self.use.mixed and self.use.options.batch_size > 1

    def shards(self) -> ShardTable:
        return self._table

    def profile(self) -> Profile:
        weight = (
            Rules.EXAMPLE_WEIGHT
            if self.use.options.shuffle.records > 1
            else Rules.ORDERED_WINDOW_BYTES // self._ordered_window
        )
        return Profile(weight, interleave=min(len(self._table.names), Rules.STREAMS_OPEN), run=1, once=self._one_shot)

    @property
    def _ordered_window(self) -> int:
        return min(
            max(Rules.STREAM_WINDOW_BATCHES * self.use.options.batch_size, Rules.SHORTEST_STREAM_WINDOW),
            Rules.LONGEST_STREAM_WINDOW,
        )

    def extents(self, shards: Sequence[int]) -> list[list[Extent]]:
        return [[Extent(0, Rules.STREAM_WEIGHT, cuttable=False)] for _ in shards]

    def read(self, spans: Sequence[Span], mark: Json, grain: int) -> Iterator[Chunk]:
        (span,), options = spans, self.use.options
        counting = span.key is None
        if counting and self._one_shot:
            raise UsageError(f"These options need the number of examples, and counting would use them up. {AGAIN}")
        fewest = Rules.SHUFFLED_EXAMPLES if options.shuffle.records > 1 else self._ordered_window // 2
        most = min(max(options.batch_size, fewest), Rules.MOST_EXAMPLES)
        start = (self._opener, span.shard, span.key or 0, most, mark)
        processes = self.use.processes if self._in_workers else None
        # `len()` counts before any worker is started.
        handfuls = (
            _away(processes, start)
            if processes and (processes.team or not counting)
            else _here(start, self._only_stacked)
        )
        for examples, sizes, first, own_mark, last in handfuls:
            records = _Examples(span.shard, examples, sizes, np.arange(first, first + len(sizes)))
            yield Chunk(records, own_mark, left=0.0 if last else 1.0)
            if last:
                return

    def decode(self, chunks: list[_Examples], refs: Ints, key: int) -> Decoded:
        examples = gathered([chunk.examples for chunk in chunks], refs)
        return Decoded({EXAMPLE: examples}) if self._only_stacked else self._decoded(boxed(examples.tolist()))

    def row_bytes(self) -> float:
        return self._row_bytes_for(Rules.FILTERED_EXAMPLES if self.use.filtered else _UNIT_ROWS)


def _here(start: tuple[Any, ...], as_rows: bool) -> Iterator[Handful]:
    began = perf_counter()
    opened = Pass(*start)
    while True:
        handful = opened.take(as_rows=as_rows)
        charge("transform", perf_counter() - began)
        yield handful
        began = perf_counter()


def _away(processes: Processes, start: tuple[Any, ...]) -> Iterator[Handful]:
    resident = processes.settle(Pass, *start)
    while True:
        yield from resident.call(Pass.take_packed)
