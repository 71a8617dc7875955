"""Where windows come from: a rank's share of a plan, or the files that a worker claims from a coordinator."""

from functools import partial
from typing import NamedTuple, Protocol

from headrace._errors import HeadraceError
from headrace._order.cursor import Cursor
from headrace._order.plan import Plan, Schedule
from headrace._order.windows import Window, windows
from headrace._records.source import only_picks
from headrace._stages.read_ahead import ReadAhead
from headrace._workers.ahead import Ahead
from headrace._workers.cpus import WAITING_THREADS
from headrace._workers.threads import Pool, Scope

_EMPTY_BY_CHANCE = 64  # passes
_ORDERED_BYTES_AHEAD = 64 << 20


class Feed(Protocol):
    """It forms windows ahead, on a thread of its own."""

    @property
    def ready(self) -> bool:
        """Whether `get` would return at once."""

    def get(self) -> Window | None:
        """None if it has run dry."""

    def note(self, rows: int, ends_pass: bool) -> None:
        """Is told how many rows came of what it gave, so that it does not repeat nothing for ever."""

    def refill(self) -> bool:
        """Once it has run dry and those rows are on their way, waits for more. False at the end of the epoch."""


class Pools(NamedTuple):
    work: Pool
    reads: Pool
    scope: Scope
    lanes: int  # that share them


def make_pools(scope: Scope, threads: int, remote: bool, lanes: int = 1) -> Pools:
    """Remote reads mostly wait, so they get threads of their own."""
    work = Pool(threads, scope)
    return Pools(work, Pool(max(WAITING_THREADS, threads), scope) if remote else work, scope, lanes)


def windows_ahead(plan: Plan, pools: Pools) -> int:
    layout = plan.layout
    if layout.permutes or pools.lanes > 1:
        return 1
    size = min(layout.window * plan.source.profile().record_weight, layout.max_bytes)
    return max(min(2 + pools.work.size // 4, _ORDERED_BYTES_AHEAD // size), 2)


def empty_passes_allowed(by_chance: bool) -> int:
    """A pass may be empty by chance when records or files are sampled, filtered at random, or dealt out at random."""
    return _EMPTY_BY_CHANCE if by_chance else 1


class PlanFeed:
    def __init__(
        self, schedule: Schedule, rank: int, world: int, cursor: Cursor, pools: Pools, by_chance: bool = False
    ) -> None:
        """`by_chance` says that a later stage may, by chance, keep no row of a pass."""
        formed = windows(schedule, rank, world, cursor, partial(ReadAhead, pools.reads, pools.lanes))
        plan = schedule.plan(0)
        # Short windows of records that are already read ahead are formed sooner than a thread could hand them over.
        on_demand = only_picks(plan.source) and not plan.layout.permutes
        self._windows = formed if on_demand else Ahead(Pool(1, pools.scope), formed, windows_ahead(plan, pools))
        self._options, self._rank = (options := schedule.options), rank
        dealt = world > 1 and options.shuffle.files and options.partition != "files"
        sampled = min(options.keep_rate, options.file_keep_rate) < 1
        self._most_empty = empty_passes_allowed(sampled or dealt or by_chance)
        self._rows = self._empty = 0

    @property
    def ready(self) -> bool:
        return isinstance(self._windows, Ahead) and self._windows.ready

    def get(self) -> Window | None:
        return next(self._windows, None)

    def note(self, rows: int, ends_pass: bool) -> None:
        self._rows += rows
        if not (ends_pass and self._options.repeat):
            return
        self._rows, self._empty = 0, 0 if self._rows else self._empty + 1
        if self._empty >= self._most_empty and self._options.lanes:
            raise HeadraceError(
                f"Lane {self._rank} of {self._options.lanes} got no record from a whole pass over its data, so "
                "repeating would never fill a global batch. Check the files, the filter and the keep rates. If they "
                "only leave some lanes nothing, pass shuffle=True or fewer lanes=."
            )
        if self._empty >= self._most_empty:
            raise HeadraceError(
                f"Rank {self._rank} got no record from a whole pass over its data, so repeating would never give a "
                "batch. Check the files, the filter and the keep rates, and that each dataset has a record for every "
                'rank, or with partition="files" a file.'
            )

    def refill(self) -> bool:
        return False
