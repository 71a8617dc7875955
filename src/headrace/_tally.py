"""Counts and warnings that travel with the records, so that they take effect on delivery, not on reading ahead."""

import warnings
from collections import Counter
from collections.abc import Iterable

_MOST_WARNINGS = 20  # for one loader; damage beyond that is only counted


class Tally:
    __slots__ = ("counts", "warnings")

    def __init__(self) -> None:
        self.counts: dict[str, int] = {}
        self.warnings: list[str] = []

    def count(self, name: str, amount: int) -> None:
        if amount:
            self.counts[name] = self.counts.get(name, 0) + amount

    def warn(self, messages: Iterable[str]) -> None:
        self.warnings.extend(messages)

    def add(self, other: "Tally") -> None:
        for name, amount in other.counts.items():
            self.count(name, amount)
        self.warnings += other.warnings

    def take(self) -> "Tally":
        """Moves everything into a new tally."""
        taken = Tally()
        taken.counts, taken.warnings, self.counts, self.warnings = self.counts, self.warnings, {}, []
        return taken


class Totals:
    """Where tallies end, on the user's thread. Each warning is given once."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self._warned: set[str] = set()

    def add(self, tally: Tally) -> None:
        if tally.counts:
            self.counts.update(tally.counts)
        for message in tally.warnings:
            if message not in self._warned and len(self._warned) < _MOST_WARNINGS:
                self._warned.add(message)
                warnings.warn(message, stacklevel=4)
