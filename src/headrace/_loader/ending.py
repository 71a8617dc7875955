"""Adds to a rank's own stages the one that ends the epoch at the same step on all ranks."""

import operator
import warnings
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial

from headrace._errors import UsageError
from headrace._loader.job import Job
from headrace._loader.stages import Recipe, Stages
from headrace._order.plan import Schedule
from headrace._ranks.group import jax_gather
from headrace._ranks.votes import Agreement
from headrace._stages.batches import Batches, discard
from headrace._stages.equal_steps import Pending, agreed_steps, counted_steps, warn_of_loss
from headrace._stages.sharing import MOST_SHARES, MOST_SHARES_AT_A_STEP, Sharing
from headrace._state.model import Lanes, LaneState
from headrace._state.resume import lane_starts, lanes_at
from headrace._workers.meter import Meter
from headrace._workers.threads import Scope


def by_votes(recipe: Recipe, lanes: Lanes, scope: Scope, agreement: Agreement) -> Iterator[Batches]:
    """The ranks agree as they go, on the steps that come out of their transforms."""
    job, position = recipe.job, recipe.position
    sharing = job.shares(position)
    if sharing and position.shares and position.step == agreement.first_step and not _all_placed(agreement, lanes):
        # A rank that has only another's state finds its place by sharing the tail again, and all must take part.
        again = position._replace(step=position.shared_from, lanes={}, shares=0, dropping=False)
        lanes = lanes_at(again, recipe.schedules, job.lanes, job.lane_count)
        groups = _voted(replace(recipe, position=again), lanes, scope, agreement, sharing)
        yield from discard(groups, position.step - again.step)
    else:
        yield from _voted(recipe, lanes, scope, agreement, sharing)


def _all_placed(agreement: Agreement, lanes: Lanes) -> bool:
    placed = not any(lane.replay for lane in lanes.values())
    decided = agreement.latest("placed")
    while decided is None:
        decided = agreement.vote("placed", placed, operator.eq)
    return bool(decided)


def _voted(recipe: Recipe, lanes: Lanes, scope: Scope, agreement: Agreement, sharing: bool) -> Iterator[Batches]:
    job, position, data = recipe.job, recipe.position, recipe.job.options.data
    pads, shares, shared_from, tries = job.uneven == "pad", position.shares, position.shared_from, 0
    stages = Stages(recipe, lanes, scope, filler=pads)
    pending = Pending(iter(stages), position.step)
    tail = Sharing(recipe.schedules, data._in_use)
    while sharing and not position.dropping:
        began, notes = pending.step, {"shares": shares, "shared_from": shared_from, "dropping": False}
        yield from agreed_steps(pending, agreement, f"steps{shares}", notes, need_all=True, short=False)
        tries = 1 if pending.step > began else tries + 1
        if tries > MOST_SHARES_AT_A_STEP or shares == MOST_SHARES:
            break
        dry = set() if pending.reaches(pending.step + 1, short=False) else stages.dry_lanes()
        if (new := tail.share(agreement, f"share{shares}", pending.state(), dry)) is None:
            break
        shares, shared_from = shares + 1, shared_from if shares else pending.step
        stages.scope.close()
        stages = Stages(recipe, new, scope)
        pending = Pending(iter(stages), pending.step)
    notes = {"shares": shares, "shared_from": shared_from, "dropping": sharing}
    yield from agreed_steps(pending, agreement, "last", notes, need_all=not pads)
    agreement.finish()
    yield _rest(job, stages, pending)


def _rest(job: Job, stages: Stages, pending: Pending) -> Batches:
    stages.drain()
    rest = pending.rest(stages.unbatched)
    return rest if job.options.budget else warn_of_loss(rest, pending.step * job.batch_size, job.uneven, job.batch_size)


def refuse_uncounted(job: Job) -> None:
    if job.options.thinned and job.ranks.group != "jax" and job.layout is None:
        raise UsageError(
            f"uneven={job.uneven!r} needs record counts outside a torch.distributed group, and a filter, keep_rate or "
            'on_corrupt="skip" makes them unknown. Use steps_per_epoch, or uneven="allow".'
        )


