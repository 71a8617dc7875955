"""Background iteration."""

import threading
from collections.abc import Iterator
from queue import Empty, SimpleQueue
from typing import Generic, TypeVar

from headrace._workers.threads import Cancelled, Late, Pool

T = TypeVar("T")


class _End:
    def __init__(self, error: BaseException | None) -> None:
        self.error = error


class Ahead(Generic[T]):
    """Runs an iterator up to `depth` items ahead of its reader, on a pool. Its error arrives after its items."""

    def __init__(self, pool: Pool, items: Iterator[T], depth: int) -> None:
        self._pool, self._items = pool, items
        self._ready: SimpleQueue[T | _End] = SimpleQueue()
        self._lock = threading.Lock()
        self._depth, self._credit, self._running, self._stopped = depth, depth, True, False
        self._end: _End | None = None
        pool.post(self._pump)

    def _pump(self) -> None:
        while True:
            try:
                if self._stopped or (self._pool.scope and self._pool.scope.closed):
                    raise Cancelled
                self._ready.put(next(self._items))
            except BaseException as error:
                self._items = iter(())
                self._ready.put(_End(None if isinstance(error, StopIteration) else error))
                return
            with self._lock:
                self._credit -= 1
                if self._credit <= 0:
                    self._running = False
                    return

    def resize(self, depth: int) -> None:
        """Takes effect with the next `get`."""
        with self._lock:
            self._depth, self._credit = depth, self._credit + depth - self._depth

    def stop(self) -> None:
        self._stopped = True

    @property
    def ready(self) -> bool:
        return not self._ready.empty()

    def get(self, timeout: float | None = None) -> T | None:
        """The next item, or None at the end. Raises `Late` after `timeout` seconds."""
        try:
            item = self._end or self._ready.get(timeout=timeout)
        except Empty:
            raise Late from None
        if isinstance(item, _End):
            self._end = item
            if item.error is not None:
                raise item.error
            return None
        with self._lock:
            self._credit += 1
            idle = not self._running and self._credit > 0
            self._running |= idle
        if idle:
            self._pool.post(self._pump)
        return item

    def __iter__(self) -> "Ahead[T]":
        return self

    def __next__(self) -> T:
        if (item := self.get()) is None:
            raise StopIteration
        return item
