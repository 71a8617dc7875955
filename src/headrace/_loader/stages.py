"""Joins the stages that need no other rank, from the feeds to the transform."""

from collections.abc import Callable, Iterator, Sequence, Set
from dataclasses import dataclass
from functools import cache
from itertools import product

from headrace._adapters.convert import Convert
from headrace._columns import concat
from headrace._columns.lists import concat_alike
from headrace._loader.job import Job
from headrace._order.cursor import Cursor
from headrace._order.keys import Use, derive
from headrace._order.options import OrderOptions
from headrace._order.plan import Schedule
from headrace._order.rules import Rules
from headrace._stages.batches import Batches, discard
from headrace._stages.batching import Batcher, Cutter, FixedSize
from headrace._stages.budget import WithinBudget, large_ones_apart
from headrace._stages.decode import RowFilter
from headrace._stages.edits.feed import EditedFeed
from headrace._stages.feed import Feed, PlanFeed, Pools, make_pools
from headrace._stages.lanes import LaneJoin, LaneLayout
from headrace._stages.last_batch import padded, without_short
from headrace._stages.mix import Mixer
from headrace._stages.outlet import Outlet
from headrace._stages.rows import DECODED_BYTES_AHEAD, Rows, RowStream
from headrace._stages.transform import BatchWork, Transformer
from headrace._stages.undecoded import UndecodedFeed
from headrace._state.model import Cursors, Lanes, LaneState, Position, Unfinished
from headrace._tally import Tally
from headrace._types import Columns
from headrace._workers.meter import Meter
from headrace._workers.threads import Pool, Scope, Task

_TRANSFORM_BYTES = 512 << 20  # of the batches that threads transform side by side

