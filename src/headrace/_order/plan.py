"""The passes over one source, and each rank's share of them."""

from collections.abc import Sequence
from functools import cache, lru_cache, partial
from typing import NamedTuple

from headrace._order.cursor import Slice, WindowStart
from headrace._order.division import Counts, Division
from headrace._order.keys import derive
from headrace._order.options import OrderOptions, lay_out
from headrace._order.share import Share
from headrace._records.source import Source


class Counted(NamedTuple):
    source: Source
    counts: Counts
    rewritten: bool = False  # its windows become other rows


class Plan:
    """One pass over a source, for any rank of any world size."""

    def __init__(self, data: Counted, options: OrderOptions, key: int, number: int) -> None:
        self.source, self.options, self.number, self.key = data.source, options, number, derive(key, number)
        self.rewritten, profile = data.rewritten, self.source.profile()
        self.layout = lay_out(options, profile, max(self.source.row_bytes(), 1) if data.rewritten else 0)
        whole = options.lanes is not None and profile.interleave > 1
        self.division = cache(partial(Division, self.source.shards(), data.counts, options, whole, self.key))
        self._shares: dict[tuple[int, int], Share] = {}

    def share(self, rank: int, world: int) -> Share:
        if (rank, world) not in self._shares:
            self._shares[rank, world] = Share(self.division(world), self.options, self.layout, self.key, rank)
        return self._shares[rank, world]

    def start(self, rank: int, world: int) -> WindowStart:
        weight = self.share(rank, world).weight
        return WindowStart(self.number, rank, 0, (Slice(rank, world, 0, weight),) if weight else ())


class Schedule:
    """The plans of one source in one epoch: one, or with `repeat` one after another."""

    def __init__(
        self, data: Counted, options: OrderOptions, key: int, earlier: Sequence[tuple[int, Counted]] = ()
    ) -> None:
        """`key` stands for the seed, the epoch and the source's place in a mix.

        `earlier` has the data as it was before files were added, each with the first pass that no longer reads it.
        """
        self.source, self.options = data.source, options

        def plan(number: int) -> Plan:
            counted = next((old for until, old in earlier if number < until), data)
            return Plan(counted._replace(rewritten=data.rewritten), options, key, number)

        self.plan = lru_cache(maxsize=4)(plan)
