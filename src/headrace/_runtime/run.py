"""The consumer's side of a pipeline: what has been delivered, and what was counted on the way."""

import warnings
from collections import Counter, deque
from time import perf_counter
from typing import Any

from headrace._runtime.pipeline import Delivery, Job, Pipeline
from headrace._runtime.progress import Progress
from headrace._tally import Tally
from headrace._workers.meter import Meter

_MOST_WARNINGS = 20  # for one loader; damage beyond that is only counted


class Ledger:
    """A loader's totals over all its runs."""

    def __init__(self) -> None:
        self.meter = Meter()
        self.counts: Counter[str] = Counter()
        self._warned: set[str] = set()
        self._elapsed = 0.0
        self._since: float | None = None

    def elapsed(self) -> float:
        """Seconds spent inside iterations."""
        return self._elapsed + (0.0 if self._since is None else perf_counter() - self._since)

    def start_clock(self) -> None:
        self._elapsed, self._since = self.elapsed(), perf_counter()

    def stop_clock(self) -> None:
        self._elapsed, self._since = self.elapsed(), None

    def add(self, tally: Tally) -> None:
        self.counts.update(tally.counts)
        for message in tally.warnings:
            if message not in self._warned and len(self._warned) < _MOST_WARNINGS:
                self._warned.add(message)
                warnings.warn(message, stacklevel=4)


class Run:
    """The loader takes `items[index]` and advances `index` itself, since small batches leave no time for a call."""

    def __init__(self, job: Job, start: Progress, ledger: Ledger) -> None:
        self.pipeline = Pipeline(job, start, ledger.meter)
        self.items: list[Any] = []
        self.index = 0
        self._start, self._ledger = start, ledger
        self._current: Delivery | None = None
        self._looked_at: deque[Delivery] = deque()
        self._steps = self._records = 0  # before the current delivery

    @property
    def steps(self) -> int:
        return self._steps + self.index

    @property
    def records(self) -> int:
        return self._records + (self._current.records_in(self.index) if self._current and self.index else 0)

    def progress(self) -> Progress:
        return self._current.progress_after(self.index) if self._current and self.index else self._start

    def advance(self) -> bool:
        """Moves on to the next items, once the current ones are used up. False at the end."""
        while (delivery := self._looked_at.popleft() if self._looked_at else self.pipeline.next()) is not None:
            for action in delivery.tally.actions:
                action()
            if delivery.tally.counts or delivery.tally.warnings:
                self._ledger.add(delivery.tally)
            if delivery.items:
                self._steps, self._records = self.steps, self.records
                self._current, self.items, self.index = delivery, delivery.items, 0
                return True
        return False

    def close(self) -> None:
        self.pipeline.close()

    def upcoming(self) -> list[Any]:
        """The next item alone in a list, or an empty list at the end. It waits, and changes nothing."""
        if self.index < len(self.items):
            return [self.items[self.index]]
        while not (self._looked_at and self._looked_at[-1].items):
            if (delivery := self.pipeline.next()) is None:
                return []
            self._looked_at.append(delivery)
        return self._looked_at[-1].items[:1]