StepLimit = Callable[["Stages", Iterator[Batches]], Iterator[Batches]]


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
        limit: StepLimit | None = None,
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
        self._batching: Batcher | LaneJoin
        self._draining = False
        # Steps that a transform yields can be counted only after it.
        self._replay = max(lane.replay for lane in lanes.values()) if recipe.yields else 0
        self.outlet = Outlet(self.scope, self._transformed(filler, limit), self._depth)
        self.scope.on_close(self._release)

    def _release(self) -> None:
        """These refer back to this object, and would keep their windows until the garbage collector came."""
        for name in ("outlet", "_batching"):
            vars(self).pop(name, None)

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
        return self._batching.dry

    def unbatched(self) -> Tally:
        """Once the batches have ended: counts the rows that are left as dropped."""
        return Tally() if self._recipe.job.uneven == "pad" else self._batching.rest()

    def count_rows(self, lane: int, state: LaneState) -> int:
        size = self._options.order.batch_size
        return self._rows(Unfinished(state.cursors, lane, self._recipe.job.lane_count, 0, size), Tally()).drain()

    def _depth(self) -> int:
        prefetch = self._options.prefetch
        return self._processes.depth(prefetch) if self._processes else max(prefetch, 1) + self._side_by_side

    def _transformed(self, filler: bool, limit: StepLimit | None) -> Iterator[Batches | Task[Batches]]:
        options, recipe, processes = self._options, self._recipe, self._processes
        self._finish = options.data._finisher()  # first, since it samples all the files that it needs in one round
        options.identity  # noqa: B018  # so that a state never has to wait for it
        batch_bytes = 0 if options.data._in_python else recipe.job.batch_size * self._row_bytes()
        fitting = max(int(_TRANSFORM_BYTES // max(batch_bytes, 1)), 2)
        self._side_by_side = min(options.threads, fitting) * self._user_code
        work = BatchWork(self._finish, options.single_rows, options.transforms, recipe.key)
        pool = self._pools.work if processes is None else Pool(2 * processes.count, self.scope)
        groups = self._batches(filler) if recipe.job.layout is None else self._joined(recipe.job.layout, filler)
        if limit is not None:
            groups = limit(self, groups)
        on_threads = self._finish.grouping if options.prefetch and not options.single_rows else None
        grouping = on_threads if processes is None else processes.grouping
        transformer = Transformer(work, recipe.convert, pool, processes, self._user_code, grouping)
        yield from transformer.submit(groups, lambda: self._draining)

    def _row_bytes(self) -> float:
        return max(source.row_bytes() for source in self._options.data._sources)

    @property
    def _step_by_step(self) -> bool:
        """A batch carries the exact count of the rows that were removed before it only if it travels alone."""
        job = self._recipe.job
        return (self._options.thinned or job.options.data._edited) and job.equal_steps and job.uneven == "share"

    def _batches(self, filler: bool) -> Iterator[Batches]:
        ((lane, state),), job, budget = self._lanes.items(), self._recipe.job, self._options.budget
        cutter: Cutter = FixedSize(job.batch_size, 1 if self._step_by_step else Rules.UNIT_BATCHES)
        if budget is not None:
            cutter = WithinBudget(budget, derive(self._recipe.key, Use.BUDGET), self._options.order.repeat)
        state = state._replace(replay=state.replay - self._replay)
        batcher = self._batching = Batcher(self._rows, cutter, lane, job.lane_count, state, lambda: self._draining)
        groups = large_ones_apart(iter(batcher)) if budget else iter(batcher)
        if job.uneven == "pad":
            size = 1 if budget else job.batch_size
            return padded(groups, size, cache(self._filler), batcher.no_rows if filler else None)
        return without_short(groups) if self._options.drop_last else groups

    def _joined(self, layout: LaneLayout, filler: bool) -> Iterator[Batches]:
        job, options, data = self._recipe.job, self._options, self._options.data
        later = not (options.thinned or data._edited or data._in_python or data._weights)

        def rows(lane: int, cursors: Cursors, tally: Tally) -> RowStream:
            return self._rows(Unfinished(cursors, lane, job.lane_count, 0, layout.size), tally, later)

        join = LaneJoin(rows, self._lanes, layout, job.ranks.rank, job.uneven, cache(self._filler), filler)
        batch_bytes, self._batching = job.batch_size * max(self._row_bytes(), 1), join
        alone = self._step_by_step or data._weights or data._rewritten
        plan = self._recipe.schedules[0].plan(0)
        in_share = int(plan.source.shards().weights.sum()) // plan.source.profile().record_weight // job.lane_count
        in_window = min(min(plan.layout.window, in_share) // layout.size, Rules.UNIT_BATCHES)
        steps = 1 if alone else int(max(min(Rules.UNIT_BYTES // batch_bytes, in_window), 1))
        ahead = int(min(options.threads, max(DECODED_BYTES_AHEAD // (steps * batch_bytes), 1)))
        return join.groups(steps, self._pools.work, ahead, lambda: self._draining)

    def _rows(self, start: Unfinished, tally: Tally, later: bool = False) -> RowStream:
        recipe, weights = self._recipe, start.weights or self._options.data._weights

        def source(index: int) -> Rows:
            feed = self._feed(index, recipe.schedules[index], start, start.cursors[index])
            return self._decoded(UndecodedFeed(feed) if later else feed, start.cursors[index], start.size, tally)

        if weights is None:
            return source(0)
        return Mixer(source, start.cursors, weights, derive(recipe.key, Use.MIX, start.rank), tally, self._join)

    def _feed(self, index: int, schedule: Schedule, start: Unfinished, cursor: Cursor) -> Feed:
        options, claimed, editor = self._options, self._recipe.feed, self._options.data._editors[index]
        by_chance = options.random_filter or editor is not None
        feed = (
            claimed(self._pools)
            if claimed
            else PlanFeed(schedule, start.rank, start.world, cursor, self._pools, by_chance)
        )
        return feed if editor is None else EditedFeed(feed, editor, schedule.plan(0).layout, self._pools)

    @property
    def _join(self) -> Callable[[list[Columns]], Columns]:
        return concat_alike if self._options.data._rewritten else concat

    def _decoded(self, feed: Feed, cursor: Cursor, size: int, tally: Tally, filtered: bool = True) -> Rows:
        predicate, lanes = self._options.predicate, self._options.order.lanes or 1
        row_filter = RowFilter(predicate, self._finish) if predicate and filtered else None
        return Rows(feed, cursor, size, row_filter, self._pools, tally, lanes, self._join)

    def _filler(self) -> Columns:
        """The first rows of the data: every rank can read them, even one with no share of its own.

        They pass the filter, since a transform may rely on that, unless a random one lets none through.
        """
        data, size = self._options.data, 1 if self._options.budget else self._options.order.batch_size
        for filtered, index in product((True, False), range(len(data._sources))):
            schedule = Schedule(data._counted(index), OrderOptions(size), derive(self._recipe.key, data._keys[index]))
            feed = self._feed(index, schedule, Unfinished((), 0, 1, 0, size), Cursor())
            if (taken := self._decoded(feed, Cursor(), size, Tally(), filtered).take(size)).rows:
                return taken.columns
        return {}
