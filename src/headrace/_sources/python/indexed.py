"""An object with a length and items. The loader orders only indices, so nothing is loaded that is not delivered."""

import copy
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, Self

import numpy as np

from headrace import _native
from headrace._errors import UsageError
from headrace._native import samples
from headrace._order.keys import derive
from headrace._order.rules import Rules
from headrace._records.source import Chunk, Decoded, Extent, Profile, ShardTable, Span
from headrace._sources.python.base import Binding, PythonSource
from headrace._sources.python.examples import boxed, pack_each, unpack_each
from headrace._sources.python.stacks import place, stacks_for
from headrace._types import Array, Ints, Json
from headrace._workers.processes import here

_CHUNK_ROWS, _UNIT_ROWS, _UNIT_BATCHES = 16_384, 512, 32


class Items:
    """Loads examples by index. This is the part that workers hold."""

    def __init__(self, data: Any, stacks: bool) -> None:
        """`stacks` says that the examples of each call go straight to the default collate."""
        self._data, self._stacks = data, stacks

    def __call__(self, indices: list[int]) -> Any:
        data = self._data
        if (get_many := getattr(data, "__getitems__", None)) is not None:
            examples = get_many(indices)
            if isinstance(examples, list) and len(examples) != len(indices):
                raise UsageError(f"__getitems__ returned {len(examples)} examples for {len(indices)} indices.")
            return examples
        examples = []
        try:
            first = data[indices[0]]
            stacks = stacks_for(first, len(indices)) if self._stacks and len(indices) > 1 else None
            examples.append(first if stacks is None else place(first, stacks, 0))
            for index in indices[1:]:
                examples.append(data[index] if stacks is None else place(data[index], stacks, len(examples)))
        except Exception as error:
            error.add_note(f"This was raised by index {indices[len(examples)]} of the {type(data).__name__}.")
            raise
        return examples

    def packed(self, indices: list[int], key: int) -> list[Any]:
        here.seed(key)
        return pack_each(self(indices))


class _Places:
    """Places on the line of all indices. Shuffling maps each to an index."""

    def __init__(self, shard: int, base: int, positions: Ints) -> None:
        self._shard, self._base, self.positions = shard, base, positions
        self._indices: Ints | None = None

    @property
    def offsets(self) -> Ints:
        return np.arange(len(self) + 1)

    @property
    def shards(self) -> Array:
        return np.full(len(self), self._shard)

    def __len__(self) -> int:
        return len(self.positions)

    def take(self, rows: Ints, /) -> "_Places":
        return _Places(self._shard, self._base, self.positions[rows])

    def indices(self, count: int, key: int | None) -> Ints:
        if self._indices is None:
            places = self._base + self.positions
            if key is not None and len(places):
                low = int(places[0])
                places = _native.permute_indices(low, int(places[-1]) + 1, count, key)[places - low]
            self._indices = places
        return self._indices


class IndexedSource(PythonSource):
    def __init__(self, data: Any) -> None:
        self._data, self._count = data, len(data)

    def bound(self, use: Binding) -> Self:
        source = copy.copy(self)
        source._bind(use)
        return source

    def _bind(self, use: Binding) -> None:
        self.use, options, count = use, use.options, self._count
        self._in_runs = options.partition == "files" or options.file_keep_rate < 1
        self._permutes = options.shuffle.files and options.partition != "files"
        parts = min(count, Rules.INDEX_SHARDS) if self._in_runs else -(-count // Rules.LONGEST_INDEX_SHARD)
        self._bounds = [count * index // max(parts, 1) for index in range(parts + 1)]
        names = [f"indices {low} to {high - 1}" for low, high in pairwise(self._bounds)]
        lengths = np.array([high - low for low, high in pairwise(self._bounds)], np.int64)
        self._table = ShardTable(names, lengths, counts=lengths)
        self._items = Items(self._data, use.assembly.stacks and not (use.mixed or use.filtered))
        # A filter has to see the examples, so they are loaded before it, and only then.
        use.assembly.fetchers.append(self._items if not use.filtered else unpack_each if use.processes else list)
        if use.processes is not None:
            use.processes.share(self._items)

    def size(self) -> tuple[int, int]:
        return Rules.MOST_LANES, self._count

    def shards(self) -> ShardTable:
        return self._table

    def profile(self) -> Profile:
        return Profile(record_weight=1 if self._in_runs else Rules.INDEX_WEIGHT)

    def extents(self, shards: Sequence[int]) -> list[list[Extent]]:
        return [[Extent(0, length, True, length)] for length in self._table.weights[list(shards)].tolist()]

    def read(self, spans: Sequence[Span], mark: Json, grain: int) -> Iterator[Chunk]:
        total = left = sum(span.stop - span.start for span in spans)
        for span in spans:
            for start in range(span.start, span.stop, _CHUNK_ROWS):
                positions = np.arange(start, min(start + _CHUNK_ROWS, span.stop))
                left -= len(positions)
                yield Chunk(_Places(span.shard, self._bounds[span.shard], positions), left=left / total)

    def indices(self, chunks: list[_Places], refs: Ints, key: int) -> Ints:
        order = key if self._permutes else None
        indices = np.empty_like(refs)
        samples.gather_rows([chunk.indices(self._count, order) for chunk in chunks], refs, indices)
        return indices

    def decode(self, chunks: list[_Places], refs: Ints, key: int) -> Decoded:
        indices = self.indices(chunks, refs, key)
        if not self.use.filtered:
            return self._decoded(indices)
        if self.use.processes is None:
            return self._decoded(boxed(self._items(indices.tolist())))
        seed = derive(key, int(indices[0]))
        return self._decoded(boxed(self.use.processes.call(Items.packed, self._items, indices.tolist(), seed)))

    def row_bytes(self) -> float:
        batch_size = self.use.options.batch_size
        return self._row_bytes_for(
            Rules.FILTERED_EXAMPLES
            if self.use.filtered or self.use.rewritten
            else max(_UNIT_ROWS, _UNIT_BATCHES * batch_size)
        )
