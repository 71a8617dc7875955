"""One source's rows, in delivery order. Its state is a cursor."""

from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from headrace._columns import concat, cut
from headrace._order.keys import FULL
from headrace._order.rules import Rules
from headrace._order.windows import Window
from headrace._records.source import only_picks
from headrace._stages.decode import RowFilter, Unit, decode_unit
from headrace._stages.feed import Feed, Pools
from headrace._state.model import Cursors
from headrace._tally import Tally
from headrace._types import Columns
from headrace._workers.threads import Task

DECODED_BYTES_AHEAD = 192 << 20  # for any number of threads; two units are always allowed
_COLUMN_UNITS = 8  # the threads together decode this many times the usual unit, of records that are stored by column
_SMALL_ROW_BYTES = 16 << 10  # these decode so fast that the Python around a usual unit shows


class Taken(NamedTuple):
    columns: Columns
    rows: int
    cursors_after: Callable[[int], Cursors]  # some of the rows; a mix answers only for all


class RowStream(Protocol):
    """What batches are cut from. `number` is that of the batch that the rows are for."""

    def cursors(self) -> Cursors: ...

    def in_hand(self) -> int:
        """How many rows can be taken as one view."""

    def peek(self, most: int) -> Columns | None:
        """Some of the next rows, if it can show them without taking them."""

    def take(self, count: int, number: int) -> Taken:
        """Fewer only if it runs dry."""

    def skip(self, count: int, number: int, batches: int) -> None:
        """Passes over `batches` times `count` rows."""

    def drain(self) -> int:
        """Passes over all the rows that are left, and counts them."""

    def refill(self) -> bool:
        """See `Feed.refill`."""


