"""Evens out what the lanes have left, by moving only what some have too much of."""

from collections.abc import Callable, Sequence, Set
from typing import TypeVar

from headrace._order.cursor import Cursor, Slice, WindowStart
from headrace._order.keys import derive
from headrace._order.plan import Schedule
from headrace._order.reshard import Line, cut_slice, cut_window, spelled_out

T = TypeVar("T")


def level(
    lanes: Sequence[Sequence[T]], dry: Set[int], weigh: Callable[[T], int], cut: Callable[[T, int, int, int], T]
) -> list[list[T]]:
    """Each lane keeps its first items, up to an equal part of the weight, or gains the others' last.

    A lane that has run `dry` has shown its own items to hold next to nothing, whatever they weigh.
    """
    lines = [Line((), ()) if lane in dry else Line(items, list(map(weigh, items))) for lane, items in enumerate(lanes)]
    total, count = sum(line.total for line in lines), len(lanes)
    targets = [total * (lane + 1) // count - total * lane // count for lane in range(count)]
    spare = [each for line, target in zip(lines, targets, strict=True) for each in line.between(target, line.total)]
    surplus, at = Line([cut(*each) for each in spare], [high - low for _, low, high, _ in spare]), 0
    levelled = []
    for lane, (line, target) in enumerate(zip(lines, targets, strict=True)):
        lacking = max(target - line.total, 0)
        parts = [cut(*each) for each in (*line.between(0, target), *surplus.between(at, at + lacking))]
        levelled.append([*lanes[lane], *parts] if lane in dry else parts)
        at += lacking
    return levelled


def level_cursors(schedule: Schedule, cursors: Sequence[Cursor], dry: Set[int]) -> tuple[list[Cursor], float]:
    """The lanes' new cursors in a source that is not repeated, and roughly the share of the source that they hold."""
    owed, plan = spelled_out(schedule, cursors, 1), schedule.plan(0)
    begun = [[start for start in starts if start.rows] for starts in owed]
    slices = [[part for s in starts if not s.rows for part in s.opened + s.unopened] for starts in owed]
    seen = [part for each in slices for part in each if part.offset and part.offset.density]
    weight = sum(part.stop - part.start for part in seen)
    usual = sum((part.stop - part.start) * part.offset.density for part in seen if part.offset) / weight if seen else 0

    def weigh(item: WindowStart | Slice) -> int:
        """In records: as many as the read has had so far for its weight, or else as the other reads have."""
        if isinstance(item, WindowStart):
            return item.rows[1] - item.rows[0] if item.rows else 0
        density, left = (item.offset.density, item.offset.left / 1000) if item.offset else (0, 1)
        return max(round((item.stop - item.start) * (density or usual or guess) * left), 1)

    def cut(item: WindowStart | Slice, *bounds: int) -> WindowStart | Slice:
        return cut_window(item, *bounds) if isinstance(item, WindowStart) else cut_slice(item, *bounds)

    # Where the weight of a slice is only a guess, or its records are not rows, the two kinds are levelled apart.
    profile = plan.source.profile()
    together = not plan.rewritten and (bool(seen) or profile.interleave == 1) and not profile.run
    guess = plan.options.keep_rate / profile.record_weight if together else 1
    kinds: list[Sequence[Sequence[WindowStart | Slice]]] = [begun, slices]
    if together:
        kinds = [[[*windows, *parts] for windows, parts in zip(begun, slices, strict=True)]]
    levelled = [level(kind, dry, weigh, cut) for kind in kinds]
    new = [_cursor(lane, owed[lane], [x for kind in levelled for x in kind[lane]]) for lane in range(len(cursors))]
    left = sum(weigh(item) for kind in kinds for lane, items in enumerate(kind) if lane not in dry for item in items)
    whole = int(plan.source.shards().weights.sum()) * (usual or guess)
    return new, left / whole if together and left else float(bool(left))


def _cursor(lane: int, before: list[WindowStart], items: list[WindowStart | Slice]) -> Cursor:
    starts = [item for item in items if isinstance(item, WindowStart) and item.rows and item.rows[0] < item.rows[1]]
    slices = tuple(item for item in items if isinstance(item, Slice) and item.start < item.stop)
    if slices:
        salt = derive(lane, *(value for start in before for value in (start.salt, start.window))) >> 16
        starts.append(WindowStart(0, salt, 0, slices))
    return Cursor(tuple(starts), 1)
