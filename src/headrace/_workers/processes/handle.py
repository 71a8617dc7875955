"""The loader's side of one worker process."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any

from headrace._errors import WorkerError
from headrace._workers.processes.channel import Channel, Parcel
from headrace._workers.processes.pickling import Shared

# A new interpreter: it neither forks this one nor runs the user's script again.
_PROGRAM = (
    "import json, sys; sys.path[:], numbers = json.loads(sys.argv.pop()); "
    "from headrace._workers.processes.worker import main; main(*numbers)"
)
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
# Otherwise glibc gives a batch's freed examples back to the system, and the next batch faults every page in again.
_WARM_HEAP = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(128 << 20)}


class WorkerProcess:
    """Calls from any thread are answered in the order sent."""

    def __init__(self, name: str, shared: Shared, payload: int, index_at: int, died: Callable[[str], None]) -> None:
        self._name, self._died = name, died
        self._link, theirs = socket.socketpair()
        self._link.setblocking(True)  # whatever the default timeout is
        self._channel = Channel(self._link, shared)
        self._sending = threading.Lock()
        self._waiting: deque[SimpleQueue[Parcel | None]] = deque()
        self._listening = True
        self._ended = threading.Event()
        self._fault: Exception | None = None
        self.calls = 0  # under way
        self.residents: set[int] = set()  # the objects that it keeps for the loader
        self.departed: deque[int] = deque()  # those that it has yet to drop; finalizers add to it
        started: SimpleQueue[Any] = SimpleQueue()
        with theirs:
            numbers = [os.getpid(), theirs.fileno(), payload, index_at]
            threading.Thread(target=self._keep, args=(numbers, started), name="headrace", daemon=True).start()
            outcome = started.get()
        if isinstance(outcome, Exception):
            self._link.close()
            raise WorkerError(f"{name} could not be started: {outcome}") from outcome
        self.pid: int = outcome
        self._listener = threading.Thread(target=self._listen, name="headrace", daemon=True)
        self._listener.start()

    def _keep(self, numbers: list[int], started: SimpleQueue[Any]) -> None:
        """Linux kills the worker when the thread that started it ends, so this one stays."""
        try:
            process = subprocess.Popen(
                [sys.executable, "-u", "-c", _PROGRAM, json.dumps([list(map(str, sys.path)), numbers])],
                stdin=subprocess.DEVNULL,
                pass_fds=numbers[1:3],
                env=_ONE_THREAD | _WARM_HEAP | dict(os.environ),
                process_group=0,  # Ctrl-C is for the loader to handle
            )
        except Exception as error:
            started.put(error)
            return
        started.put(process.pid)
        status = process.wait()
        with contextlib.suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)  # whatever it started itself
        self._died(f"{self._name} (process {process.pid}) {self._account(status)}")
        self._ended.set()
        self.hang_up()

    def _account(self, status: int) -> str:
        if self._fault is not None:
            return f"sent a batch that could not be received: {self._fault}"
        if status >= 0:
            return f"exited with status {status}. Look for a call to exit, or for its message on stderr."
        name = next((each.name for each in signal.Signals if each == -status), f"signal {-status}")
        if name == "SIGKILL":
            return "was killed by SIGKILL. If memory ran out, use fewer processes or smaller batches."
        return f"was killed by {name}. Run with processes=0 to find the cause."

    def _listen(self) -> None:
        try:
            while True:
                parcel = self._channel.receive()
                self._waiting.popleft().put(parcel)
                del parcel
        except (EOFError, ConnectionError):
            pass
        except Exception as error:
            self._fault = error
            self.kill()
        if not self._ended.wait(2):
            self.kill()
            self._ended.wait(2)
        with self._sending:
            self._listening = False
            self._channel.close()
        while self._waiting:
            self._waiting.popleft().put(None)

    def ask(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Parcel | None:
        """Waits for the answer. None if the worker is gone."""
        answer: SimpleQueue[Parcel | None] = SimpleQueue()
        with self._sending:
            if not self._listening:
                return None
            departed = [self.departed.popleft() for _ in range(len(self.departed))]
            packed = self._channel.pack((function, arguments, departed))
            self._waiting.append(answer)
            try:
                self._channel.send(*packed)
            except ConnectionError:
                pass  # the listener learns why
            except BaseException:
                self.kill()  # half a message may have been sent
                raise
            del packed
        return answer.get()

    def hang_up(self) -> None:
        """An idle worker then exits in good order."""
        with contextlib.suppress(OSError):
            self._link.shutdown(socket.SHUT_RDWR)

    def kill(self) -> None:
        if not self._ended.is_set():
            with contextlib.suppress(OSError):
                os.kill(self.pid, signal.SIGKILL)

    def wait(self, seconds: float) -> None:
        # The garbage collector can bring us here on any thread.
        if threading.current_thread() is not self._listener:
            self._listener.join(max(seconds, 0))
