"""Gives every rank the same number of steps."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from headrace._columns import concat, select
from headrace._runtime.rows import Batches, Routes
from headrace._tally import Tally
from headrace._types import Columns

PADDING = "is_padding"
_WARN_ABOVE = 0.01


class Stream(Protocol):
    def routes(self) -> Routes: ...
    def batches(self) -> Batches | None: ...
    def skip(self, batches: int) -> None: ...
    def drain(self) -> int: ...


class Agreement(Protocol):
    """Tells a rank how far the others go."""

    def steps(self, ready: int, wanted: int) -> int:
        """How many more steps all ranks take, given that this one has `ready` of the next `wanted` in hand.

        The answer is the same on all ranks. It is `wanted`, or 0 if they must ask again about fewer.
        """


class KnownSteps:
    """An agreement that needs no talk, because the number of steps was worked out from record counts."""

    def __init__(self, steps: int) -> None:
        self._left = steps

    def steps(self, ready: int, wanted: int) -> int:
        granted = wanted if wanted <= self._left else 0
        self._left -= granted
        return granted


def full_batches(stream: Stream, batch_size: int, drop_last: bool, tally: Tally) -> Iterator[Batches]:
    while (group := stream.batches()) is not None:
        if drop_last and group.size < batch_size:
            tally.count("dropped", group.size)
        else:
            yield group


@dataclass(frozen=True)
class _Later:
    """The `routes_after` of a group's later batches. These never nest, since a group may be split a thousand times."""

    after: Callable[[int], Routes]
    passed: int

    def __call__(self, count: int, /) -> Routes:
        return self.after(self.passed + count)


def split(group: Batches, count: int) -> tuple[Batches, Batches]:
    batches, size, after = group
    whole, passed = (after.after, after.passed) if isinstance(after, _Later) else (after, 0)
    return Batches(batches[:count], size, after), Batches(batches[count:], size, _Later(whole, passed + count))


def agreed(
    groups: Iterator[Batches], agreement: Agreement, stride: int, spare: list[Batches], filler: Callable[[], Batches]
) -> Iterator[Batches]:
    """Yields the steps that the ranks agree on, `stride` at a time until one nears its end.

    `filler` gives a step that this rank lacks. The batches that it has beyond the last step are left in `spare`.
    """
    while True:
        ready = sum(len(group.batches) for group in spare)
        while ready < stride and (group := next(groups, None)) is not None:
            spare.append(group)
            ready += len(group.batches)
        granted = agreement.steps(min(ready, stride), stride)
        if not granted and stride == 1:
            return
        stride = stride if granted else 1
        while granted:
            head, rest = split(spare.pop(0) if spare else filler(), granted)
            if rest.batches:
                spare.insert(0, rest)
            granted -= len(head.batches)
            yield head


def drop_rest(stream: Stream, spare: list[Batches], delivered: int, tally: Tally) -> None:
    dropped = sum(group.size * len(group.batches) for group in spare) + stream.drain()
    tally.count("dropped", dropped)
    if dropped > _WARN_ABOVE * (dropped + delivered):
        tally.warn(
            [
                f'uneven="drop" left out {dropped:,} records on this rank, {dropped / (dropped + delivered):.1%} '
                'of its share, to keep steps equal. partition="records" or uneven="pad" loses fewer.'
            ]
        )


def pad(group: Batches, batch_size: int, filler: Callable[[], tuple[Columns, int]]) -> Batches:
    """Fills a short batch with real records of no meaning, and adds the column that marks them."""
    batches = group.batches
    if group.size < batch_size:
        columns, rows = filler()
        added = select(columns, np.arange(batch_size - group.size) % rows)
        batches = [concat([*batches, added] if group.size else [added])]
    return group._replace(batches=[batch | {PADDING: np.arange(batch_size) >= group.size} for batch in batches])
