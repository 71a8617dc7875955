"""Changes a store's text, through conflicts with other workers and through outages."""

import random
import time
from collections.abc import Callable
from typing import Self, TypeVar

from headrace._coordination.address import Address
from headrace._coordination.sqlite import SQLiteStore
from headrace._coordination.store import JobStore, Snapshot, Unreachable
from headrace._coordination.zookeeper import ZooKeeperStore
from headrace._errors import WorkerTimeoutError

T = TypeVar("T")

STORES: dict[str, Callable[[Address], JobStore]] = {"sqlite": SQLiteStore, "zk": ZooKeeperStore}
_FIRST_PAUSE, _LONGEST_PAUSE = 0.002, 0.05
_jitter = random.SystemRandom()  # it neither follows nor disturbs the user's seed


class Client:
    def __init__(self, address: Address, worker: str | None = None) -> None:
        """With a `worker`, it enrols that name whenever the store does not list it."""
        self.address, self._worker = address, worker
        self._store = STORES[address.scheme](address)
        self._closed = False

    def update(self, change: Callable[[Snapshot], tuple[bytes, T]], timeout: float | None = None) -> T:
        """`change` returns the new text and a result. It may be run again, even after its text was written."""
        timeout = min(timeout or self.address.timeout, self.address.timeout)
        deadline, pause, problem = time.monotonic() + timeout, _FIRST_PAUSE, "other workers kept it busy"

        def patience() -> float:
            return max(deadline - time.monotonic(), 0.001)

        while time.monotonic() < deadline and not self._closed:
            try:
                snapshot = self._store.read(patience())
                if self._worker is not None and self._worker not in snapshot.alive:
                    self._store.enrol(self._worker, patience())
                    snapshot = snapshot._replace(alive={*snapshot.alive, self._worker})
                text, result = change(snapshot)
                if text == snapshot.text or self._store.swap(text, snapshot.version, patience()):
                    return result
            except Unreachable as error:
                problem = str(error)
            time.sleep(min(_jitter.uniform(0, pause), patience()))
            pause = min(2 * pause, _LONGEST_PAUSE)
        raise WorkerTimeoutError(
            f"The coordinator {self.address.url} did not answer within {timeout:g} seconds: {problem}. Check that it "
            "is up and can be reached; to wait longer, add timeout=SECONDS to its URL's query."
        )

    def close(self) -> None:
        self._closed = True
        self._store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
