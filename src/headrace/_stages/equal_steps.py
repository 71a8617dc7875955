"""Gives every rank the same number of steps."""

from collections import deque
from collections.abc import Callable, Generator, Iterator
from dataclasses import replace
from time import perf_counter
from typing import Any

from headrace._errors import UsageError
from headrace._ranks.votes import Agreement
from headrace._stages.batches import Batches
from headrace._stages.mix import SOURCE
from headrace._state.model import Lanes
from headrace._tally import Tally
from headrace._types import Json

_MOST_STEPS_PER_VOTE = 64
_GATHER_SECONDS = 0.02  # a vote covers only steps that are quick to make, so few large batches wait for one
_MOST_EMPTY_FILLER = 100
_WARN_ABOVE = 0.01


class Pending:
    """Steps that this rank has made, and that the ranks have not yet agreed to take."""

    def __init__(self, groups: Iterator[Batches], step: int) -> None:
        self.step = self._real = self._full = step  # the last that was passed on, that has rows, and that has all
        self._groups = groups
        self._held: deque[Batches] = deque()
        self._place: tuple[Batches, int] | None = None
        self._ended = False
        self._error: BaseException | None = None

    def reaches(self, step: int, *, short: bool) -> bool:
        """Whether this rank has real rows up to a step; `short` says if a last short batch will do.

        It may say no of any step but the next, and raises an error that lies there.
        """
        deadline = perf_counter() + _GATHER_SECONDS
        while self._real < step and not self._ended and (self._real <= self.step or perf_counter() < deadline):
            self._pull()
        if self._error is not None and self._real <= self.step:
            raise self._error
        return step <= (self._real if short else self._full)

    def _pull(self) -> None:
        try:
            group = next(self._groups, None)
        except Exception as error:
            group, self._error = None, error
        if group is not None:
            self._held.append(group)
            self._error, group.error = group.error, None
            self._place = self._place or (replace(group, items=[]), 0)
            self._real += 0 if group.filler else len(group.items)
            self._full += 0 if group.filler or group.short else len(group.items)
        self._ended |= group is None or group.filler or self._error is not None

    def take(self, step: int, notes: dict[str, Any]) -> Iterator[Batches]:
        empty = 0
        while self.step < step:
            if not self._held and self._error is None:
                self._pull()
            if not self._held:
                raise self._error or _miscounted()
            head = self._held[0].split(step - self.step)
            if not self._held[0].items:
                self._held.popleft()
            if (empty := 0 if head.items else empty + head.filler) > _MOST_EMPTY_FILLER:
                raise UsageError('With uneven="pad", a transform must yield a batch for one that is all padding.')
            self.step, head.notes = self.step + len(head.items), head.notes | notes
            self._place = (replace(head, items=[]), len(head.items)) if head.items else self._place
            yield head

    def state(self) -> Lanes:
        """After the steps that were passed on."""
        self.reaches(self.step + 1, short=True)
        assert self._place is not None
        return self._place[0].after(self._place[1])

    def rest(self, unbatched: Callable[[], Tally]) -> Batches:
        """Counts as dropped what is left: the steps that were made, and the rows that were not batched."""
        while not self._ended:
            self._pull()
        tally = Tally() if self._error is not None else unbatched()
        for group in self._held:
            if not group.filler:
                tally.add(group.tally)
                tally.count("dropped", sum(group.sizes))
        tally.counts = {name: count for name, count in tally.counts.items() if not name.startswith(SOURCE)}
        return Batches([], [], lambda _: {}, tally=tally, error=self._error)


def agreed_steps(
    pending: Pending, agreement: Agreement, topic: str, notes: dict[str, Any], *, need_all: bool, short: bool = True
) -> Iterator[Batches]:
    """Yields the steps that all ranks have, or without `need_all` that any has.

    Each vote is on a stride of steps. The stride halves when the vote fails, and they stop when one step fails.
    """
    start: Json = [pending.step, 1, 0]
    decided = agreement.latest(topic)
    while True:
        granted, stride, streak = decided or start
        yield from pending.take(granted, notes)
        if not stride:
            return

        def rule(yeses: int, ballots: int, granted: int = granted, stride: int = stride, streak: int = streak) -> Json:
            if not (yeses == ballots if need_all else yeses):
                return [granted, stride // 2, 0]
            return [granted + stride, min(stride * 2 if streak else stride, _MOST_STEPS_PER_VOTE), 1]

        decided = agreement.vote(topic, pending.reaches(granted + stride, short=short), rule)


def counted_steps(pending: Pending, end: int, pads: bool) -> Generator[Batches, None, None]:
    """Yields the steps up to an end that needs no vote, since it was worked out beforehand."""
    yield from pending.take(end, {"end": end})
    if pads and pending.reaches(pending.step + 1, short=True):
        raise _miscounted()


def warn_of_loss(rest: Batches, delivered: int, uneven: str, batch_size: int) -> Batches:
    dropped = rest.tally.counts.get("dropped", 0)
    if dropped > _WARN_ABOVE * (dropped + delivered) and (uneven == "drop" or dropped > batch_size):
        share = f"{dropped / (dropped + delivered):.1%} of its share"
        advice = 'partition="records" or uneven="pad" loses fewer' + ', as does "share"' * (uneven == "drop")
        rest.tally.warn([f'uneven="{uneven}" left out {dropped:,} records on this rank, {share}. {advice}.'])
    return rest


def _miscounted() -> UsageError:
    return UsageError(
        "This rank has another number of records than was counted for it, or than the ranks agreed on while it was "
        "away, so steps cannot be kept equal. If a stream's length varies between passes, use steps_per_epoch or "
        'uneven="allow".'
    )
