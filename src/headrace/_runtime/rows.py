"""One source's records, decoded and filtered, in delivery order."""

from collections import deque
from collections.abc import Callable
from functools import partial
from time import perf_counter
from typing import NamedTuple

import numpy as np

from headrace._columns import concat, cut, select
from headrace._errors import HeadraceError
from headrace._order.keys import Use, derive
from headrace._order.route import Route
from headrace._order.windows import Bounds, Course, Window, windows
from headrace._records.source import UNIT_BYTES
from headrace._runtime.callbacks import Callback, sift
from headrace._runtime.supply import ReadAhead
from headrace._tally import Tally
from headrace._types import Columns, Ints
from headrace._workers.ahead import Ahead
from headrace._workers.cpus import WAITING_THREADS
from headrace._workers.meter import charge
from headrace._workers.threads import Pool, Scope, Task

_UNIT_BATCHES = 1024
EMPTY_RANDOM_LAPS = 64  # a lap may be empty by chance when records or files are sampled, or shared out at random

Routes = tuple[Route, ...]


class Batches(NamedTuple):
    """Consecutive batches of one size."""

    batches: list[Columns]
    size: int
    routes_after: Callable[[int], Routes]  # what is left once the first n are delivered, for n from 1


class Pools(NamedTuple):
    work: Pool
    reads: Pool
    scope: Scope


def make_pools(scope: Scope, threads: int, remote: bool) -> Pools:
    """Remote reads mostly wait, so they get threads of their own."""
    work = Pool(threads, scope)
    return Pools(work, Pool(max(WAITING_THREADS, threads), scope) if remote else work, scope)


class _Unit(NamedTuple):
    """The rows that came of part of a window."""

    columns: Columns
    rows: int
    bounds: Bounds
    start: int  # in the window
    kept: Ints | None  # each row's index in the window, if some were removed
    tally: Tally | None
    ends_lap: bool


def _route_after(bounds: Bounds, start: int, kept: Ints | None, rows: int) -> Route:
    return bounds.route_at(start + rows if kept is None else int(kept[rows - 1]) + 1)


def _routes_after(bounds: Bounds, start: int, kept: Ints | None, first: int, size: int, count: int) -> Routes:
    return (_route_after(bounds, start, kept, first + size * count),)


