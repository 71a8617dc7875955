"""Thread pools. Every thread is a daemon, so none can keep a process alive.

A `Scope` owns the threads of one run. A task belongs to the scope of the thread that submitted it, also on a pool that
all loaders share. So closing a scope reaches all the work that was started for it: `pause` then raises `Cancelled`.
"""

import atexit
import operator
import os
import threading
import time
import weakref
from collections.abc import Callable, Collection
from queue import Empty, SimpleQueue
from typing import Any, Generic, TypeVar

from headrace import _native
from headrace._workers.meter import Meter

T = TypeVar("T")
R = TypeVar("R")

_POLL = 0.05  # seconds
_PATIENCE = 1.0  # seconds that closing waits for running tasks; a stalled one is left behind


class Cancelled(BaseException):
    """Unwinds work that no one waits for."""


class Late(Exception):
    """A wait ran out. What was waited for may still come."""


class Scope:
    """The threads and tasks of one run."""

    def __init__(self, meter: Meter) -> None:
        self.closed = False
        self.inherited = False  # this process is a fork, which has none of the threads and may find their locks held
        self.running: set[Task[Any]] = set()
        self._meter = meter
        self._threads: list[threading.Thread] = []
        self._on_close: list[Callable[[], None]] = []
        self._lock = threading.RLock()
        _scopes.add(self)

    def start(self, work: Callable[[], None]) -> None:
        def run() -> None:
            self._meter.attach()
            _local.scope = self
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
        if self.inherited:
            return
        with self._lock:
            self.closed = True
            actions, self._on_close = self._on_close, []
            threads, self._threads = self._threads, []
        for action in actions:
            action()
        # The garbage collector can bring us here on one of our own threads, which the others may be waiting for.
        if _local.scope is not self:
            deadline = time.monotonic() + _PATIENCE
            for thread in threads:
                thread.join(max(deadline - time.monotonic(), 0))
            for task in list(self.running):  # a process that is forked during a request cannot use the store
                task.wait(max(deadline - time.monotonic(), 0))


_scopes: weakref.WeakSet[Scope] = weakref.WeakSet()
_unscoped: "set[Task[Any]]" = set()  # the running tasks that no scope has


def _after_fork() -> None:
    _unscoped.clear()
    for scope in list(_scopes):
        scope.inherited = True


os.register_at_fork(after_in_child=_after_fork)


@atexit.register
def _close_all() -> None:
    """Python ends a thread wherever it next wants the GIL, which the native code of a library may not survive."""
    for scope in list(_scopes):
        scope.close()
    deadline = time.monotonic() + _PATIENCE
    while (left := deadline - time.monotonic()) > 0 and (tasks := list(_unscoped)):
        tasks[0].wait(left)
    if stalled := [each.ident for each in threading.enumerate() if each.ident and each.name.startswith("headrace")]:
        _native.park_at_exit(stalled)


class _Local(threading.local):
    scope: Scope | None = None
    pool: "Pool | None" = None  # that this thread works for
    cancelled: tuple[list[bool], ...] = ()  # a flag for the running task, and for each task that it came from


_local = _Local()


def pause(seconds: float) -> None:
    """Sleeps, unless or until this thread's work is cancelled."""
    end = time.monotonic() + seconds
    while not ((_local.scope and _local.scope.closed) or any(_local.cancelled)):
        if (left := end - time.monotonic()) <= 0:
            return
        time.sleep(min(left, _POLL))
    raise Cancelled


def _off_main_thread() -> bool:
    """Inside a client's native code, the main thread would not notice Ctrl-C."""
    return threading.current_thread() is not threading.main_thread()


