"""A loader's worker processes. They are started on first use, and kept between epochs."""

import itertools
import os
import pickle
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from headrace._errors import UsageError, WorkerError
from headrace._workers.grouping import Grouping
from headrace._workers.meter import charge
from headrace._workers.processes import here
from headrace._workers.processes.channel import lay_out
from headrace._workers.processes.failure import Failure
from headrace._workers.processes.handle import WorkerProcess
from headrace._workers.processes.memory import anonymous_file
from headrace._workers.processes.pickling import FirstPacker, Shared

_BYTES_AHEAD = 256 << 20  # of finished batches, for each process
_CALL_SECONDS = 0.01
_GRACE, _PATIENCE = 1.0, 1.0  # seconds for workers to exit by themselves, and then to die


class Team:
    """The workers from one start to the next stop. If one dies, all calls fail."""

    def __init__(self, count: int, objects: Sequence[Any]) -> None:
        self.pid = os.getpid()
        self.workers: list[WorkerProcess] = []
        self.trouble: str | None = None
        self.lock = threading.Lock()  # for choosing a worker
        shared, payload, index_at = _publish(objects)
        try:
            for index in range(count):
                self.workers.append(WorkerProcess(f"Worker {index} of {count}", shared, payload, index_at, self._fail))
        except BaseException:
            self.stop()
            raise
        finally:
            os.close(payload)
        self._shared = shared  # keeps the objects that workers name alive

    def _fail(self, trouble: str) -> None:
        if self.trouble is None:
            self.trouble = trouble
            for worker in self.workers:
                worker.kill()

    def call(
        self, worker: WorkerProcess | None, function: Callable[..., Any], *arguments: Any
    ) -> tuple[Any, int, float]:
        """The result, its size in bytes, and the worker's seconds. None stands for the least busy worker."""
        with self.lock:
            worker = worker or min(self.workers, key=lambda each: each.calls)
            worker.calls += 1
        try:
            parcel = None if self.trouble else worker.ask(function, arguments)
        finally:
            with self.lock:
                worker.calls -= 1
        if parcel is None:
            raise WorkerError(self.trouble or f"Worker process {worker.pid} stopped answering.")
        result, seconds = parcel.open()
        charge("transform", seconds)
        if isinstance(result, Failure):
            raise result.error()
        return result, parcel.size, seconds

    def stop(self) -> None:
        self.trouble = self.trouble or "The loader's worker processes were stopped."
        for step, seconds in ((WorkerProcess.hang_up, _GRACE), (WorkerProcess.kill, _PATIENCE)):
            deadline = time.monotonic() + seconds
            for worker in self.workers:
                step(worker)
            for worker in self.workers:
                worker.wait(deadline - time.monotonic())


def _publish(objects: Sequence[Any]) -> tuple[Shared, int, int]:
    """Writes the objects to a file that each worker maps: their large arrays, then the pickle."""
    packer = FirstPacker()
    try:
        body, buffers = packer.pack((objects, packer.classes, packer.submodules))  # these fill as objects are pickled
    except Exception as error:
        raise UsageError(
            f"With processes=, the dataset and the functions are sent to the workers, but they cannot be pickled: "
            f"{error}. Open files, connections and locks on first use instead of keeping them in the object."
        ) from error
    by_token = {id(each): each for each in (*objects, *packer.classes)}
    starts = lay_out(buffers)
    bounds = [(start, start + len(each)) for start, each in zip(starts, buffers, strict=False)]
    index = pickle.dumps((body, bounds, [id(each) for each in (*objects, *packer.classes)]))
    size = starts[-1] + len(index)
    try:
        payload = anonymous_file(size)
    except OSError as error:
        raise WorkerError(
            f"Sending the dataset to the workers needs {size:,} bytes of shared memory: {error}"
        ) from None
    with open(payload, "wb", closefd=False) as file:
        for start, data in zip(starts, [*(each.data for each in buffers), memoryview(index)], strict=True):
            file.seek(start)
            file.write(data)
    return Shared(by_token), payload, starts[-1]


class Resident:
    """An object that lives in one worker for as long as this handle does."""

    def __init__(self, team: Team, worker: WorkerProcess, number: int) -> None:
        self._team, self._worker, self._number = team, worker, number
        worker.residents.add(number)
        weakref.finalize(self, _depart, worker, number).atexit = False

    def make(self, make: Callable[..., Any], *arguments: Any) -> None:
        self._team.call(self._worker, here.settle, self._number, make, *arguments)

    def call(self, method: Callable[[Any], Any]) -> Any:
        return self._team.call(self._worker, here.visit, self._number, method)[0]


def _depart(worker: WorkerProcess, number: int) -> None:
    worker.residents.discard(number)
    worker.departed.append(number)


class Processes:
    """They are stopped when `owner` is collected, if not before."""

    def __init__(self, owner: object, count: int) -> None:
        self.count = count
        weakref.finalize(owner, self.stop)
        self._objects: list[Any] = []
        self._team: Team | None = None
        self._numbers = itertools.count()
        self.grouping = Grouping(_CALL_SECONDS)

    def share(self, *objects: Any) -> None:
        """Each worker gets its own copy of these when it starts. Calls then only name them."""
        self._objects += objects

    @property
    def team(self) -> Team | None:
        """None unless this process has started them."""
        team = self._team
        return team if team is not None and team.pid == os.getpid() else None

    def start(self) -> None:
        if self.team is None and self._objects:
            self._team = Team(self.count, self._objects)

    def stop(self) -> None:
        team, self._team = self.team, None
        if team is not None:
            team.stop()

    def _running(self) -> Team:
        if (team := self.team) is None:
            raise WorkerError("The loader's worker processes were stopped.")
        return team

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Runs a function in the least busy worker, and waits for it."""
        return self._running().call(None, function, *arguments)[0]

    def make_batches(self, count: int, function: Callable[..., Any], *arguments: Any) -> Any:
        """Like `call`, for `count` batches."""
        result, size, seconds = self._running().call(None, function, *arguments)
        self.grouping.note(count, size, seconds)
        return result

    def settle(self, make: Callable[..., Any], *arguments: Any) -> Resident:
        """Makes an object in the worker that keeps fewest."""
        team = self._running()
        with team.lock:
            resident = Resident(team, min(team.workers, key=lambda each: len(each.residents)), next(self._numbers))
        resident.make(make, *arguments)
        return resident

    def depth(self, prefetch: int) -> int:
        """How many calls may be answered or under way. With two each, workers never wait for their next."""
        fitting = _BYTES_AHEAD * self.count // (self.grouping.call_bytes or _BYTES_AHEAD)
        return max(min(prefetch + 2 * self.count, fitting), 1)
