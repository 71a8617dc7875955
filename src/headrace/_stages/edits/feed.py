"""A feed whose windows have been through a dataset's edits. It has no state of its own."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TypeVar

from headrace._order.options import Layout
from headrace._order.windows import Window, permute
from headrace._stages.edits.editor import Editor
from headrace._stages.feed import Feed, Pools
from headrace._types import Ints
from headrace._workers.ahead import Ahead
from headrace._workers.threads import Pool, Task

T = TypeVar("T")


class EditedFeed:
    def __init__(self, feed: Feed, editor: Editor, layout: Layout, pools: Pools) -> None:
        self._feed, self.note, self.refill = feed, feed.note, feed.refill
        map_all, permute_rows = partial(_map_all, pools.work), partial(_permute, layout)

        def next_window() -> Window | None:
            window = feed.get()
            return None if window is None else editor.edit(window, map_all, permute_rows)

        # One window is rewritten while the one before it is delivered.
        self._ahead = Ahead(Pool(1, pools.scope), iter(next_window, None), 1) if editor.rewrites else None
        self._next = next_window

    def get(self) -> Window | None:
        return self._next() if self._ahead is None else self._ahead.get()

    @property
    def ready(self) -> bool:
        return (self._ahead or self._feed).ready


def _map_all(pool: Pool, function: Callable[[int], T], items: Sequence[int]) -> Iterator[T]:
    """A few at a time, so that the units of the window being delivered do not queue behind all of them."""
    tasks: deque[Task[T]] = deque()
    for item in items:
        tasks.append(pool.submit(function, item))
        if len(tasks) > pool.size:
            yield tasks.popleft().result()
    while tasks:
        yield tasks.popleft().result()


def _permute(layout: Layout, rows: Ints, key: int) -> Ints:
    return permute(rows, layout._replace(record_group=max(len(rows), 1) if layout.record_group else 0), key)