def batches_per_unit(course: Course) -> int:
    batch_bytes = course.options.batch_size * max(course.source.row_bytes(), 1)
    return int(min(max(UNIT_BYTES // batch_bytes, 1), _UNIT_BATCHES))


class Rows:
    """Decodes ahead on the pool. All methods are called from one thread."""

    def __init__(
        self,
        course: Course,
        route: Route,
        pools: Pools,
        predicate: Callback | None,
        tally: Tally,
        claimed: Ahead[Window] | None = None,
    ) -> None:
        """Windows that are `claimed` from a coordinator take the place of the route's."""
        self._course, self._pool, self._predicate, self._tally = course, pools.work, predicate, tally
        self._batch_size = course.options.batch_size
        self._unit_rows = batches_per_unit(course) * self._batch_size
        self._finish = course.source.finisher()
        stream = windows(course, route, partial(ReadAhead, course.source, pools.reads))
        ordered_depth = 2 + pools.work.size // 4
        depth = 1 if course.layout.permutes else ordered_depth
        self._windows = claimed or Ahead(Pool(1, pools.scope), stream, depth)
        self._window: Window | None = None
        self._next = 0  # in the window
        self._window_error: Exception | None = None
        self._submitted = 0  # rows
        self._tasks: deque[Task[_Unit]] = deque()
        self._unit: _Unit | None = None
        self._row = 0  # in the unit
        self._route: Callable[[], Route] = lambda: route
        self._lap_rows = self._empty_laps = 0
        self._unread = 0  # rows to pass over without decoding

    def routes(self) -> Routes:
        """What is left after the rows taken so far."""
        return (self._route(),)

    def batches(self) -> Batches | None:
        """The next full batches, or the last short one; None at the end."""
        size = self._batch_size
        if (unit := self._current()) is None:
            return None
        first, count = self._row, (unit.rows - self._row) // size
        if count == 0:
            parts, rows = self.take(size)
            routes = self.routes()
            return Batches([concat(parts)], rows, lambda _: routes)
        self._advance(unit, count * size)
        after = partial(_routes_after, unit.bounds, unit.start, unit.kept, first, size)
        return Batches(cut(unit.columns, first, size, count), size, after)

    def take(self, count: int) -> tuple[list[Columns], int]:
        """The next `count` rows in parts, or as many as there are."""
        parts, taken = [], 0
        while taken < count and (unit := self._current()) is not None:
            rows = min(count - taken, unit.rows - self._row)
            parts += cut(unit.columns, self._row, rows, 1)
            self._advance(unit, rows)
            taken += rows
        return parts, taken

    def some(self) -> Columns | None:
        """Whatever rows come next, however many they are."""
        unit = self._current()
        return None if unit is None else self.take(unit.rows - self._row)[0][0]

    def skip(self, batches: int) -> None:
        """Passes over the first batches, without decoding them if their number of records is known."""
        count = batches * self._batch_size
        if self._predicate is None and not self._course.source.skips:
            self._unread = count
            self._current()
            return
        while count and (rows := self.take(min(count, self._unit_rows))[1]):
            count -= rows

    def drain(self) -> int:
        """Passes over all remaining rows, and returns how many there were."""
        if self._predicate is None and not self._course.source.skips:
            self._unread = 1 << 62
        before, rows = self._unread, 0
        while (unit := self._current()) is not None:
            rows += unit.rows - self._row
            self._advance(unit, unit.rows - self._row)
        return rows + before - self._unread

    def _advance(self, unit: _Unit, rows: int) -> None:
        self._row += rows
        self._route = partial(_route_after, unit.bounds, unit.start, unit.kept, self._row)

    def _current(self) -> _Unit | None:
        while self._unit is None or self._row == self._unit.rows:
            self._unit = None
            self._top_up()
            if not self._tasks:
                if self._window_error is not None:
                    raise self._window_error
                return None
            task = self._tasks.popleft()
            self._unit, self._row = task.result(), 0
            self._top_up(wait=False)
            if self._unit.tally is not None:
                self._tally.add(self._unit.tally)
            self._watch_laps(self._unit)
        return self._unit

    def _watch_laps(self, unit: _Unit) -> None:
        self._lap_rows += unit.rows
        options = self._course.options
        if unit.ends_lap and options.repeat:
            self._empty_laps = 0 if self._lap_rows else self._empty_laps + 1
            self._lap_rows = 0
            sampled = min(options.keep_rate, options.file_keep_rate) < 1
            drawn = self._predicate is not None and self._predicate.takes_rng
            dealt = self._course.world > 1 and options.shuffle.files and options.partition != "files"
            if self._empty_laps >= (EMPTY_RANDOM_LAPS if sampled or drawn or dealt else 1):
                raise HeadraceError(
                    f"Rank {self._course.rank} got no record from a whole pass over its data, so repeating would "
                    "never give a batch. Check the files, the filter and the keep rates, and that each dataset has "
                    'a record for every rank, or with partition="files" a file.'
                )

    def _top_up(self, *, wait: bool = True) -> None:
        while len(self._tasks) <= self._pool.size and self._window_error is None:
            if self._window is None:
                if (self._tasks or not wait) and not self._windows.ready:
                    return
                try:
                    self._window = self._windows.get()
                except Exception as error:
                    self._window_error = error
                if self._window is None:
                    return
                self._next = self._window.start
                if self._unread and self._pass_over(self._window):
                    continue
            self._submit(self._window)

    def _pass_over(self, window: Window) -> bool:
        """True if that leaves nothing of the window."""
        rows = min(self._unread, window.bounds.stop - self._next)
        self._unread -= rows
        self._next += rows
        self._lap_rows += rows
        self._route = partial(window.bounds.route_at, self._next)
        if self._next < window.bounds.stop or not rows:
            return False
        self._tally.add(window.tally)
        self._window = None
        return True

    def _submit(self, window: Window) -> None:
        start = first = self._next
        if self._predicate is None:
            # Units end where batches do, so that batches are views and need no joining.
            stop = start + (-self._submitted % self._batch_size or self._unit_rows)
            last = stop = min(stop, window.bounds.stop)
        else:
            # A filter must see the same rows after a resume, so its units lie at fixed places in the window.
            first -= start % self._unit_rows
            last = min(first + self._unit_rows, len(window.refs))
            stop = min(last, window.bounds.stop)
        tally, window = window.tally, window._replace(tally=Tally())
        self._tasks.append(self._pool.submit(self._decode, window, first, last, start, stop, tally))
        self._submitted += stop - start
        self._next = stop
        self._window = window if stop < window.bounds.stop else None

    def _decode(self, window: Window, first: int, last: int, start: int, stop: int, tally: Tally) -> _Unit:
        """Decodes and filters `[first, last)` of the window, and keeps what lies in `[start, stop)`."""
        ends_lap = window.ends_lap and stop == window.bounds.stop
        if start >= stop:
            return _Unit({}, 0, window.bounds, start, None, tally, ends_lap)
        began = perf_counter()
        key = derive(window.lap_key, Use.DECODE)
        columns, kept, warnings = self._course.source.decode(window.chunks, window.refs[first:last], key)
        charge("decode", perf_counter() - began)
        tally.warn(warnings)
        if kept is None and self._predicate is None:
            return _Unit(columns, stop - start, window.bounds, start, None, tally, ends_lap)
        indices = first + (np.arange(last - first) if kept is None else kept)
        wanted = (indices >= start) & (indices < stop)
        sound = int(wanted.sum())
        tally.count("skipped", stop - start - sound)
        if self._predicate is not None and len(indices):
            wanted &= sift(self._predicate, self._finish, columns, len(indices), derive(window.key, Use.FILTER, first))
            tally.count("filtered", sound - int(wanted.sum()))
        if not wanted.all():
            columns, indices = select(columns, np.flatnonzero(wanted)), indices[wanted]
        return _Unit(columns, len(indices), window.bounds, start, indices, tally, ends_lap)
