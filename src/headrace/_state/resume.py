"""Works out where a rank's lanes start, from the states that it is given."""

from collections.abc import Sequence
from typing import NamedTuple

from headrace._errors import StateError
from headrace._order.cursor import ENDED, Cursor
from headrace._order.plan import Schedule
from headrace._order.reshard import Line, reshard
from headrace._state.model import Baseline, Checkpoint, Lanes, LaneState, Position, Unfinished

ALL_STATES = "the list of all ranks' states, from state_dict(all_ranks=True)"


class Saved(NamedTuple):
    """What the states of one checkpoint say together."""

    position: Position  # with every lane that they hold
    ranks: dict[int, Position]
    world: int


def join(checkpoints: list[Checkpoint], endless: bool) -> Saved:
    """An `endless` stream runs on from epoch to epoch."""
    ranks, world = {each.rank: each.position for each in checkpoints}, checkpoints[0].world
    if any(each.world != world or each.position[:4] != ranks[each.rank][:4] for each in checkpoints):
        raise StateError("The states are not from one checkpoint: their world sizes differ, or a rank comes twice.")
    epoch = min(each.epoch for each in ranks.values())
    for rank, each in ranks.items():
        if each.epoch == epoch + 1 and not each.step and not endless:  # it has ended the epoch that others are in
            ranks[rank] = Position(epoch, finished=True)
        elif each.epoch != epoch and not endless:
            epochs = sorted({each.position.epoch for each in checkpoints})
            raise StateError(f"The states are from different epochs ({epochs}). Save all ranks at the same step.")
    latest = max((each for _, each in sorted(ranks.items())), key=lambda each: (not each.finished, each.step))
    yields = any(each.yields for each in ranks.values())
    identity = checkpoints[0].identity
    lanes: dict[int, LaneState] = {}
    for rank, each in sorted(ranks.items(), key=lambda item: item[1].step):
        if "lanes" in identity["options"]:  # any lane can be taken to the latest step, whichever rank ran it
            behind = max(latest.step - each.step, 0)
            lanes |= {lane: own._replace(replay=own.replay + behind) for lane, own in each.lanes.items()}
        elif each.finished:
            number = each.lanes[rank].number if each.lanes else 0
            lanes[rank] = LaneState((ENDED,) * len(identity["data"]), number)
        else:
            lanes |= each.lanes
    return Saved(latest._replace(lanes=lanes, yields=yields), ranks, world)


def lanes_at(position: Position, schedules: Sequence[Schedule], lanes: Sequence[int], count: int) -> Lanes:
    """The states of some of `count` lanes. Those that the position lacks start from its baseline, and replay."""
    missing, baseline = [lane for lane in lanes if lane not in position.lanes], position.baseline
    replay = position.step - (baseline.step if baseline else 0)
    starts = lane_starts(baseline, schedules, missing, count) if missing else []
    found = {lane: start._replace(replay=replay) for lane, start in zip(missing, starts, strict=True)}
    return {lane: found.get(lane) or position.lanes[lane] for lane in lanes}


def lane_starts(
    baseline: Baseline | None, schedules: Sequence[Schedule], lanes: Sequence[int], count: int
) -> list[LaneState]:
    if baseline is None:
        return [LaneState((Cursor(),) * len(schedules))] * len(lanes)
    old = baseline.lanes
    if not old:
        raise StateError(
            "This state cannot place the other ranks: the world size or an option has changed since the epoch began, "
            f"and it does not hold where they all stood then. Give each rank its own state, or {ALL_STATES}."
        )
    if len(old) == count:
        return [old[lane] for lane in lanes]
    by_source = [reshard(each, [state.cursors[i] for state in old], lanes, count) for i, each in enumerate(schedules)]
    owed = [each for state in old for each in state.unfinished]
    line, number = Line(owed, [each.batches[1] - each.batches[0] for each in owed]), max(each.number for each in old)
    if line.total == len(owed):  # single batches are dealt in turn
        parts = [owed[lane::count] for lane in lanes]
    else:
        parts = [[cut_unfinished(*each) for each in line.part(lane, count)] for lane in lanes]
    return new_lanes(by_source, parts, number, line.total > len(owed))


def new_lanes(
    by_source: Sequence[Sequence[Cursor]], owed: Sequence[Sequence[Unfinished]], number: int, pools: bool
) -> list[LaneState]:
    """Under a budget, which leaves `pools` unfinished, the lanes' batch numbers must agree at each later step."""
    return [
        LaneState(tuple(cursors), number + pools * sum(each.batches[1] - each.batches[0] for each in part), tuple(part))
        for part, *cursors in zip(owed, *by_source, strict=True)
    ]


def cut_unfinished(owed: Unfinished, low: int, high: int, weight: int) -> Unfinished:
    first = owed.batches[0]
    return owed._replace(batches=(first + low, first + high), done=0 if low else owed.done)


def rebased(position: Position, schedules: Sequence[Schedule], count: int) -> Position:
    """Makes the place of all `count` lanes the baseline, from which any other number of lanes can start."""
    lanes = lanes_at(position, schedules, range(count), count)
    if any(each.replay for each in lanes.values()):
        raise StateError(
            "A rank was saved while it was still catching up, before its first batch. Resume with the same world "
            "size and options, and save after a batch."
        )
    baseline = Baseline(tuple(lanes.values()), position.step)
    return position._replace(lanes={}, baseline=baseline, end=None, shares=0, dropping=False)
