"""A feed whose windows have been through a dataset's edits. It has no state of its own."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from headrace._order.options import Layout
from headrace._order.windows import Window, permute
from headrace._stages.edits.editor import Editor
from headrace._stages.feed import Feed, Pools
from headrace._types import Ints
from headrace._workers.ahead import Ahead
from headrace._workers.threads import Pool

T = TypeVar("T")


class EditedFeed:
    def __init__(self, feed: Feed, editor: Editor, layout: Layout, pools: Pools) -> None:
        self._editor, self._layout, self._pool = editor, layout, pools.work
        self._feed, self.note, self.refill = feed, feed.note, feed.refill
        # One window is rewritten while the one before it is delivered.
        self._ahead = Ahead(Pool(1, pools.scope), iter(self._next, None), 1) if editor.rewrites else None

    @property
    def ready(self) -> bool:
        return (self._ahead or self._feed).ready

    def get(self) -> Window | None:
        return self._next() if self._ahead is None else self._ahead.get()

    def _next(self) -> Window | None:
        window = self._feed.get()
        return None if window is None else self._editor.edit(window, self._map_all, self._permute)

    def _map_all(self, function: Callable[[int], T], items: Sequence[int]) -> Iterator[T]:
        """A few at a time, so that the units of the window being delivered do not queue behind all of them."""
        tasks = [self._pool.submit(function, item) for item in items[: self._pool.size + 1]][::-1]
        for item in items[self._pool.size + 1 :]:
            yield tasks.pop().result()
            tasks.insert(0, self._pool.submit(function, item))
        while tasks:
            yield tasks.pop().result()

    def _permute(self, rows: Ints, key: int) -> Ints:
        layout = self._layout
        return permute(rows, layout._replace(record_group=max(len(rows), 1) if layout.record_group else 0), key)
