"""Cuts one lane's rows into batches. Its state is the number of the next batch, and any that are unfinished."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Protocol

from headrace._columns import cut
from headrace._stages.batches import Batches, discard
from headrace._stages.rows import RowStream, Taken
from headrace._state.model import Lanes, LaneState, Unfinished
from headrace._tally import Tally

OpenRows = Callable[[Unfinished, Tally], RowStream]


class Cutter(Protocol):
    """A rule for where batches end."""

    @property
    def size(self) -> int:
        """The rows that it takes at a time."""

    def cut(self, rows: RowStream, lane: int, start: Unfinished, tally: Tally) -> Batches | None:
        """The next batches, or None if the rows have run dry. `start` says where the rows stand."""

    def skip(self, rows: RowStream, number: int, batches: int) -> int:
        """Passes over as many of the batches as it can without making them, and says how many."""


@dataclass(frozen=True)
class FixedSize:
    size: int
    most: int  # batches in a group

    def cut(self, rows: RowStream, lane: int, start: Unfinished, tally: Tally) -> Batches | None:
        count = max(min(rows.in_hand() // start.size, self.most), 1)
        taken = rows.take(count * start.size, start.number)
        if not taken.rows:
            return None
        size, states = min(start.size, taken.rows), _FixedStates(lane, start, taken._replace(columns={}))
        items = cut(taken.columns, 0, size, count)
        return Batches(items, [size] * count, states.after, states.remake, short=size < start.size)

    def skip(self, rows: RowStream, number: int, batches: int) -> int:
        rows.skip(self.size, number, batches)
        return batches


@dataclass(slots=True)
class _FixedStates:
    lane: int
    start: Unfinished
    taken: Taken

    def remake(self, index: int) -> Unfinished:
        start = self.start
        cursors = self.taken.cursors_after(index * start.size) if index else start.cursors
        return start._replace(cursors=cursors, number=start.number + index)

    def after(self, count: int) -> Lanes:
        following = self.remake(count)
        return {self.lane: LaneState(following.cursors, following.number)}


class Batcher:
    def __init__(
        self, open_rows: OpenRows, cutter: Cutter, lane: int, world: int, state: LaneState, draining: Callable[[], bool]
    ) -> None:
        """Once it is `draining`, it makes no more batches."""
        self._open_rows, self._cutter, self._lane, self._world, self._state = open_rows, cutter, lane, world, state
        self._tally, self._number, self._draining = Tally(), state.number, draining

    def __iter__(self) -> Iterator[Batches]:
        start = Unfinished(self._state.cursors, self._lane, self._world, self._state.number, self._cutter.size)
        self._rows = self._open_rows(start, self._tally)
        replay = self._state.replay
        if replay and not self._state.unfinished:
            skipped = self._cutter.skip(self._rows, self._number, replay)
            self._number, replay = self._number + skipped, replay - skipped
            self._tally.take()
        filler = yield from discard(self._groups(), replay)
        self._number += filler

    def _groups(self) -> Iterator[Batches]:
        owed = self._state.unfinished
        for index, each in enumerate(owed):
            yield self._remade(each, self._state._replace(unfinished=owed[index + 1 :], replay=0))
        while True:
            while not self._draining():
                if (group := self._cutter.cut(self._rows, self._lane, self._here(), self._tally)) is None:
                    break
                group.tally, group.rank, group.number = self._tally.take(), self._lane, self._number
                self._number += len(group.items)
                yield group
            yield self.empty(self._tally.take())
            if not self._rows.refill():
                return

    def rest(self) -> Tally:
        self._tally.count("dropped", self._rows.drain())
        return self._tally.take()

    @property
    def dry(self) -> set[int]:
        return {self._lane}

    def _here(self) -> Unfinished:
        return Unfinished(self._rows.cursors(), self._lane, self._world, self._number, self._cutter.size)

    def empty(self, tally: Tally) -> Batches:
        """A group with no items, at the lane's present place."""
        state = {self._lane: LaneState(self._rows.cursors(), self._number)}
        return Batches([], [], lambda _: state, tally=tally)

    def no_rows(self) -> Batches:
        """A batch with no rows in it, for a lane that has run dry to fill with padding."""
        start, self._number = self._here(), self._number + 1
        return _no_rows(self._lane, start)

    def _remade(self, owed: Unfinished, following: LaneState) -> Batches:
        rows = self._open_rows(owed, Tally())
        group = self._cutter.cut(rows, self._lane, owed, Tally()) or _no_rows(self._lane, owed)
        group.rank, group.number = owed.rank, owed.number
        group.split(owed.batches[0])
        group = group.split(owed.batches[1] - owed.batches[0])
        group.done, group.short = owed.done, False
        # Filler ends a lane's real steps, but one that came with a change of world size may have more behind it.
        group.filler &= not (following.unfinished or any(cursor.starts for cursor in following.cursors))
        group.state_after = partial(_state_after_remade, self._lane, owed, following)
        return group


def _no_rows(lane: int, start: Unfinished) -> Batches:
    states = _FixedStates(lane, start, Taken({}, 0, lambda _: start.cursors))
    return Batches([{}], [0], states.after, states.remake, rank=start.rank, number=start.number, filler=True)


def _state_after_remade(lane: int, owed: Unfinished, following: LaneState, count: int) -> Lanes:
    first, stop = owed.batches
    rest = (owed._replace(batches=(count, stop), done=owed.done if count == first else 0),) if count < stop else ()
    return {lane: following._replace(unfinished=(*rest, *following.unfinished))}
