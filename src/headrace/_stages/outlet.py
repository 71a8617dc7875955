"""Runs some stages on a thread of their own, and hands on their batches in order."""

from collections import deque
from collections.abc import Callable, Iterator
from time import perf_counter

from headrace._stages.batches import Batches
from headrace._workers.ahead import Ahead
from headrace._workers.threads import Pool, Scope, Task


class Outlet:
    """A wait raises `Late` at its deadline, and may then be tried again."""

    def __init__(self, scope: Scope, made: Iterator[Batches | Task[Batches]], depth: Callable[[], int]) -> None:
        self.scope, self._depth = scope, depth
        self._ahead = Ahead(Pool(1, scope), made, depth())
        self._seen: deque[Batches | Task[Batches]] = deque()

    def get(self, deadline: float | None = None) -> Batches | None:
        if self._entry(0, deadline, wait=True, kept=0) is None:
            return None
        group = self._seen.popleft()
        assert isinstance(group, Batches)
        return group

    def __iter__(self) -> Iterator[Batches]:
        return iter(self.get, None)

    def upcoming(self, deadline: float | None, *, wait: bool = True) -> Batches | Task[Batches] | None:
        """The next group with an item or an error, which stays where it is. Without `wait`, it may be in the making."""
        index = 0
        while isinstance(entry := self._entry(index, deadline, wait, 1), Batches) and not (entry.items or entry.error):
            index += 1
        return entry

    def _entry(self, index: int, deadline: float | None, wait: bool, kept: int) -> Batches | Task[Batches] | None:
        if index == len(self._seen):
            self._ahead.resize(max(self._depth() - kept, 1))  # what stays here is also made ahead
            if (found := self._ahead.get(_left(deadline))) is None:
                return None
            self._seen.append(found)
        if wait and isinstance(entry := self._seen[index], Task):
            self._seen[index] = entry.result(_left(deadline))
        return self._seen[index]


def _left(deadline: float | None) -> float | None:
    return None if deadline is None else max(deadline - perf_counter(), 0)
