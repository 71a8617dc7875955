"""Cuts one rank's share of a pass into reads. It asks only about the shards that are about to be read."""

from bisect import bisect_right
from collections.abc import Callable, Iterator
from functools import partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from headrace import _native
from headrace._order.cursor import Offset, Slice
from headrace._order.division import Division, narrow
from headrace._order.keys import Use, derive, permutation
from headrace._order.options import Layout, OrderOptions
from headrace._order.reads import EVERY, Read
from headrace._order.rules import Rules
from headrace._records.source import Extent, Span

# Gives the extents of some shards. It is also told which will be asked about next.
FindExtents = Callable[[list[int], list[int]], list[list[Extent]]]


class _Series(NamedTuple):
    """Some reads, which divide its weight equally. They are made on demand, since there can be billions."""

    weight: int
    reads: int
    read: Callable[[int], Read]


def _cut_at(start: int, stop: int, parts: int, index: int) -> int:
    return start + (stop - start) * index // parts


class Share:
    def __init__(self, division: Division, options: OrderOptions, layout: Layout, key: int, rank: int) -> None:
        self._division, self._layout, self._key, self._rank = division, layout, key, rank
        self._ranges = division.ranges(rank)
        self._group_size = Rules.SCATTERED_GROUP if layout.scatter else Rules.ORDERED_GROUP
        line = np.concatenate([[0], np.cumsum(self._ranges.stops - self._ranges.starts)])
        self.weight = int(line[-1])
        self._group_starts: list[int] = line[: -1 : self._group_size].tolist()
        self._latest: tuple[int, list[_Series], list[int]] = (-1, [], [])
        # Readers guess where a span's first record is only if shards are cut.
        cuts = not layout.whole or (division.world > 1 and options.partition != "files")
        self._blank = Read((), layout.grain * cuts, options.keep_rate, derive(key, Use.KEEP_RECORD))

    def reads(self, part: Slice, find: FindExtents) -> Iterator[tuple[Slice, Read]]:
        """The reads of a slice, each with the slice that it alone covers."""
        at = part.start
        while at < part.stop:
            series, base = self._series_at(at, find)
            index = ((at - base + 1) * series.reads - 1) // series.weight
            start, stop = (_cut_at(base, base + series.weight, series.reads, each) for each in (index, index + 1))
            read, end = series.read(index), min(stop, part.stop)
            if (at, end) != (start, stop):
                read = read._replace(share=narrow(read.share, at, end, start, stop))
            if part.stop != self.weight and read.spans[0].ordered_until:
                read = read._replace(spans=(read.spans[0]._replace(ordered_until=0),))
            yield part._replace(start=at, stop=end), read._replace(offset=part.offset or Offset())
            at = end

    def _series_at(self, at: int, find: FindExtents) -> tuple[_Series, int]:
        group, latest = bisect_right(self._group_starts, at) - 1, self._latest
        if latest[0] != group:
            series = self._series_of(group, find)
            bases = accumulate((each.weight for each in series[:-1]), initial=self._group_starts[group])
            latest = self._latest = (group, series, list(bases))
        index = bisect_right(latest[2], at) - 1
        return latest[1][index], latest[2][index]

    def _series_of(self, group: int, find: FindExtents) -> list[_Series]:
        part = slice(group * self._group_size, (group + 1) * self._group_size)
        shards, starts, stops = (each[part].tolist() for each in self._ranges[:3])
        found = find(shards, self._ranges.shards[part.stop : part.stop + self._group_size].tolist())
        spans = [
            (Span(shard, max(start, extent.start), min(stop, extent.stop)), extent)
            for shard, start, stop, extents in zip(shards, starts, stops, found, strict=True)
            for extent in extents
            if extent.start < stop and start < extent.stop
        ]
        if not self._layout.scatter:
            return [self._in_order(*each) for each in spans]
        key = derive(self._key, Use.RANGE_ORDER, self._rank, group)
        streams = [(span, extent) for span, extent in spans if not extent.cuttable]
        scattered = _Scattered([span for span, extent in spans if extent.cuttable], self._layout, key, self._blank)
        series = [scattered.series(0, len(streams) + 1)]
        for place, index in enumerate(permutation(len(streams), key).tolist(), 1):
            series += [self._in_order(*streams[index]), scattered.series(place, len(streams) + 1)]
        return [each for each in series if each.reads]

    def _in_order(self, span: Span, extent: Extent) -> _Series:
        shard, start, stop = span[:3]
        if not extent.cuttable:
            return _Series(stop - start, 1, partial(self._whole, span, extent))
        count = 1 if self._layout.whole else -(-(stop - start) // self._layout.grain)
        ordered_until = stop if self._layout.slots == 1 else 0

        def read(index: int) -> Read:
            bounds = _cut_at(start, stop, count, index), _cut_at(start, stop, count, index + 1)
            return self._blank._replace(spans=(Span(shard, *bounds, ordered_until),))

        return _Series(stop - start, count, read)

    def _whole(self, span: Span, extent: Extent, index: int) -> Read:
        """Reads all of an extent that cannot be cut, and keeps the records that stand for `span`."""
        (shard, start, stop), division = span[:3], self._division
        rows, warning = division.rows_in(self._ranges, shard, extent), None
        shared = rows is not None or (start, stop) != extent[:2]
        if shared and (extent.stop - extent.start) * division.world > 2 * division.table.weights.sum():
            warning = (
                f"{division.table.names[shard]} cannot be cut, so each rank that shares it reads more than twice its "
                "own part. Write more shards or row groups than there are ranks."
            )
        ordered_until = extent.stop if self._layout.slots == 1 else 0
        return self._blank._replace(
            spans=(Span(shard, extent.start, extent.stop, ordered_until, derive(self._key, Use.STREAM, shard)),),
            share=narrow(EVERY, start, stop, extent.start, extent.stop),
            salt=division.salt(shard),
            rows=rows or EVERY,
            warning=warning,
        )


class _Scattered:
    """Long spans cut into short ones, which come in random order, a bundle to a read."""

    def __init__(self, spans: list[Span], layout: Layout, key: int, blank: Read) -> None:
        self._spans, self._key, self._blank = spans, key, blank
        self._firsts = list(accumulate((-(-(each.stop - each.start) // layout.grain) for each in spans), initial=0))
        self._weight = sum(each.stop - each.start for each in spans)
        self._reads = -(-self._firsts[-1] // layout.bundle)

    def series(self, index: int, parts: int) -> _Series:
        first, stop = (_cut_at(0, self._reads, parts, each) for each in (index, index + 1))
        low, high = (_cut_at(0, self._weight, max(self._reads, 1), each) for each in (first, stop))
        return _Series(high - low, stop - first, lambda offset: self._read(first + offset))

    def _read(self, index: int) -> Read:
        total, spans = self._firsts[-1], []
        first, stop = (_cut_at(0, total, self._reads, each) for each in (index, index + 1))
        for number in _native.permute_indices(first, stop, total, self._key).tolist():
            which = bisect_right(self._firsts, number) - 1
            shard, start, end = self._spans[which][:3]
            count, at = self._firsts[which + 1] - self._firsts[which], number - self._firsts[which]
            spans.append(Span(shard, start + (end - start) * at // count, start + (end - start) * (at + 1) // count))
        return self._blank._replace(spans=tuple(spans))
