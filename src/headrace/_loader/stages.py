"""Joins the stages that need no other rank, from the feeds to the transform."""

from collections.abc import Callable, Iterator, Sequence, Set
from dataclasses import dataclass
from functools import cache
from itertools import product

from headrace._adapters.convert import Convert
from headrace._loader.job import Job
from headrace._order.cursor import Cursor
from headrace._order.keys import Use, derive
from headrace._order.options import OrderOptions
from headrace._order.plan import Counted, Schedule
from headrace._order.rules import Rules
from headrace._stages.batches import Batches, discard
from headrace._stages.batching import Batcher, FixedSize
from headrace._stages.decode import RowFilter
from headrace._stages.feed import Feed, PlanFeed, Pools, make_pools
from headrace._stages.last_batch import padded, without_short
from headrace._stages.mix import Mixer
from headrace._stages.outlet import Outlet
from headrace._stages.rows import Rows, RowStream
from headrace._stages.transform import BatchWork, Transformer
from headrace._state.model import Lanes, LaneState, Position, Unfinished
from headrace._tally import Tally
from headrace._types import Columns
from headrace._workers.meter import Meter
from headrace._workers.threads import Pool, Scope, Task

_TRANSFORM_BYTES = 512 << 20  # of the batches that threads transform side by side

Limit = Callable[["Stages", Iterator[Batches]], Iterator[Batches]]


@dataclass(frozen=True)
class Recipe:
    """What all the stages of one run are made from."""

    job: Job
    position: Position
    schedules: Sequence[Schedule]
    key: int  # of the seed and the epoch
    meter: Meter
    convert: Convert | None
    feed: Callable[[Pools], Feed] | None = None  # a coordinator's, in place of the plan's

    @property
    def yields(self) -> bool:
        return self.position.yields or self.job.options.yields


class Stages:
    """They have a scope of their own, since lanes that share what they have left start again."""

    def __init__(
        self,
        recipe: Recipe,
        lanes: Lanes,
        parent: Scope,
        *,
        filler: bool = False,
        limit: Limit | None = None,
    ) -> None:
        """With `filler`, batches of padding follow the last real one. `limit` is a stage before the transform."""
        self._recipe, self._options, self._lanes = recipe, recipe.job.options, lanes
        options, self.scope = self._options, Scope(recipe.meter)
        parent.on_close(self.scope.close)
        remote = any(source.remote for source in options.data._sources)
        self._pools = make_pools(self.scope, options.threads, remote, len(lanes))
        self._user_code = bool(options.transforms) or options.data._in_python
        self._processes = options.processes if self._user_code else None
        self._side_by_side = min(options.threads, 2) * self._user_code
        self._draining = False
        # Steps that a transform yields can be counted only after it.
        self._replay = max(lane.replay for lane in lanes.values()) if recipe.yields else 0
        self.outlet = Outlet(self.scope, self._transformed(filler, limit), self._depth)

    @property
    def replays(self) -> bool:
        """Whether the outlet's first steps are to be thrown away."""
        return self._replay > 0

    def __iter__(self) -> Iterator[Batches]:
        return discard(iter(self.outlet), self._replay)

    def drain(self) -> None:
        """From here on, rows are only counted as dropped."""
        self._draining = True

    def dry_lanes(self) -> Set[int]:
        """Once the full batches have ended: the lanes that ended them."""
        return self._lanes.keys()

    def count_rows(self, lane: int, state: LaneState) -> int:
        size = self._options.order.batch_size
        return self._rows(Unfinished(state.cursors, lane, self._recipe.job.lane_count, 0, size), Tally()).drain()

    def _depth(self) -> int:
        prefetch = self._options.prefetch
        return self._processes.depth(prefetch) if self._processes else max(prefetch, 1) + self._side_by_side

    def _transformed(self, filler: bool, limit: Limit | None) -> Iterator[Batches | Task[Batches]]:
        options, recipe, processes = self._options, self._recipe, self._processes
        options.identity  # noqa: B018  # so that a state never has to wait for it
        self._finish = options.data._finisher()
        if self._user_code and not options.data._in_python:
            batch_bytes = options.order.batch_size * max(source.row_bytes() for source in options.data._sources)
            self._side_by_side = min(options.threads, max(int(_TRANSFORM_BYTES // max(batch_bytes, 1)), 2))
        elif self._user_code:
            self._side_by_side = options.threads
        work = BatchWork(self._finish, options.single_rows, options.transforms, recipe.key)
        pool = self._pools.work if processes is None else Pool(2 * processes.count, self.scope)
        ((lane, state),) = self._lanes.items()
        groups = self._batches(lane, state._replace(replay=state.replay - self._replay), filler)
        if limit is not None:
            groups = limit(self, groups)
        yield from Transformer(work, recipe.convert, pool, processes, self._user_code).submit(
            groups, lambda: self._draining
        )

    def _batches(self, lane: int, state: LaneState, filler: bool) -> Iterator[Batches]:
        job, size = self._recipe.job, self._options.order.batch_size
        # A batch carries the count of the rows that were removed before it only if it travels alone.
        alone = self._options.thinned and job.equal_steps and job.uneven == "share"
        cutter = FixedSize(size, 1 if alone else Rules.UNIT_BATCHES)
        batcher = Batcher(self._rows, cutter, lane, job.lane_count, state, lambda: self._draining)
        if job.uneven == "pad":
            return padded(iter(batcher), size, cache(self._filler), batcher.no_rows if filler else None)
        return without_short(iter(batcher)) if self._options.drop_last else iter(batcher)

    def _rows(self, start: Unfinished, tally: Tally) -> RowStream:
        recipe, weights = self._recipe, start.weights or self._options.data._weights

        def source(index: int) -> Rows:
            return self._source_rows(recipe.schedules[index], start, start.cursors[index], tally)

        if weights is None:
            return source(0)
        return Mixer(source, start.cursors, weights, derive(recipe.key, Use.MIX, start.rank), tally)

    def _source_rows(
        self, schedule: Schedule, start: Unfinished, cursor: Cursor, tally: Tally, filtered: bool = True
    ) -> Rows:
        predicate, claimed = self._options.predicate if filtered else None, self._recipe.feed
        random = predicate is not None and predicate.takes_rng
        feed = (
            claimed(self._pools)
            if claimed
            else PlanFeed(schedule, start.rank, start.world, cursor, self._pools, random)
        )
        return Rows(
            feed, cursor, start.size, RowFilter(predicate, self._finish) if predicate else None, self._pools, tally
        )

    def _filler(self) -> Columns:
        """The first records of the data: every rank can read them, even one with no share of its own.

        They pass the filter, since a transform may rely on that, unless a random one lets none through.
        """
        data, size = self._options.data, self._options.order.batch_size
        for filtered, index in product((True, False), range(len(data._sources))):
            key = derive(self._recipe.key, data._keys[index])
            schedule = Schedule(Counted(data._sources[index], data._counts[index]), OrderOptions(size), key)
            taken = self._source_rows(schedule, Unfinished((), 0, 1, 0, size), Cursor(), Tally(), filtered).take(size)
            if taken.rows:
                return taken.columns
        return {}
