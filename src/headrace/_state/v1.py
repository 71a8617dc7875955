"""State version 1, which stored nested lists. It is only read."""

from headrace._order.cursor import Cursor, Offset, Slice, WindowStart
from headrace._state.model import Baseline, Cursors, LaneState, Position, Unfinished
from headrace._types import Json


def read(stored: Json, yields: bool) -> Position:
    """`yields` says whether a transform is a generator function, which this version did not store."""
    options, rank, world = stored["options"], int(stored["rank"]), int(stored["world_size"])
    epoch, size = int(stored["epoch"]), options.get("batch_size", 1)
    step = epoch * options.get("steps_per_epoch", 0) + int(stored["step"])
    position = Position(epoch, step, finished=bool(stored["finished"]), legacy=True)
    if stored["progress"] is None:
        return position
    _, number, unfinished, batches_to_skip, steps_to_skip = stored["progress"]
    if stored["origin"] is not None:
        old, old_step = stored["origin"]
        if "steps_per_epoch" in options:  # it counted within an epoch that it did not name, so go by the batches
            made = step - stored["discard"] - steps_to_skip - sum(each[3] for each in unfinished)
            old_step = _old_step(old, old_step, options["steps_per_epoch"], made / max(number - len(unfinished), 1))
        lanes = tuple(_lane(each, len(old), size) for each in old)
        position = position._replace(baseline=Baseline(lanes, int(old_step)))
    position = position._replace(yields=bool(unfinished or steps_to_skip))
    if steps_to_skip or (batches_to_skip and yields):
        # It was catching up with another rank, and does so again.
        start = LaneState((Cursor(),) * len(stored["data"]), replay=step)
        return position if position.baseline else position._replace(lanes={rank: start})
    lane = _lane(stored["progress"], world, size)
    return position._replace(lanes={rank: lane._replace(replay=int(batches_to_skip + stored["discard"]))})


def _old_step(old: Json, step_in_epoch: int, steps_per_epoch: int, steps_per_batch: float) -> int:
    roughly = max(each[1] for each in old) * steps_per_batch
    return step_in_epoch + steps_per_epoch * max(round((roughly - step_in_epoch) / steps_per_epoch), 0)


def _lane(stored: Json, world: int, size: int) -> LaneState:
    cursors, number, unfinished, batches_to_skip, _ = stored
    owed = [
        Unfinished(_cursors(before), int(rank), world, int(at), size, done=int(done))
        for before, rank, at, done in unfinished
    ]
    return LaneState(_cursors(cursors), int(number - batches_to_skip), tuple(owed))


def _cursors(stored: Json) -> Cursors:
    return tuple(Cursor(tuple(map(_start, starts)), int(next_pass)) for starts, next_pass in stored)


def _start(stored: Json) -> WindowStart:
    number, salt, window, unopened, opened, turn, used, rows = stored
    bounds = rows and (int(rows[0]), int(rows[1]))
    return WindowStart(int(number), int(salt), int(window), _slices(unopened), _slices(opened), turn, used, bounds)


def _slices(stored: Json) -> tuple[Slice, ...]:
    return tuple(
        Slice(int(rank), int(world), int(start), int(stop), offset and Offset(offset[0], *map(int, offset[1:])))
        for rank, world, start, stop, offset in stored
    )