class Task(Generic[T]):
    """A call that one thread runs and others wait for."""

    __slots__ = ("_call", "_cancelled", "_error", "_pending", "_scope", "_stealable", "_value")

    def __init__(self, function: Callable[..., T], arguments: tuple[Any, ...], scope: Scope | None) -> None:
        self._call = [(function, arguments)]
        self._scope, self._stealable = scope or _local.scope, scope is None
        self._cancelled: tuple[list[bool], ...] = ([], *_local.cancelled)
        self._error: BaseException | None = None
        self._pending = threading.Lock()
        self._pending.acquire()

    def cancel(self) -> None:
        self._cancelled[0].append(True)

    def run(self) -> None:
        try:
            function, arguments = self._call.pop()
        except IndexError:  # another thread got here first
            return
        outer, running = (_local.scope, _local.cancelled), self._scope.running if self._scope else _unscoped
        _local.scope, _local.cancelled = self._scope, self._cancelled
        running.add(self)
        try:
            pause(0)
            self._value = function(*arguments)
        except BaseException as error:
            self._error = error
        _local.scope, _local.cancelled = outer
        running.discard(self)
        self._pending.release()

    def wait(self, timeout: float | None = None) -> bool:
        if done := self._pending.acquire(timeout=-1 if timeout is None else timeout):
            self._pending.release()
        return done

    def result(self, timeout: float | None = None) -> T:
        """Raises `Late` after `timeout` seconds.

        A task that is still queued on a pool with no scope runs here, so that such tasks can wait for each other.
        """
        if self._stealable and timeout is None:
            if _off_main_thread():
                self.run()
            while not self.wait(4 * _POLL):
                pause(0)
        elif not self.wait(timeout):
            raise Late
        if self._error is not None:
            raise self._error
        return self._value


class Pool:
    """Up to `size` threads, which start jobs in the order given.

    The threads end with their `scope`. Jobs that come after that still run, and must return at once. Without a scope,
    a thread ends once it has been idle for `linger` seconds.
    """

    def __init__(self, size: int, scope: Scope | None = None, linger: float = 0.0) -> None:
        self.size, self.scope, self._linger = size, scope, None if scope else linger
        self.reset()
        if scope is not None:
            scope.on_close(self._close)

    def reset(self) -> None:
        """Forgets all threads and jobs, as a forked child must."""
        self._jobs: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._lock = threading.RLock()
        self._threads = self._unfinished = 0

    def post(self, job: Callable[[], None]) -> None:
        with self._lock:
            if self.scope is None or not self.scope.closed:
                self._jobs.put(job)
                self._unfinished += 1
                if self._threads < min(self._unfinished, self.size):
                    self._threads += 1
                    self._start_thread()
                return
        job()

    def submit(self, function: Callable[..., T], *arguments: Any) -> Task[T]:
        task = Task(function, arguments, self.scope)
        self.post(task.run)
        return task

    def call(self, function: Callable[[], T]) -> T:
        return self.map(operator.call, [function])[0]

    def map(self, function: Callable[[T], R], items: Collection[T]) -> list[R]:
        """Raises the error of the first item that has one, and then cancels the rest."""
        if len(items) == 1 and _off_main_thread():
            return list(map(function, items))
        tasks: list[Task[R]] = []
        try:
            tasks.extend(self.submit(function, item) for item in items)
            return [task.result() for task in tasks]
        finally:
            for task in tasks:
                task.cancel()

    def _start_thread(self) -> None:
        if self.scope is None:
            threading.Thread(target=self._work, name="headrace-call", daemon=True).start()
        else:
            self.scope.start(self._work)

    def _work(self) -> None:
        _local.pool = self
        while True:
            try:
                job = self._jobs.get(timeout=self._linger)
            except Empty:
                with self._lock:
                    if self._unfinished < self._threads:
                        self._threads -= 1
                        return
                continue
            if job is None:
                return
            job()
            del job  # or an idle thread would keep its last result in memory
            with self._lock:
                self._unfinished -= 1

    def _close(self) -> None:
        with self._lock:
            for _ in range(self._threads):
                self._jobs.put(None)


def with_idle_threads(work: Callable[[], None], most: int) -> None:
    """Runs `work` here, and on the threads of this one's pool that fall idle meanwhile: on `most` threads in all.

    Each call of `work` must take what is left of a common job.
    """
    pool = _local.pool
    helpers = [pool.submit(work) for _ in range(min(pool.size, most) - 1)] if pool else []
    try:
        work()
    finally:
        for task in helpers:
            task.run()  # if no thread has yet, so that this never waits for a place in the pool
            task.wait()
    for task in helpers:
        task.result()


class SharedPool(Pool):
    """The main thread, which cannot run its own tasks, gets threads that stalled background work cannot use up."""

    def reset(self) -> None:
        super().reset()
        self._for_main = Pool(self.size, linger=self._linger or 0.0)

    def post(self, job: Callable[[], None]) -> None:
        if _off_main_thread():
            super().post(job)
        else:
            self._for_main.post(job)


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
