"""Cuts one rank's share of a lap into pieces. Only the files that it is about to read are opened."""

from bisect import bisect_right
from collections.abc import Callable, Iterator
from functools import partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from headrace import _native
from headrace._order.counts import Counts
from headrace._order.keys import Use, derive, permutation
from headrace._order.options import Layout, OrderOptions
from headrace._order.pieces import EVERY, Piece
from headrace._order.route import Lot
from headrace._order.shares import Division, narrow
from headrace._records.source import Extent, Source, Span
from headrace._workers.threads import Pool

# Files are opened, and their ranges permuted, in groups. A few hundred random files mix as well as all of them.
_SCATTERED_GROUP, _ORDERED_GROUP = 256, 16


class _Stretch(NamedTuple):
    """This rank's part of one extent."""

    shard: int
    start: int
    stop: int
    extent: Extent


class _Segment(NamedTuple):
    """Some pieces, which divide its weight equally. They are made on demand, since there can be billions."""

    weight: int
    pieces: int
    piece: Callable[[int], Piece]


def _cut_at(start: int, stop: int, parts: int, index: int) -> int:
    return start + (stop - start) * index // parts


class Plan:
    def __init__(self, lap: "Lap", rank: int, world: int) -> None:
        self._lap, self._layout, self._rank, self._world = lap, lap.layout, rank, world
        self._division = lap.division(world)
        self._share = self._division.share(rank)
        self._group_size = _SCATTERED_GROUP if self._layout.scatter else _ORDERED_GROUP
        line = np.concatenate([[0], np.cumsum(self._share.stops - self._share.starts)])
        self.weight = int(line[-1])
        self._group_starts: list[int] = line[: -1 : self._group_size].tolist()
        self._latest: tuple[int, list[_Segment], list[int]] | None = None
        # Readers guess where a range's first record is only if files are cut.
        cuts = not self._layout.whole or (world > 1 and lap.options.partition != "files")
        keep = (lap.options.keep_rate, derive(lap.key, Use.KEEP_RECORD))
        self._blank = Piece(Lot(rank, world, 0, 0), (), self._layout.grain * cuts, EVERY, 0, None, *keep)

    def pieces(self, lot: Lot) -> Iterator[Piece]:
        at = lot.start
        while at < lot.stop:
            segment, base = self._segment_at(at)
            index = ((at - base + 1) * segment.pieces - 1) // segment.weight
            start, stop = (_cut_at(base, base + segment.weight, segment.pieces, each) for each in (index, index + 1))
            piece, end = segment.piece(index), min(stop, lot.stop)
            if (at, end) != (start, stop):
                piece = piece._replace(share=narrow(piece.share, at, end, start, stop))
            if lot.stop != self.weight and piece.spans[0].ordered_until:
                piece = piece._replace(spans=(piece.spans[0]._replace(ordered_until=0),))
            yield piece._replace(lot=Lot(self._rank, self._world, at, end, lot.cursor))
            at = end

    def _segment_at(self, at: int) -> tuple[_Segment, int]:
        group = bisect_right(self._group_starts, at) - 1
        if self._latest is None or self._latest[0] != group:
            segments = self._segments(group)
            bases = accumulate((segment.weight for segment in segments[:-1]), initial=self._group_starts[group])
            self._latest = (group, segments, list(bases))
        _, segments, starts = self._latest
        index = bisect_right(starts, at) - 1
        return segments[index], starts[index]

    def _segments(self, group: int) -> list[_Segment]:
        part = slice(group * self._group_size, (group + 1) * self._group_size)
        shards, starts, stops = (each[part].tolist() for each in self._share[:3])
        following = self._share.shards[part.stop : part.stop + self._group_size].tolist()
        opened = self._lap.source.extents(shards)
        if following and self._lap.source.remote:  # or reading would stall at each group; any error comes again then
            Pool(1).submit(partial(self._lap.source.extents, following))
        stretches = [
            _Stretch(shard, max(start, extent.start), min(stop, extent.stop), extent)
            for shard, start, stop, extents in zip(shards, starts, stops, opened, strict=True)
            for extent in extents
            if extent.start < stop and start < extent.stop
        ]
        if not self._layout.scatter:
            return [self._in_order(stretch) for stretch in stretches]
        key = derive(self._lap.key, Use.RANGE_ORDER, self._rank, group)
        streams = [stretch for stretch in stretches if not stretch.extent.cuttable]
        streams = [streams[index] for index in permutation(len(streams), key).tolist()]
        ranges = _Ranges([stretch for stretch in stretches if stretch.extent.cuttable], self._layout, key, self._blank)
        segments = [ranges.segment(0, len(streams) + 1)]
        for index, stream in enumerate(streams, 1):
            segments += [self._in_order(stream), ranges.segment(index, len(streams) + 1)]
        return [segment for segment in segments if segment.pieces]

    def _in_order(self, stretch: _Stretch) -> _Segment:
        shard, start, stop, extent = stretch
        if not extent.cuttable:
            return _Segment(stop - start, 1, partial(self._stream, stretch))
        count = 1 if self._layout.whole else -(-(stop - start) // self._layout.grain)
        ordered_until = stop if self._layout.slots == 1 else 0

        def piece(index: int) -> Piece:
            bounds = _cut_at(start, stop, count, index), _cut_at(start, stop, count, index + 1)
            return self._blank._replace(spans=(Span(shard, *bounds, ordered_until),))

        return _Segment(stop - start, count, piece)

    def _stream(self, stretch: _Stretch, index: int) -> Piece:
        shard, start, stop, extent = stretch
        rows, warning = self._division.rows_in(self._share, shard, extent), None
        shared = rows is not None or (start, stop) != extent[:2]
        if shared and (extent.stop - extent.start) * self._world > 2 * self._lap.source.shards().weights.sum():
            warning = (
                f"{self._lap.source.shards().names[shard]} cannot be cut, so each rank that shares it reads "
                "more than twice its own part. Write more shards or row groups than there are ranks."
            )
        ordered_until = extent.stop if self._layout.slots == 1 else 0
        return self._blank._replace(
            spans=(Span(shard, extent.start, extent.stop, ordered_until, derive(self._lap.key, Use.STREAM, shard)),),
            share=narrow(EVERY, start, stop, extent.start, extent.stop),
            salt=self._division.salt(shard),
            rows=rows,
            warning=warning,
        )


class _Ranges:
    """The ranges of some stretches, in random order, a bundle to a piece."""

    def __init__(self, stretches: list[_Stretch], layout: Layout, key: int, blank: Piece) -> None:
        self._stretches, self._key, self._blank = stretches, key, blank
        self._firsts = list(accumulate((-(-(each.stop - each.start) // layout.grain) for each in stretches), initial=0))
        self._weight = sum(each.stop - each.start for each in stretches)
        self._pieces = -(-self._firsts[-1] // layout.bundle)

    def segment(self, index: int, parts: int) -> _Segment:
        first, stop = (_cut_at(0, self._pieces, parts, each) for each in (index, index + 1))
        low, high = (_cut_at(0, self._weight, max(self._pieces, 1), each) for each in (first, stop))
        return _Segment(high - low, stop - first, lambda offset: self._piece(first + offset))

    def _piece(self, index: int) -> Piece:
        total, spans = self._firsts[-1], []
        first, stop = (_cut_at(0, total, self._pieces, each) for each in (index, index + 1))
        for number in _native.permute_indices(first, stop, total, self._key).tolist():
            which = bisect_right(self._firsts, number) - 1
            shard, start, end, _ = self._stretches[which]
            count, at = self._firsts[which + 1] - self._firsts[which], number - self._firsts[which]
            spans.append(Span(shard, start + (end - start) * at // count, start + (end - start) * (at + 1) // count))
        return self._blank._replace(spans=tuple(spans))


class Lap:
    """One pass over a source, and the plans of any rank of any world size for it."""

    def __init__(self, source: Source, counts: Counts, options: OrderOptions, layout: Layout, key: int) -> None:
        self.source, self.options, self.layout, self.key = source, options, layout, key
        self._counts = counts
        self._divisions: dict[int, Division] = {}
        self._plans: dict[tuple[int, int], Plan] = {}

    def division(self, world: int) -> Division:
        if world not in self._divisions:
            self._divisions[world] = Division(self.source.shards(), self._counts, self.options, self.key, world)
        return self._divisions[world]

    def plan(self, rank: int, world: int) -> Plan:
        if (rank, world) not in self._plans:
            self._plans[rank, world] = Plan(self, rank, world)
        return self._plans[rank, world]


class Feed:
    """The pieces of some lots, in order."""

    def __init__(self, lap: Lap, lots: tuple[Lot, ...]) -> None:
        self._lots = lots
        self._pieces = (piece for lot in lots for piece in lap.plan(lot.rank, lot.world).pieces(lot))

    def claim(self) -> Piece | None:
        """May be called well before the piece is used."""
        return next(self._pieces, None)

    def state(self, after: Piece | None) -> tuple[Lot, ...]:
        """What follows a claimed piece, or all that there was to begin with."""
        if after is None:
            return self._lots
        rank, world, start, stop, _ = after.lot
        index, lot = next(
            (index, lot)
            for index, lot in enumerate(self._lots)
            if (lot.rank, lot.world) == (rank, world) and lot.start <= start < lot.stop
        )
        rest = self._lots[index + 1 :]
        return (Lot(rank, world, stop, lot.stop), *rest) if stop < lot.stop else rest