def needs_trial(recipe: Recipe) -> bool:
    """Whether ranks that cannot vote must run their stages once to learn how many steps they have."""
    options = recipe.job.options
    return not options.countable and (options.thinned or not recipe.position.legacy)


def by_trial(recipe: Recipe, lanes: Lanes, scope: Scope) -> Iterator[Batches]:
    """The end is found by a trial run of each lane. JAX processes each try their own, and tell the others."""
    job, position, pads = recipe.job, recipe.position, recipe.job.uneven == "pad"
    if (end := position.end) is None:
        tried = job.lanes if job.ranks.group == "jax" else range(job.lane_count)
        if len(tried) > 2:
            warnings.warn(
                f"To keep steps equal outside a process group, each rank first runs all {len(tried)} ranks' data "
                "through the loader. Start a torch.distributed group, or use steps_per_epoch.",
                stacklevel=1,
            )
        starts = lane_starts(position.baseline, recipe.schedules, tried, job.lane_count)
        steps = [_tried(recipe, lane, start, scope) for lane, start in zip(tried, starts, strict=True)]
        if job.ranks.group == "jax" and job.group is not None:
            key = f"{job.group.prefix}/steps/{position.epoch}/{position.baseline and position.baseline.step}"
            steps = [count for counts in jax_gather(key, steps, job.ranks) for count in counts]
        end = (position.baseline.step if position.baseline else 0) + (max if pads else min)(steps)
    stages = Stages(recipe, lanes, scope, filler=pads)
    pending = Pending(iter(stages), position.step)
    yield from counted_steps(pending, end, pads)
    yield _rest(job, stages, pending)


def _tried(recipe: Recipe, lane: int, start: LaneState, scope: Scope) -> int:
    stages, steps = Stages(replace(recipe, convert=None, meter=Meter()), {lane: start}, scope), 0
    only_full = recipe.job.ranks.group == "jax" and recipe.job.uneven != "pad"
    with closing(stages.scope):
        for group in stages:
            if group.error is not None:
                raise group.error
            steps += 0 if group.filler or (group.short and only_full) else len(group.items)
    return steps


def by_counts(recipe: Recipe, lanes: Lanes, scope: Scope) -> Stages:
    """The end follows from record counts. It is a number of batches, so it is applied before the transform."""
    return Stages(recipe, lanes, scope, filler=recipe.job.uneven == "pad", limit=partial(_counted, recipe, lanes))


def _counted(recipe: Recipe, lanes: Lanes, stages: Stages, groups: Iterator[Batches]) -> Iterator[Batches]:
    job, position, lane = recipe.job, recipe.position, next(iter(lanes.values()))
    if (end := position.end) is None and position.baseline is None:
        end = steps_in_epoch(job, recipe.schedules)
    elif end is None:  # what was left at the baseline has no known count, so this reads all of it
        starts = lane_starts(position.baseline, recipe.schedules, range(job.lane_count), job.lane_count)
        end = starts[0].number + _steps_of(job, [stages.count_rows(index, each) for index, each in enumerate(starts)])
    pending = Pending(groups, lane.number - len(lane.unfinished) + (0 if stages.replays else lane.replay))
    yield from counted_steps(pending, end, job.uneven == "pad")
    yield _rest(job, stages, pending)


def steps_in_epoch(job: Job, schedules: Sequence[Schedule]) -> int:
    in_use = zip(schedules, job.options.data._in_use, strict=True)
    divisions = [schedule.plan(0).division(job.lane_count) for schedule, used in in_use if used]
    lanes = job.lanes if job.uneven == "allow" else range(job.lane_count)
    records = [sum(division.records(lane) for division in divisions) for lane in lanes]
    if job.layout is not None and job.uneven == "allow":  # the last batch may end before this rank's rows of it
        records = [max(count - job.layout.part(lane)[0], 0) for lane, count in zip(lanes, records, strict=True)]
    return _steps_of(job, records)


def _steps_of(job: Job, records: list[int]) -> int:
    drops = job.uneven in ("drop", "share")
    count, size = min(records) if drops else max(records), job.options.order.batch_size
    unlike_shapes = job.ranks.group == "jax" and len(set(records)) > 1  # JAX needs one shape on all processes
    only_full = job.options.drop_last or (drops and (job.layout is not None or unlike_shapes))
    return count // size if only_full else -(-count // size)
