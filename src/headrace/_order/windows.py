"""Follows a route, window by window. Shuffling permutes references: no record is moved."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from headrace import _native
from headrace._order.counts import Counts
from headrace._order.interleave import Interleaver, Supply, Taken
from headrace._order.keys import FULL, Use, derive, permutation
from headrace._order.options import Layout, OrderOptions, lay_out
from headrace._order.pieces import Piece
from headrace._order.plan import Feed, Lap
from headrace._order.route import Leg, Lot, Route
from headrace._records.source import RecordSet, Source
from headrace._tally import Tally
from headrace._types import Ints


@dataclass(frozen=True)
class Course:
    """One source in one epoch, as one rank sees it."""

    source: Source
    counts: Counts
    options: OrderOptions
    key: int  # of the seed, the epoch and the source's place in a mix
    rank: int
    world: int

    @cached_property
    def layout(self) -> Layout:
        return lay_out(self.options, self.source.profile())

    def lap(self, number: int) -> Lap:
        return Lap(self.source, self.counts, self.options, self.layout, derive(self.key, number))


def first_leg(lap: Lap, number: int, rank: int, world: int) -> Leg:
    weight = lap.plan(rank, world).weight
    return Leg(number, rank, 0, (Lot(rank, world, 0, weight),) if weight else ())


class Bounds(NamedTuple):
    """A window's place in its route. It holds no records, so keeping it costs nothing."""

    leg: Leg  # that formed it
    stop: int  # where this rank's part of it ends
    after: Route

    def route_at(self, index: int) -> Route:
        """What is left when the window's records before `index` are behind us."""
        if index >= self.stop:
            return self.after
        return Route((self.leg._replace(part=(index, self.stop)), *self.after.legs), self.after.next_lap)


class Window(NamedTuple):
    chunks: list[RecordSet]
    refs: Ints  # in delivery order; this rank's are `refs[start:bounds.stop]`
    start: int
    bounds: Bounds
    lap_key: int
    key: int
    tally: Tally
    finished: list[Piece]
    ends_lap: bool  # a lap that was read from its start ends here


def windows(course: Course, route: Route, open_supply: Callable[[Feed], Supply]) -> Iterator[Window]:
    legs, next_lap = list(route.legs), route.next_lap
    lap: Lap | None = None
    interleaver, reached = None, None
    while legs or next_lap == 0 or course.options.repeat:
        whole_lap, notes = not legs, Tally()
        number = next_lap if whole_lap else legs[0].lap
        if lap is None or lap.key != derive(course.key, number):
            lap = course.lap(number)
        if whole_lap:
            legs.append(first_leg(lap, number, course.rank, course.world))
            next_lap += 1
            _note_share(course, lap, notes)
        leg = legs.pop(0)
        # After a resume, the leg that follows the half-delivered window goes on with the same open readers.
        if interleaver is None or reached is None or not _same_place(reached, leg):
            supply = open_supply(Feed(lap, leg.slots + leg.lots))
            interleaver = Interleaver(supply, course.layout, len(leg.slots), leg.turn, leg.used)
        more = True
        while more:
            taken, failure = Taken(), None
            taken.tally, notes = notes, Tally()
            try:
                more = _fill(interleaver, taken, course.layout) and leg.part is None
            except Exception as error:
                # In file order, the records before the damage can still be delivered.
                if course.layout.permutes or leg.part is not None:
                    raise
                failure = error
            reached = Leg(leg.lap, leg.salt, leg.window + 1, *interleaver.state(), interleaver.turn, interleaver.used)
            after = Route((reached, *legs) if more else tuple(legs), next_lap)
            key = derive(lap.key, Use.WINDOW, leg.salt, leg.window)
            start, stop = leg.part or (0, taken.count)
            if leg.part is not None:
                taken.tally = Tally()  # it was counted when the window was first entered
            refs, bounds = permute(taken.refs(), course.layout, key), Bounds(leg, min(stop, taken.count), after)
            ends_lap = whole_lap and not more
            yield Window(taken.chunks, refs, start, bounds, lap.key, key, taken.tally, taken.finished, ends_lap)
            if failure is not None:
                raise failure
            leg = reached


def _note_share(course: Course, lap: Lap, tally: Tally) -> None:
    tally.count("files_sampled_out", lap.division(course.world).left_out)
    files = len(course.source.shards().weights)
    if course.options.partition == "files" and 0 < files <= course.rank:
        tally.warn([f'Rank {course.rank} has no data: there are only {files} files. Use partition="bytes".'])


def _same_place(first: Leg, second: Leg) -> bool:
    def essence(leg: Leg) -> tuple[object, ...]:
        slots = [(lot[:4], lot.cursor.taken if lot.cursor else 0) for lot in leg.slots]
        return leg.lap, leg.lots, slots, leg.turn, leg.used

    return essence(first) == essence(second)


def _fill(interleaver: Interleaver, taken: Taken, layout: Layout) -> bool:
    more = interleaver.fill(taken, layout.window, layout.max_bytes)
    if more and layout.batch_group:
        return interleaver.fill(taken, taken.count + -taken.count % layout.batch_group, FULL)
    return more


def permute(refs: Ints, layout: Layout, key: int) -> Ints:
    if layout.record_group:
        _native.shuffle(refs, key, layout.record_group)
    if layout.batch_group:
        count = len(refs) // layout.batch_group
        batches = refs[: count * layout.batch_group].reshape(count, layout.batch_group)
        batches[:] = np.take(batches, permutation(count, derive(key, Use.BATCH_ORDER)), axis=0)
    return refs
