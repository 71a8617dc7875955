"""Draws rows from several sources. Its draws follow from the batch's number, so its state is only theirs."""

from collections.abc import Callable, Sequence

import numpy as np

from headrace._columns import select
from headrace._order.keys import derive, derive_each, permutation, uniform
from headrace._stages.rows import Rows, Taken
from headrace._state.model import Cursors
from headrace._tally import Tally
from headrace._types import Columns

SOURCE = "source "  # begins the name of each source's count


class Mixer:
    """Each place in a batch draws its source by weight. Places whose source has run out draw again from the rest."""

    def __init__(
        self,
        open_source: Callable[[int], Rows],
        cursors: Cursors,
        weights: Sequence[float],
        key: int,
        tally: Tally,
        join: Callable[[list[Columns]], Columns],
    ) -> None:
        self._sources = {index: open_source(index) for index, weight in enumerate(weights) if weight}
        self._join = join
        self._start, self._weights, self._key, self._tally = cursors, np.array(weights, np.float64), key, tally

    def cursors(self) -> Cursors:
        sources = self._sources
        return tuple(sources[i].cursors()[0] if i in sources else start for i, start in enumerate(self._start))

    def in_hand(self) -> int:
        return 0

    def peek(self, most: int) -> None:
        return None

    def take(self, count: int, number: int) -> Taken:
        key = derive(self._key, number)
        # Starting from all sources each time keeps a batch independent of when a source was found to be empty.
        weights, parts, rows = self._weights.copy(), [], 0
        while rows < count and weights.any():
            draws = uniform(derive_each(derive(key, int(np.count_nonzero(weights))), np.arange(count - rows)))
            bounds = np.cumsum(weights)
            for index, wanted in enumerate(np.bincount(np.searchsorted(bounds / bounds[-1], draws, "right")).tolist()):
                if wanted and (taken := self._sources[index].take(wanted)).rows:
                    parts.append(taken.columns)
                    rows += taken.rows
                    self._tally.count(f"{SOURCE}{index}", taken.rows)
                if wanted and taken.rows < wanted:
                    weights[index] = 0
        cursors = self.cursors()
        return Taken(select(self._join(parts), permutation(rows, key)) if rows else {}, rows, lambda _: cursors)

    def skip(self, count: int, number: int, batches: int) -> None:
        for each in range(number, number + batches):
            if not self.take(count, each).rows:
                return

    def drain(self) -> int:
        return sum(source.drain() for source in self._sources.values())

    def refill(self) -> bool:
        return False
