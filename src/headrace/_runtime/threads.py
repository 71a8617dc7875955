"""A small thread pool, and background iteration. Every thread is a daemon, so none can keep a process alive."""

import atexit
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from queue import Empty, SimpleQueue
from typing import Any, Generic, TypeVar

from headrace._background import Running, abandon_when
from headrace._meter import Meter

T = TypeVar("T")

_PATIENCE = 1.0  # seconds that closing waits for running tasks; a stalled one is left behind


class Cancelled(BaseException):
    """Unwinds a background thread whose crew was closed."""


class Late(Exception):
    """A wait ran out. What was waited for may still come."""


class Crew:
    """All the threads of one pipeline."""

    def __init__(self, meter: Meter) -> None:
        self.closed = False
        self._meter = meter
        self._threads: list[threading.Thread] = []
        self._calls = Running()
        self._on_close: list[Callable[[], None]] = []
        self._lock = threading.RLock()
        _crews.add(self)

    def start(self, work: Callable[[], None]) -> None:
        def run() -> None:
            self._meter.attach()
            abandon_when(lambda: self.closed, self._calls)
            work()

        thread = threading.Thread(target=run, name="headrace", daemon=True)
        with self._lock:
            self._threads.append(thread)
            thread.start()

    def on_close(self, action: Callable[[], None]) -> None:
        with self._lock:
            if not self.closed:
                self._on_close.append(action)
                return
        action()

    def check(self) -> None:
        if self.closed:
            raise Cancelled

    def close(self) -> None:
        with self._lock:
            self.closed = True
            actions, self._on_close = self._on_close, []
            threads, self._threads = self._threads, []
        for action in actions:
            action()
        # The garbage collector can bring us here on one of our own threads, which the others may be waiting for.
        if threading.current_thread() not in threads:
            deadline = time.monotonic() + _PATIENCE
            for thread in threads:
                thread.join(max(deadline - time.monotonic(), 0))
            self._calls.wait(deadline)  # a process that is forked during a request cannot use the store


_crews: weakref.WeakSet[Crew] = weakref.WeakSet()


@atexit.register
def _close_all() -> None:
    for crew in list(_crews):
        crew.close()


class Task(Generic[T]):
    """A result that one thread makes and one other waits for."""

    __slots__ = ("_error", "_pending", "_value")

    def __init__(self) -> None:
        self._pending = threading.Lock()
        self._pending.acquire()
        self._error: BaseException | None = None

    def run(self, function: Callable[..., T], *arguments: Any) -> None:
        try:
            self._value = function(*arguments)
        except BaseException as error:
            self._error = error
        self._pending.release()

    def result(self, timeout: float | None = None) -> T:
        """Raises `Late` after `timeout` seconds."""
        if not self._pending.acquire(timeout=-1 if timeout is None else timeout):
            raise Late
        self._pending.release()
        if self._error is not None:
            raise self._error
        return self._value


class Pool:
    """Runs jobs in the order given. After the crew is closed they still run, and must then return at once."""

    def __init__(self, crew: Crew, size: int) -> None:
        self.crew, self.size = crew, size
        self._jobs: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._lock = threading.RLock()
        self._started = 0
        crew.on_close(self._close)

    def post(self, job: Callable[[], None]) -> None:
        with self._lock:
            if not self.crew.closed:
                self._jobs.put(job)
                if self._started < self.size:
                    self._started += 1
                    self.crew.start(self._work)
                return
        job()

    def submit(self, function: Callable[..., T], *arguments: Any) -> Task[T]:
        task: Task[T] = Task()

        def call() -> T:
            self.crew.check()
            return function(*arguments)

        self.post(lambda: task.run(call))
        return task

    def _work(self) -> None:
        while (job := self._jobs.get()) is not None:
            job()
            del job  # or an idle thread would keep its last records in memory

    def _close(self) -> None:
        with self._lock:
            for _ in range(self._started):
                self._jobs.put(None)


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
                if self._stopped or self._pool.crew.closed:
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
