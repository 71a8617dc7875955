"""Agreement through a process group's key-value store.

Collectives would not do: they would interleave with the user's own, and hang when one rank leaves its loop early.
"""

import contextlib
import itertools
import json
import os
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

from headrace._errors import StateError, UsageError, WorkerTimeoutError
from headrace._ranks.detect import Ranks, jax_client
from headrace._types import Json
from headrace._workers.threads import Scope

_YES = 1 << 32  # a ballot adds 1, and this much more for a yes
_FIRST_PAUSE, _LONGEST_PAUSE = 50e-6, 0.005
_FAREWELL = 5.0  # seconds
_JAX_WAIT_MS = 600_000
_loaders, _gatherings = itertools.count(), itertools.count()

Compare = Callable[[Json, str], str | None]


class Group:
    """One loader's link to its peers. Ranks must first iterate their loaders in the same order."""

    def __init__(self, ranks: Ranks) -> None:
        self.ranks = ranks
        self._prefix = f"headrace/{os.environ.get('TORCHELASTIC_RESTART_COUNT', 0)}/{next(_loaders)}"
        self._runs = itertools.count()
        self.store: Any = None
        if ranks.group == "torch":
            self.store = sys.modules["torch.distributed"].distributed_c10d._get_default_store()

    def next_run(self) -> str:
        return f"{self._prefix}/{next(self._runs)}"

    def first_word(self, key: str, value: Json) -> tuple[int, Json]:
        """Offers a value, and returns the rank and value of whoever offered one first. It never waits for a peer."""
        offer = json.dumps([self.ranks.rank, value])
        if self.store is not None:
            rank, first = json.loads(self.store.compare_set(key, "", offer))
        else:
            with contextlib.suppress(RuntimeError):  # the key is taken
                jax_client().key_value_set(key, offer)
            rank, first = json.loads(jax_client().blocking_key_value_get(key, 10_000))
        return rank, first

    def check_identity(self, identity: Json, compare: Compare) -> None:
        rank, first = self.first_word(f"{self._prefix}/identity", identity)
        if difference := compare(first, f"rank {rank}'s loader"):
            self.fail(difference)

    def fail(self, difference: str) -> None:
        message = f"The ranks disagree, as seen from rank {self.ranks.rank}: {difference}. All must load alike."
        if self.store is not None:
            self.store.set(f"{self._prefix}/error", message)
            self.store.add(f"{self._prefix}/errors", 1)
        raise StateError(message)

    def raise_if_failed(self) -> None:
        if self.store.add(f"{self._prefix}/errors", 0):
            raise StateError(self.store.get(f"{self._prefix}/error").decode())


class Votes:
    """One run's agreement. Votes are cast by the background thread, ahead of the steps that they decide."""

    def __init__(self, group: Group, run: str, scope: Scope, need_all: bool, start: Json) -> None:
        self._group, self._store, self._run, self._scope, self._need_all = group, group.store, run, scope, need_all
        self._round = 0
        self._left_at: list[int] = []  # for each rank that left: the first round that it did not vote in
        self._over = False
        self._lock = threading.RLock()
        scope.on_close(self._leave)
        rank, first = group.first_word(f"{run}/start", start)
        if first != start:
            group.fail(f"rank {rank} starts at epoch and batch {first}, and this one at {start}")

    def steps(self, ready: int, wanted: int) -> int:
        key = f"{self._run}/{self._round}"
        with self._lock:
            self._scope.check()
            ballots = self._store.add(key, 1 + _YES * (ready == wanted))
            self._round += 1
        # Whoever votes last knows that all have read the round before.
        if ballots % _YES == self._group.ranks.world and self._round > 1:
            self._store.delete_key(f"{self._run}/{self._round - 2}")
        yes, voters = divmod(self._wait_for_all(key, ballots), _YES)
        if yes == voters if self._need_all else yes:
            return wanted
        if wanted == 1:
            self._part()
        return 0

    def _wait_for_all(self, key: str, ballots: int) -> int:
        # Polling, because a blocking wait would hold the connection that the user's own calls go through.
        pause, limit = _FIRST_PAUSE, self._store.timeout.total_seconds()
        deadline = time.monotonic() + limit
        while ballots % _YES < self._group.ranks.world - sum(left < self._round for left in self._left_at):
            self._scope.check()
            time.sleep(pause)
            pause = min(pause * 1.5, _LONGEST_PAUSE)
            ballots = self._store.add(key, 0)
            if pause == _LONGEST_PAUSE:
                self._group.raise_if_failed()
                for index in range(len(self._left_at), self._store.add(f"{self._run}/left", 0)):
                    self._left_at.append(int(self._store.get(f"{self._run}/left/{index}")))
                if time.monotonic() > deadline:
                    raise WorkerTimeoutError(
                        f"Only {ballots % _YES} of {self._group.ranks.world} ranks reached this step within {limit:g} "
                        "seconds. Every rank must iterate the loader; for one that only this rank uses, pass "
                        "world_size=1."
                    )
        return int(ballots)

    def _part(self) -> None:
        """Rank 0 may host the store, so it stays until the others have read the last round."""
        self._over = True
        gone, deadline = self._store.add(f"{self._run}/gone", 1), time.monotonic() + _FAREWELL
        staying = self._group.ranks.world - len(self._left_at)
        while self._group.ranks.rank == 0 and gone < staying and time.monotonic() < deadline and not self._scope.closed:
            time.sleep(_LONGEST_PAUSE / 5)
            gone = self._store.add(f"{self._run}/gone", 0)

    def _leave(self) -> None:
        """Tells the others not to wait for this rank. They go on, and stay in step with each other."""
        with self._lock, contextlib.suppress(RuntimeError):  # the store may be gone already
            if not self._over:
                self._over = True
                self._store.set(f"{self._run}/left/{self._store.add(f'{self._run}/left', 1) - 1}", str(self._round))


def gather_states(state: dict[str, str], ranks: Ranks) -> list[Any]:
    """A collective call, made on the user's thread and in the user's order."""
    states: list[Any] = [state] * ranks.world
    if ranks.group == "torch":
        sys.modules["torch.distributed"].all_gather_object(states, state)
    elif ranks.group == "jax":
        client, prefix = jax_client(), f"headrace/states/{next(_gatherings)}"
        client.key_value_set(f"{prefix}/{ranks.rank}", json.dumps(state))
        keys = [f"{prefix}/{rank}" for rank in range(ranks.world)]
        states = [json.loads(client.blocking_key_value_get(key, _JAX_WAIT_MS)) for key in keys]
        client.wait_at_barrier(prefix, _JAX_WAIT_MS)
        client.key_value_delete(keys[ranks.rank])
    elif ranks.world > 1:
        raise UsageError(
            "all_ranks=True needs a live torch.distributed or JAX group with this loader's ranks. Without one, "
            "collect each rank's state_dict() into a list yourself."
        )
    return states
