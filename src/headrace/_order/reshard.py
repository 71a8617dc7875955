"""Divides what some ranks have left among another number of ranks."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Generic, TypeVar

from headrace._order.cursor import Cursor, Slice, WindowStart
from headrace._order.keys import derive
from headrace._order.plan import Schedule

T = TypeVar("T")


class Line(Generic[T]):
    """Weighted items, laid end to end."""

    def __init__(self, items: Sequence[T], weights: Sequence[int]) -> None:
        self._items, self._bounds = items, list(accumulate(weights, initial=0))
        self.total = self._bounds[-1]

    def between(self, low: int, high: int) -> Iterator[tuple[T, int, int, int]]:
        """Each item that `[low, high)` covers, with the range of it that is covered and its weight."""
        for index in range(bisect_right(self._bounds, low) - 1, len(self._items)):
            base, end = self._bounds[index : index + 2]
            if base >= high:
                return
            if max(low, base) < min(high, end):
                yield self._items[index], max(low, base) - base, min(high, end) - base, end - base

    def part(self, index: int, parts: int) -> Iterator[tuple[T, int, int, int]]:
        return self.between(self.total * index // parts, self.total * (index + 1) // parts)


def cut_window(start: WindowStart, low: int, high: int, weight: int) -> WindowStart:
    """A half-delivered window keeps its permutation. Each rank that gets some of its rows forms it again."""
    first, stop = start.rows or (0, 0)
    return start._replace(rows=(first + (stop - first) * low // weight, first + (stop - first) * high // weight))


def cut_slice(part: Slice, low: int, high: int, weight: int) -> Slice:
    length = part.stop - part.start
    return part._replace(start=part.start + length * low // weight, stop=part.start + length * high // weight)


def spelled_out(schedule: Schedule, cursors: Sequence[Cursor], next_pass: int) -> list[list[WindowStart]]:
    """What each rank owes before a pass. That includes any whole passes that it lags by."""
    return [
        [*cursor.starts, *(schedule.plan(n).start(rank, len(cursors)) for n in range(cursor.next_pass, next_pass))]
        for rank, cursor in enumerate(cursors)
    ]


def reshard(schedule: Schedule, cursors: Sequence[Cursor], ranks: Sequence[int], world: int) -> list[Cursor]:
    """The cursors of some `ranks` of `world`, given those of all the old ranks."""
    next_pass = max(cursor.next_pass for cursor in cursors)
    owed = spelled_out(schedule, cursors, next_pass)
    # Where ranks stood comes before the passes that they had not begun.
    old = [start for cursor in cursors for start in cursor.starts]
    old += [start for starts, cursor in zip(owed, cursors, strict=True) for start in starts[len(cursor.starts) :]]
    new: list[list[WindowStart]] = [[] for _ in ranks]
    for number in sorted({start.pass_number for start in old}):
        begun = [start for start in old if start.pass_number == number and start.rows]
        rest = [start for start in old if start.pass_number == number and not start.rows]
        slices = [part for start in rest for part in start.opened + start.unopened]
        rows = Line(begun, [start.rows[1] - start.rows[0] for start in begun if start.rows])
        weights = Line(slices, [(s.stop - s.start) * (max(s.offset.left, 1) if s.offset else 1000) for s in slices])
        for rank, starts in zip(ranks, new, strict=True):
            starts += [cut_window(*each) for each in rows.part(rank, world)]
            if mine := tuple(s for each in weights.part(rank, world) if (s := cut_slice(*each)).start < s.stop):
                salt = derive(rank, *(value for start in rest for value in (start.salt, start.window))) >> 16
                starts.append(WindowStart(number, salt, 0, mine))
    return [Cursor(tuple(starts), next_pass) for starts in new]
