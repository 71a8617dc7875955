"""Divides a pass among ranks: the shards are permuted, laid end to end, and the line is cut into equal parts."""

from typing import NamedTuple, Protocol

import numpy as np

from headrace._order.keys import FULL, Use, derive, derive_each, permutation, uniform
from headrace._order.options import OrderOptions
from headrace._order.reads import in_share
from headrace._order.rules import Rules
from headrace._records.source import CountedExtent, Extent, ShardTable
from headrace._types import Ints


class Counts(Protocol):
    """Where a source's records lie. Asking may take a pass over the data."""

    def per_shard(self) -> Ints: ...

    def extents(self, shard: int) -> list[CountedExtent]: ...

    def positions(self, shard: int, extent: CountedExtent) -> Ints:
        """Of the records in an extent that can be cut."""


class ShardRanges(NamedTuple):
    """One rank's part of a pass: `[starts[i], stops[i])` of each of `shards`, in order."""

    shards: Ints
    starts: Ints
    stops: Ints
    rows: dict[int, tuple[int, int]]  # by shard, where the part is a range of record numbers instead


class Division:
    def __init__(
        self, table: ShardTable, counts: Counts, options: OrderOptions, whole: bool, key: int, world: int
    ) -> None:
        """With `whole`, shares of bytes end where shards do, if that leaves them nearly equal."""
        self.table, self._counts, self._partition = table, counts, options.partition
        self._key, self.world = key, world
        count = len(table.weights)
        order = permutation(count, derive(key, Use.FILE_ORDER)) if options.shuffle.files else np.arange(count)
        if options.file_keep_rate < 1:
            order = order[uniform(derive_each(derive(key, Use.KEEP_FILE), order)) < options.file_keep_rate]
        self.left_out = count - len(order)
        self._order = order[table.weights[order] > 0]
        self._by_records = self._partition == "records" and world > 1
        lengths = (counts.per_shard() if self._by_records else table.weights)[self._order]
        self._line = np.concatenate([[0], np.cumsum(lengths)])
        self._seams = self._nearest_seams() if whole and not self._by_records and len(lengths) >= world else None

    def _nearest_seams(self) -> list[int] | None:
        line, mean = self._line, self._line[-1] / self.world
        seams = line[np.searchsorted((line[1:] + line[:-1]) / 2, np.arange(self.world + 1) * mean)]
        shares = np.diff(seams)
        return seams.tolist() if shares.min() > 0 and shares.max() <= Rules.WHOLE_SHARDS_EXCESS * mean else None

    def _bounds(self, rank: int) -> tuple[int, int]:
        if self._seams is not None:
            return self._seams[rank], self._seams[rank + 1]
        total = int(self._line[-1])
        # Rounding up puts the longer shares first, so that rank 0 is the last to run out.
        return -(-total * rank // self.world), -(-total * (rank + 1) // self.world)

    def ranges(self, rank: int) -> ShardRanges:
        weights = self.table.weights
        if self._partition == "files":
            each, extra = divmod(len(weights), self.world)
            first = rank * each + min(rank, extra)
            shards = self._order[(self._order >= first) & (self._order < first + each + (rank < extra))]
            return ShardRanges(shards, np.zeros_like(shards), weights[shards], {})
        low, high = self._bounds(rank)
        places = self._places(low, high, last=rank == self.world - 1)
        shards, bases, ends = self._order[places], self._line[places], self._line[places + 1]
        starts, stops = np.maximum(low - bases, 0), np.minimum(high, ends) - bases
        if not self._by_records:
            return ShardRanges(shards, starts, stops, {})
        ranges = ShardRanges(shards, np.zeros_like(shards), weights[shards], {})
        for index in np.flatnonzero((starts > 0) | (stops < ends - bases)).tolist():
            self._place_rows(ranges, index, int(starts[index]), int(stops[index]))
        return ranges

    def _places(self, low: int, high: int, *, last: bool) -> Ints:
        """The files on `[low, high)` of the line. One without records is read too, so that its damage is reported."""
        line = self._line
        stop = len(self._order) if last else int(np.searchsorted(line, high))
        places = np.arange(max(int(np.searchsorted(line, low)) - 1, 0), stop)
        bases, ends = line[places], line[places + 1]
        return places[np.where(bases == ends, bases >= low, np.minimum(ends, high) > np.maximum(bases, low))]

    def _place_rows(self, ranges: ShardRanges, index: int, low: int, high: int) -> None:
        shard = int(ranges.shards[index])
        extents = self._counts.extents(shard)
        if all(extent.cuttable for extent in extents):
            ranges.starts[index] = self._position_of(shard, low) if low else 0
            ranges.stops[index] = self._position_of(shard, high)
            return
        ends = np.cumsum([extent.records for extent in extents])
        first = int(np.searchsorted(ends, low, "right"))
        ranges.starts[index], ranges.stops[index] = extents[first].start, extents[int(np.searchsorted(ends, high))].stop
        ranges.rows[shard] = (low, high)

    def rows_in(self, ranges: ShardRanges, shard: int, extent: Extent) -> tuple[int, int] | None:
        """The rank's range of record numbers in an extent that cannot be cut, if it has one."""
        if shard not in ranges.rows:
            return None
        before, (low, high) = self._records_in(shard, 0, extent.start), ranges.rows[shard]
        return max(low - before, 0), high - before

    def _position_of(self, shard: int, ordinal: int) -> int:
        """Where a record starts, in a shard that can be cut."""
        for extent in self._counts.extents(shard):
            if ordinal < extent.records:
                return int(self._counts.positions(shard, extent)[ordinal])
            ordinal -= extent.records
        return int(self.table.weights[shard])

    def salt(self, shard: int) -> int:
        return derive(self._key, Use.SHARE, shard)

    def records(self, rank: int) -> int:
        """How many records a rank gets, before any are sampled out or filtered."""
        if self._by_records:
            low, high = self._bounds(rank)
            return high - low
        shards, starts, stops, _ = self.ranges(rank)
        whole = (starts == 0) & (stops == self.table.weights[shards])
        parts = zip(shards[~whole].tolist(), starts[~whole].tolist(), stops[~whole].tolist(), strict=True)
        return int(self._counts.per_shard()[shards[whole]].sum()) + sum(self._records_in(*part) for part in parts)

    def _records_in(self, shard: int, start: int, stop: int) -> int:
        count = 0
        for extent in self._counts.extents(shard):
            low, high = max(start, extent.start), min(stop, extent.stop)
            if (low, high) == (extent.start, extent.stop):
                count += extent.records
            elif low < high and extent.cuttable:
                count += int(np.diff(np.searchsorted(self._counts.positions(shard, extent), [low, high]))[0])
            elif low < high:
                share = narrow((0, FULL), low, high, extent.start, extent.stop)
                for first in range(0, extent.records, 1 << 20):
                    ordinals = np.arange(first, min(first + (1 << 20), extent.records))
                    count += int(in_share(ordinals, share, self.salt(shard)).sum())
        return count


def narrow(share: tuple[int, int], low: int, high: int, start: int, stop: int) -> tuple[int, int]:
    """The part of `share` that corresponds to `[low, high)` of `[start, stop)`."""
    base, width = share[0], share[1] - share[0]
    return base + width * (low - start) // (stop - start), base + width * (high - start) // (stop - start)
