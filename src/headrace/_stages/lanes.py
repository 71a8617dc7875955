"""Joins a rank's lanes into its part of each global batch. Its state is the lanes' cursors and the batch's number.

A global batch is one batch from each lane, end to end, and a rank gets an equal run of its rows. Nothing here rests on
the world size but which run that is. Several steps are joined at a time, with one gather.
"""

from collections import deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from headrace._columns import cut, rows_in, select
from headrace._columns.lists import concat_alike
from headrace._records.finisher import PADDING
from headrace._stages.batches import Batches
from headrace._stages.rows import RowStream, Taken
from headrace._stages.undecoded import decoded
from headrace._state.model import Cursors, Lanes, LaneState
from headrace._tally import Tally
from headrace._types import Array, Columns, Ints
from headrace._workers.threads import Pool, Task


@dataclass(frozen=True)
class LaneLayout:
    size: int  # each lane's rows in a global batch
    first: int  # this rank's rows in it
    stop: int

    def lanes(self) -> range:
        return range(self.first // self.size, -(-self.stop // self.size))

    def part(self, lane: int) -> tuple[int, int]:
        """This rank's rows in a lane's batch."""
        low, high = (min(max(row - lane * self.size, 0), self.size) for row in (self.first, self.stop))
        return low, high

    def rows_of(self, lane: int, rows: int) -> int:
        """How many of a lane's next `rows` are this rank's."""
        (low, high), (batches, rest) = self.part(lane), divmod(rows, self.size)
        return batches * (high - low) + min(max(rest - low, 0), high - low)


class LaneJoin:
    def __init__(
        self,
        open_rows: Callable[[int, Cursors, Tally], RowStream],
        states: Lanes,
        layout: LaneLayout,
        rank: int,
        uneven: str,
        filler: Callable[[], Columns],
        endless: bool,
    ) -> None:
        """Under "allow", lanes that have run dry give no rows, and under "pad" filler: if `endless`, for ever."""
        self._open_rows, self._states, self._layout, self._rank = open_rows, states, layout, rank
        self._uneven, self._filler, self._endless = uneven, filler, endless
        self._tally = Tally()
        self._rows: dict[int, RowStream] = {}
        self._spare: dict[int, int] = {}  # rows that were taken beyond the last full step
        self.dry: set[int] = set()

    def groups(self, steps: int, pool: Pool, ahead: int, draining: Callable[[], bool]) -> Iterator[Batches]:
        tasks: deque[Task[Batches]] = deque()
        planned, failure = self._plan(steps, draining), None
        while True:
            try:
                tasks.append(pool.submit(next(planned)))
            except Exception as error:  # the steps before it are still delivered
                failure = error
                break
            while len(tasks) > ahead or (tasks and tasks[0].wait(0)):
                yield tasks.popleft().result()
        while tasks:
            yield tasks.popleft().result()
        if not isinstance(failure, StopIteration):
            raise failure

    def rest(self) -> Tally:
        for lane, rows in self._rows.items():
            self._tally.count("dropped", self._layout.rows_of(lane, self._spare.get(lane, 0) + rows.drain()))
        return self._tally.take()

    def _plan(self, steps: int, draining: Callable[[], bool]) -> Iterator[Callable[[], Batches]]:
        layout, size = self._layout, self._layout.size
        # What a lane passes over is counted by the rank that has its first row.
        tallies = {lane: self._tally if layout.first <= lane * size < layout.stop else Tally() for lane in self._states}
        self._rows = {lane: self._open_rows(lane, each.cursors, tallies[lane]) for lane, each in self._states.items()}
        for lane, state in self._states.items():
            self._rows[lane].skip(size, state.number, state.replay)
        self._tally.take()
        number, more = max(state.number + state.replay for state in self._states.values()), True
        while more and not draining():
            before = {lane: rows.cursors() for lane, rows in self._rows.items()}
            taken = {lane: rows.take(steps * size, number) for lane, rows in self._rows.items()}
            count, filler = self._steps_in({lane: each.rows for lane, each in taken.items()}), False
            more = count == steps
            if self._endless and not count:
                count = more = filler = bool(self._filler())
            if not more:
                self._spare = {lane: max(each.rows - count * size, 0) for lane, each in taken.items()}
                self.dry = {lane for lane, rows in self._spare.items() if rows < size}
            more |= self._endless and count > 0
            places = {lane: each._replace(columns={}) for lane, each in taken.items()}
            after = partial(_state_after, before, places, size, number)
            group = Batches([], [], after, tally=self._tally.take(), rank=self._rank, number=number, filler=filler)
            pads = self._uneven == "pad" and any(each.rows < count * size for each in taken.values())
            yield partial(self._join, group, taken, int(count), self._filler() if pads else {})
            number += count

    def _steps_in(self, rows: Mapping[int, int]) -> int:
        size = self._layout.size
        if self._uneven == "pad":
            return -(-max(rows.values()) // size)
        if self._uneven == "allow":
            return max(-(-max(count - self._layout.part(lane)[0], 0) // size) for lane, count in rows.items())
        return min(rows.values()) // size

    def _join(self, group: Batches, taken: Mapping[int, Taken], steps: int, filler: Columns) -> Batches:
        layout, size = self._layout, self._layout.size
        own = [taken[lane] for lane in layout.lanes()]
        lane, row = np.divmod(np.arange(layout.first, layout.stop) - layout.lanes().start * size, size)
        counts = np.array([each.rows for each in own])
        places = np.arange(steps)[:, None] * size + row
        real = places < counts[lane]
        group.sizes = real.sum(axis=1).tolist()
        columns: Columns = {}
        if real.any():
            joined = concat_alike([each.columns for each in own if each.rows])
            columns = decoded(select(joined, (places + (np.cumsum(counts) - counts)[lane])[real]), group.tally)
        if self._uneven == "pad":
            group.tally.count("padded", int(real.size - real.sum()))
            columns = _padded(columns, real.reshape(-1), np.tile(row, steps), filler)
        if steps and (self._uneven == "pad" or real.all()):
            group.items = cut(columns, 0, len(row), steps)
        else:
            bounds = pairwise(np.cumsum([0, *group.sizes]).tolist())
            group.items = [select(columns, slice(low, high)) for low, high in bounds]
        return group


def _padded(columns: Columns, real: Array, rows: Ints, filler: Columns) -> Columns:
    if not real.all():
        places = np.where(real, np.cumsum(real) - 1, real.sum() + rows % rows_in(filler))
        columns = select(concat_alike([columns, filler] if columns else [filler]), places)
    return columns | {PADDING: ~real}


def _state_after(
    before: Mapping[int, Cursors], taken: Mapping[int, Taken], size: int, number: int, count: int
) -> Lanes:
    return {
        lane: LaneState(each.cursors_after(count * size) if count else before[lane], number + count)
        for lane, each in taken.items()
    }
