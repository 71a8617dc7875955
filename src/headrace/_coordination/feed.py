"""The feed of a worker that claims files. It runs dry before it waits for one, or all would wait for each other."""

import secrets
import warnings
from collections import Counter
from typing import Any

from headrace._coordination.ledger import Ledger, WindowRow
from headrace._coordination.reading import ClaimedFile
from headrace._coordination.windows import ClaimedWindows
from headrace._coordination.worker import Worker
from headrace._errors import HeadraceError
from headrace._order.plan import Plan
from headrace._order.windows import Window
from headrace._stages.feed import Pools, empty_passes_allowed, windows_ahead
from headrace._state.model import Lanes, LaneState
from headrace._tally import Tally
from headrace._workers.ahead import Ahead
from headrace._workers.threads import Pool, pause

_FIRST_POLL, _SLOWEST_POLL = 0.01, 0.5
_MOST_EMPTY_FILES = 1024  # that a worker holds while it finds no row in them


class Claims:
    """One worker's files, from its joining the job to its leaving. Its cursor is a `WindowRow`."""

    def __init__(self, worker: Worker, plan: Plan, random_filter: bool) -> None:
        self.worker, self.plan, self.random_filter, self.ledger = worker, plan, random_filter, Ledger()
        self.key = secrets.randbits(64)  # workers share a seed, and must not all make the same draws
        first: Any = WindowRow(0)
        self.start: Lanes = {0: LaneState((first,))}

    def open(self, pools: Pools) -> "ClaimedFeed":
        return ClaimedFeed(self, pools)

    def passed(self, state: LaneState) -> None:
        """The user has come back from the batch that ends here."""
        if tickets := self.ledger.pass_to(_delivered_to(state).window):
            self.worker.finish(tickets)

    def leave(self, state: LaneState) -> None:
        try:
            self.worker.leave(*self.ledger.settle(_delivered_to(state)))
        except HeadraceError as error:
            warnings.warn(f"This worker's unfinished files will be read again. {error}", stacklevel=2)


def _delivered_to(state: LaneState) -> WindowRow:
    """A batch that a transform made into several steps counts once they are all handed out."""
    cursors: Any = state.unfinished[0].cursors if state.unfinished else state.cursors
    place: WindowRow = cursors[0]
    return place


class ClaimedFeed:
    def __init__(self, claims: Claims, pools: Pools) -> None:
        self._claims, self._plan, self._ledger, self._pools = claims, claims.plan, claims.ledger, pools
        self._former = Pool(1, pools.scope)
        self._windows: Ahead[Window] | None = None  # until no file is free
        self._asked = 0  # windows
        self._tally = Tally()  # of claims, for the next window
        self._first: ClaimedFile | None = None
        self._dry = False
        self._in_vain = 0  # claims since the last row, or since it ran dry
        self._barren: Counter[int] = Counter()  # how often each file was claimed since the last row
        pools.scope.on_close(self._ledger.close)

    @property
    def ready(self) -> bool:
        return self._windows is None or self._windows.ready

    def get(self) -> Window | None:
        if self._windows is None:
            if not self._tally.counts:
                return None
            return self._ledger.empty_window(self._plan.source, self._tally.take())
        self._asked += 1
        self._ledger.want(self._asked)
        if (window := self._windows.get()) is None:
            self._windows = None
        return window

    def note(self, rows: int, ends_pass: bool) -> None:
        if rows:
            self._in_vain, self._barren = 0, Counter()

    def refill(self) -> bool:
        """Waits for a file. False once no other worker holds any that could come back."""
        self._refuse_endless_nothing()
        self._in_vain, seconds = 0, _FIRST_POLL
        while True:
            self._first, pending = self._claim(self._tally)
            if self._first is not None:
                break
            if not pending:
                return bool(self._tally.counts)
            pause(seconds)
            seconds = min(2 * seconds, _SLOWEST_POLL)
        self._dry, self._asked = False, self._ledger.formed
        formed = ClaimedWindows(self._plan, self._claims.key, self._pools.reads, self._ledger, self._next_file)
        self._windows = Ahead(self._former, iter(formed), windows_ahead(self._plan, self._pools))
        return True

    def _next_file(self, tally: Tally) -> ClaimedFile | None:
        """Called by the thread that forms windows."""
        if self._first is not None:
            first, self._first = self._first, None
            tally.add(self._tally.take())
            return first
        if self._dry or self._in_vain > self._plan.options.batch_size + self._plan.layout.slots + _MOST_EMPTY_FILES:
            self._dry = True
            return None
        self._ledger.wait_for_room()
        file = self._claim(tally)[0]
        self._dry = file is None
        return file

    def _claim(self, tally: Tally) -> tuple[ClaimedFile | None, bool]:
        pause(0)
        claim = self._claims.worker.claim()
        tally.count("files_sampled_out", claim.sampled_out)
        if claim.ticket is None:
            return None, claim.pending
        file = ClaimedFile(claim.ticket, claim.delivered)
        self._ledger.open(file)
        self._in_vain += 1
        self._barren[claim.ticket % len(self._plan.source.shards().weights)] += 1
        return file, True

    def _refuse_endless_nothing(self) -> None:
        options, files = self._plan.options, len(self._plan.source.shards().weights)
        # One more, since a file's first claim may have found it nearly all delivered.
        passes = 1 + empty_passes_allowed(options.keep_rate < 1 or self._claims.random_filter)
        if options.repeat and len(self._barren) == files and min(self._barren.values(), default=passes) >= passes:
            raise HeadraceError(
                "This worker got no record from a whole pass over the files, so repeating would never give a batch. "
                "Check the files, the filter and the keep rates."
            )
