"""A worker's batches. It flushes its window and its short batch before it waits, or all would wait for each other."""

import threading
from collections import Counter
from functools import partial

from headrace._coordination.reading import ClaimedFile
from headrace._coordination.stint import Stint
from headrace._coordination.trail import Trail, place_of, route_to
from headrace._coordination.worker import Worker
from headrace._errors import HeadraceError
from headrace._order.windows import Course, Window
from headrace._runtime.callbacks import Callback
from headrace._runtime.rows import EMPTY_RANDOM_LAPS, Batches, Pools, Routes, Rows
from headrace._tally import Tally
from headrace._workers.ahead import Ahead
from headrace._workers.threads import Pool

_FIRST_POLL, _SLOWEST_POLL = 0.01, 0.5
_MOST_EMPTY_FILES = 1024  # that a worker holds while it tries to fill one batch


class _Windows(Ahead[Window]):
    """Lets the trail know which window is being waited for."""

    def __init__(self, pool: Pool, stint: Stint, trail: Trail, depth: int) -> None:
        self._trail, self._asked = trail, trail.formed
        super().__init__(pool, stint.windows(), depth)

    def get(self, timeout: float | None = None) -> Window | None:
        self._asked += 1
        self._trail.want(self._asked)
        return super().get(timeout)


class ClaimedStream:
    def __init__(
        self, course: Course, predicate: Callback | None, worker: Worker, trail: Trail, pools: Pools, tally: Tally
    ) -> None:
        self._course, self._predicate, self._worker, self._trail = course, predicate, worker, trail
        self._pools, self._tally, self._scope = pools, tally, pools.scope
        self._former = Pool(1, self._scope)
        self._rows: Rows | None = None
        self._first: ClaimedFile | None = None  # of a stint
        self._dry = False  # the stint has found no file free
        self._reported = 0  # windows
        self._claims = 0  # since the last batch
        self._barren: Counter[int] = Counter()  # how often each file was claimed since the last batch
        self._closed = threading.Event()
        self._scope.on_close(self._closed.set)
        self._scope.on_close(trail.close)

    def routes(self) -> Routes:
        return (route_to(self._trail.formed),) if self._rows is None else self._rows.routes()

    def batches(self) -> Batches | None:
        """Each stint ends in a group of no batches, whose arrival tells the user's thread that its files are done."""
        if self._rows is None and not self._begin_stint():
            return None
        assert self._rows is not None
        before = self._rows.routes()
        if (group := self._rows.batches()) is not None:
            self._claims, self._barren = 0, Counter()
            self._report(before)
            return group
        self._rows = None
        after = self.routes()
        self._report(after)
        return Batches([], self._course.options.batch_size, lambda _: after)

    def skip(self, batches: int) -> None:
        raise AssertionError("a coordinator's progress needs no catching up")

    def drain(self) -> int:
        raise AssertionError("workers do not agree on steps")

    def _report(self, behind: Routes) -> None:
        """When the next delivery reaches the user, all that came before it has been handed out."""
        if (window := place_of(behind[0]).window) > self._reported:
            self._reported = window
            self._tally.actions.append(partial(self._finish_before, window))

    def _finish_before(self, window: int) -> None:
        if tickets := self._trail.pass_to(window):
            self._worker.finish(tickets)

    def _begin_stint(self) -> bool:
        """Waits for a file. False once no other worker holds any that could come back."""
        self._refuse_endless_nothing()
        self._claims, pause = 0, _FIRST_POLL
        while True:
            self._first, pending = self._claim(self._tally)
            if self._first is not None:
                break
            if not pending:
                return False
            self._closed.wait(pause)
            pause = min(2 * pause, _SLOWEST_POLL)
        self._dry = False
        course, trail, start = self._course, self._trail, route_to(self._trail.formed)
        stint = Stint(course, self._pools.reads, trail, self._next_file)
        windows = _Windows(self._former, stint, trail, 1 if course.layout.permutes else 2 + self._pools.work.size // 4)
        self._rows = Rows(course, start, self._pools, self._predicate, self._tally, windows)
        return True

    def _next_file(self, tally: Tally) -> ClaimedFile | None:
        """Called by the thread that forms windows."""
        if self._first is not None:
            first, self._first = self._first, None
            return first
        course = self._course
        if self._dry or self._claims > course.options.batch_size + course.layout.slots + _MOST_EMPTY_FILES:
            self._dry = True
            return None
        self._trail.wait_for_room()
        file = self._claim(tally)[0]
        self._dry = file is None
        return file

    def _claim(self, tally: Tally) -> tuple[ClaimedFile | None, bool]:
        self._scope.check()
        claim = self._worker.claim()
        tally.count("files_sampled_out", claim.sampled_out)
        if claim.ticket is None:
            return None, claim.pending
        file = ClaimedFile(claim.ticket, claim.delivered)
        self._trail.open(file)
        self._claims += 1
        self._barren[claim.ticket % len(self._course.source.shards().weights)] += 1
        return file, True

    def _refuse_endless_nothing(self) -> None:
        options, files = self._course.options, len(self._course.source.shards().weights)
        # Twice, since a file's first claim may have found it nearly all delivered.
        random = options.keep_rate < 1 or (self._predicate is not None and self._predicate.takes_rng)
        passes = EMPTY_RANDOM_LAPS if random else 2
        if options.repeat and len(self._barren) == files and min(self._barren.values(), default=passes) >= passes:
            raise HeadraceError(
                "This worker got no record from a whole pass over the files, so repeating would never give a batch. "
                "Check the files, the filter and the keep rates."
            )
