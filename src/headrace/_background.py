"""Calls that run on daemon threads, and learn when no one wants their result any more."""

import operator
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Collection
from functools import partial
from typing import Any, Generic, TypeVar

T = TypeVar("T")
R = TypeVar("R")

_POLL = 0.05  # seconds


class Abandoned(BaseException):
    """Unwinds work that no one waits for."""


class Running:
    """The calls under way for one owner, however deeply they were started."""

    def __init__(self) -> None:
        self.calls: set[Call[Any]] = set()
        self._pid = os.getpid()

    def wait(self, deadline: float) -> None:
        """For calls that were abandoned. One of their own threads does not wait, since they may be waiting for it."""
        if _local.running is self or self._pid != os.getpid():
            return
        for call in list(self.calls):
            call.done.wait(max(deadline - time.monotonic(), 0))


class _Local(threading.local):
    abandoned: Callable[[], bool] = staticmethod(lambda: False)
    running = Running()


_local = _Local()


def abandon_when(condition: Callable[[], bool], running: Running) -> None:
    """Once it holds, `pause` raises in this thread and in all calls started from it. `running` keeps track of those."""
    _local.abandoned, _local.running = condition, running


def pause(seconds: float) -> None:
    end = time.monotonic() + seconds
    while not _local.abandoned():
        if (left := end - time.monotonic()) <= 0:
            return
        time.sleep(min(left, _POLL))
    raise Abandoned


class ProcessLock:
    """A reentrant lock that a forked child finds free, since the thread that held it is not there."""

    def __init__(self) -> None:
        self._locks: dict[int, threading.RLock] = {}

    def __enter__(self) -> None:
        self._locks.setdefault(os.getpid(), threading.RLock()).acquire()

    def __exit__(self, *error: object) -> None:
        self._locks[os.getpid()].release()

    def __reduce__(self) -> tuple[Any, ...]:
        return ProcessLock, ()


def _may_run_calls() -> bool:
    """Inside a client's native code, the main thread would not notice Ctrl-C."""
    return threading.current_thread() is not threading.main_thread()


class Call(Generic[T]):
    def __init__(self, function: Callable[[], T]) -> None:
        self._function: Callable[[], T] | None = function
        self._claim, self.done = threading.Lock(), threading.Event()
        self._caller_abandoned, self._running, self._dropped = _local.abandoned, _local.running, False
        self._error: BaseException | None = None

    def drop(self) -> None:
        self._dropped = True

    def run(self) -> None:
        """Does nothing if another thread got here first."""
        if not self._claim.acquire(blocking=False):
            return
        function, self._function = self._function, None
        outer = _local.abandoned, _local.running
        abandon_when(lambda: self._dropped or self._caller_abandoned(), self._running)
        self._running.calls.add(self)
        try:
            pause(0)
            assert function is not None
            self._value = function()
        except BaseException as error:
            self._error = error
        finally:
            abandon_when(*outer)
            self._running.calls.discard(self)
            self.done.set()

    def result(self) -> T:
        """A call that is still queued runs here, so that calls can wait for calls."""
        if _may_run_calls():
            self.run()
        while not self.done.wait(_POLL * 4):
            pause(0)
        if self._error is not None:
            raise self._error
        return self._value


class Workers:
    """Up to `size` threads, which start calls in the order given and end when idle for `linger` seconds."""

    def __init__(self, size: int, linger: float = 0.0) -> None:
        self._size, self._linger = size, linger
        self.reset()

    def reset(self) -> None:
        """Forgets all threads and calls, as a forked child must."""
        self._queue: deque[Call[Any]] = deque()
        self._wake = threading.Condition()
        self._threads = self._idle = 0

    def start(self, function: Callable[[], T]) -> Call[T]:
        call = Call(function)
        with self._wake:
            self._queue.append(call)
            self._wake.notify()
            grow = len(self._queue) > self._idle and self._threads < self._size
            self._threads += grow
        if grow:
            threading.Thread(target=self._work, name="headrace-call", daemon=True).start()
        return call

    def call(self, function: Callable[[], T]) -> T:
        return self.map(operator.call, [function])[0]

    def map(self, function: Callable[[T], R], items: Collection[T]) -> list[R]:
        """Raises the error of the first item that has one, and then drops the rest."""
        if len(items) == 1 and _may_run_calls():
            return list(map(function, items))
        calls: list[Call[R]] = []
        try:
            calls.extend(self.start(partial(function, item)) for item in items)
            return [call.result() for call in calls]
        finally:
            for call in calls:
                call.drop()

    def _work(self) -> None:
        while True:
            with self._wake:
                self._idle += 1
                self._wake.wait_for(lambda: self._queue, self._linger)
                self._idle -= 1
                if not self._queue:
                    self._threads -= 1
                    return
                call = self._queue.popleft()
            call.run()
            del call  # or an idle thread would keep its result in memory


class SharedWorkers(Workers):
    """The main thread, which cannot run its own calls, gets threads that stalled background work cannot use up."""

    def reset(self) -> None:
        super().reset()
        self._for_main = Workers(self._size, self._linger)

    def start(self, function: Callable[[], T]) -> Call[T]:
        return super().start(function) if _may_run_calls() else self._for_main.start(function)