class Rows:
    """Decodes ahead on the pool. All methods are called from one thread."""

    def __init__(
        self,
        feed: Feed,
        cursor: Any,
        batch_size: int,
        row_filter: RowFilter | None,
        pools: Pools,
        tally: Tally,
        lanes: int = 1,
        join: Callable[[list[Columns]], Columns] = concat,
    ) -> None:
        """`lanes` are those of a global batch, which divide a unit among them."""
        self._feed, self._batch_size, self._filter, self._tally = feed, batch_size, row_filter, tally
        self._pools, self._join = pools, join
        self._unit_bytes = Rules.UNIT_BYTES // min(lanes, Rules.MOST_DIVIDED)
        self._cursors: Callable[[], Cursors] = lambda: (cursor,)
        self._window: Window | None = None
        self._next = self._stop = 0  # in the window
        self._error: Exception | None = None  # of the feed, which waits until the rows before it are taken
        self._unit_rows = self._most_tasks = 1
        self._submitted = 0  # rows
        self._tasks: deque[Task[Unit]] = deque()
        self._unit: Unit | None = None
        self._row = self._counted = 0  # in the unit, and in its window

    def cursors(self) -> Cursors:
        return self._cursors()

    def in_hand(self) -> int:
        unit = self._current()
        return 0 if unit is None else unit.rows - self._row

    def peek(self, most: int) -> Columns | None:
        unit = self._current()
        return None if unit is None else cut(unit.columns, self._row, min(most, unit.rows - self._row), 1)[0]

    def take(self, count: int, number: int = 0) -> Taken:
        parts, places, taken = [], [], 0
        while taken < count and (unit := self._current()) is not None:
            rows = min(count - taken, unit.rows - self._row)
            parts += cut(unit.columns, self._row, rows, 1)
            self._advance(unit, rows)
            taken += rows
            places.append((taken, self._row - taken, self._place))
        # Once the rows have run dry, the cursor is also past any that were removed after the last.
        after = partial(_cursors_among, places, self._cursors if taken < count else None)
        return Taken(self._join(parts) if parts else {}, taken, after)

    def skip(self, count: int, number: int, batches: int) -> None:
        self._pass_over(count * batches)

    def drain(self) -> int:
        return self._pass_over(FULL)

    def refill(self) -> bool:
        return self._feed.refill()

    def _pass_over(self, count: int) -> int:
        """Rows that are all sure to be kept are not decoded."""
        left = count
        while left:
            if self._tasks or (self._unit is not None and self._row < self._unit.rows):
                if (unit := self._current(decode_more=False)) is not None:
                    left -= (rows := min(left, unit.rows - self._row))
                    self._advance(unit, rows)
            elif (window := self._open_window()) is None:
                self._current()  # raises the feed's error, if it has one
                break
            elif self._filter is not None or window.source.skips:
                self._top_up()
            else:
                unit = self._plan_unit(window, min(self._next + left, self._stop))
                self._enter(unit._replace(rows=unit.stop - unit.start))
        self._submitted = 0
        return count - left

    def _advance(self, unit: Unit, rows: int) -> None:
        self._row += rows
        self._cursors = partial(_cursors_after, self._place, self._row)
        if unit.removed:
            self._count_removed(unit, unit.place_after(self._row))

    def _count_removed(self, unit: Unit, place: int) -> None:
        """Rows are counted as the cursor passes them, so that a restart from it counts none twice."""
        for name, places in unit.removed:
            self._tally.count(name, int(np.diff(np.searchsorted(places, [self._counted, place]))[0]))
        self._counted = place

    def _current(self, *, decode_more: bool = True) -> Unit | None:
        while self._unit is None or self._row == self._unit.rows:
            if decode_more:
                self._top_up()
            if not self._tasks:
                if decode_more and self._error is not None:
                    raise self._error
                self._enter(None)
                return None
            self._enter(self._tasks.popleft().result())
            if decode_more and self._most_tasks > 1:
                self._top_up(wait=False)
        return self._unit

    def _enter(self, unit: Unit | None) -> None:
        if (last := self._unit) is not None:
            self._count_removed(last, last.stop)
            self._cursors = partial(_cursors_at, last.cursor_at, last.stop)
        self._unit, self._row = unit, 0
        if unit is not None:
            self._counted, self._place = unit.start, Unit({}, *unit[1:])  # states must not keep its columns alive
            self._tally.add(unit.tally)
            self._feed.note(unit.rows, unit.ends_pass)

    def _open_window(self) -> Window | None:
        if self._window is None and self._error is None:
            try:
                self._window = window = self._feed.get()
            except Exception as error:
                self._error, window = error, None
            if window is not None:
                self._next, self._stop = window.rows[0], min(window.rows[1], len(window.refs))
                self._size_units(window)
        return self._window

    def _size_units(self, window: Window) -> None:
        source, unit_bytes, row_bytes = window.source, self._unit_bytes, max(window.source.row_bytes(), 1)
        if self._filter is None and window.chunks and getattr(window.chunks[0], "by_column", False):
            # The sample may have shown far smaller rows than these.
            row_bytes = max(row_bytes, max(each.offsets.item(-1) / max(len(each), 1) for each in window.chunks))
            # Each unit passes over all of a shuffled window's columns, so there are only enough to keep threads busy.
            unit_bytes *= max(_COLUMN_UNITS // max(self._pools.work.size, 2), 1)
        elif self._filter is None and row_bytes < _SMALL_ROW_BYTES:
            unit_bytes *= 2
        rows = int(min(max(unit_bytes // (self._batch_size * row_bytes), 1), Rules.UNIT_BATCHES)) * self._batch_size
        tasks, room = self._pools.work.size + 1, DECODED_BYTES_AHEAD // self._pools.lanes
        if self._filter is None and rows * row_bytes * tasks > room:  # so that all threads can work on large batches
            rows = int(min(max(room / tasks // row_bytes, self._unit_bytes // row_bytes, 1), rows))
        self._unit_rows, self._most_tasks = rows, int(max(min(tasks, room // (rows * row_bytes)), 2))
        if only_picks(source):  # that takes no time, and units made ahead would hold their windows
            self._most_tasks = 1

    def _top_up(self, *, wait: bool = True) -> None:
        while len(self._tasks) < self._most_tasks:
            if self._window is None and (self._tasks or not wait) and not self._feed.ready:
                return
            if (window := self._open_window()) is None:
                return
            start, size = self._next, self._unit_rows
            if self._filter is None:
                # Units end where batches do, so that batches are views and need no joining.
                seen = start, min(start + min(-self._submitted % self._batch_size or size, size), self._stop)
            else:
                # A filter must see the same rows after a resume, so its units lie at fixed places in the window.
                seen = start - start % size, min(start - start % size + size, len(window.refs))
            unit = self._plan_unit(window, min(seen[1], self._stop))
            self._submitted += unit.stop - unit.start
            task = Task(decode_unit, (window, unit, seen, self._filter), self._pools.work.scope)
            self._tasks.append(task)
            if only_picks(window.source):
                task.run()
            else:
                self._pools.work.post(task.run)

    def _plan_unit(self, window: Window, stop: int) -> Unit:
        """A unit from the next row of the window to `stop`, still without its columns."""
        start, last = self._next, stop >= self._stop
        self._next, self._window = stop, None if last else window
        cursor_at = partial(_cursor_at, window.cursor_at, self._stop)
        return Unit({}, 0, start, max(start, stop), cursor_at, window.tally.take(), window.ends_pass and last)


def _cursor_at(cursor_at: Callable[[int, int], Any], stop: int, place: int) -> Any:
    return cursor_at(place, stop)


def _cursors_at(cursor_at: Callable[[int], Any], place: int) -> Cursors:
    return (cursor_at(place),)


def _cursors_after(unit: Unit, rows: int) -> Cursors:
    return (unit.cursor_at(unit.place_after(rows)),)


def _cursors_among(places: list[tuple[int, int, Unit]], at_end: Callable[[], Cursors] | None, rows: int) -> Cursors:
    """For each unit, `places` has the rows taken up to the end of its part, and what turns those into its own rows.

    Only a step that wanted more rows has seen the end. Its cursor must not rest on which steps were taken with it.
    """
    if at_end is not None and (not places or rows > places[-1][0]):
        return at_end()
    shift, unit = next(place[1:] for place in places if rows <= place[0])
    return _cursors_after(unit, rows + shift)
