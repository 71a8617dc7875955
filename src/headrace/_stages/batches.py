"""What passes between the stages from batching on, and the one way to replay."""

from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, field
from typing import Any

from headrace._state.model import Lanes, Unfinished
from headrace._tally import Tally


@dataclass(slots=True)
class Batches:
    """Consecutive batches, which travel together since small ones leave no time for a call each.

    States are worked out only when asked for. A group may have no items, and then only carries its tally or its error.
    """

    items: list[Any]
    sizes: list[int]  # the real rows that each came of
    state_after: Callable[[int], Lanes]  # once the first n are delivered
    remake: Callable[[int], Unfinished] | None = None  # how to make item i again
    tally: Tally = field(default_factory=Tally)
    rank: int = 0  # with `number`, keys a transform's draws
    number: int = 0
    done: int = 0  # steps of the first batch that were delivered before a restart
    short: bool = False  # it is a last batch, of fewer rows than were wanted
    filler: bool = False  # it has no real row
    error: BaseException | None = None  # that comes after the items
    notes: dict[str, Any] = field(default_factory=dict)  # what later stages add to the position
    first: int = 0  # items that were split off before these

    def after(self, count: int) -> Lanes:
        return self.state_after(self.first + count)

    def split(self, count: int) -> "Batches":
        """Takes off the first `count` items, and the tally."""
        items, sizes, last = self.items[:count], self.sizes[:count], count >= len(self.items)
        head = Batches(items, sizes, self.state_after, self.remake, self.tally, self.rank, self.number, self.done)
        head.short, head.filler, head.notes, head.first = self.short, self.filler, self.notes, self.first
        head.error, self.error = (self.error, None) if last else (None, self.error)
        del self.items[:count], self.sizes[:count]
        self.tally, self.number, self.done, self.first = Tally(), self.number + len(items), 0, self.first + len(items)
        return head


def discard(groups: Iterator[Batches], count: int) -> Generator[Batches, None, int]:
    """Throws away the first `count` items, and what was counted on the way. Returns how many it did not find."""
    for group in groups:
        if count:
            head = group.split(count)
            count -= len(head.items)
            group.error = group.error or head.error
        if not count or group.error:
            yield group
    return count
