"""A loader's link to the other ranks, through the process group's key-value store.

Collectives would not do: they would interleave with the user's own, and hang when one rank leaves its loop early.
"""

import contextlib
import itertools
import json
import os
import sys
import threading
import warnings
from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

from headrace._errors import StateError, UsageError
from headrace._ranks.detect import Ranks, jax_client
from headrace._types import Json

SOUND = b"-"  # in a loader's error key, until a rank finds a disagreement
_JAX_WAIT_MS = 600_000
_jax_loaders, _gatherings = itertools.count(), itertools.count()


class Attempt:
    """Keeps the keys of one start of a job apart from those of the start before, which a launcher may leave behind.

    Nodes count their restarts differently, so the ranks number the attempts themselves. Each process signs in to the
    latest attempt once. One that finds its rank already signed in knows that attempt to be over, and opens the next.
    """

    def __init__(self, store: Any, ranks: Ranks) -> None:
        self.store, self.key, self._rank = store, f"headrace/{ranks.world}/attempt", ranks.rank
        self.loaders = itertools.count()
        self.number, self._lock = b"", threading.Lock()
        self.follow()

    def follow(self) -> None:
        with self._lock:
            while (latest := self.store.compare_set(self.key, "", "0")) != self.number:
                if self.store.add(f"{self.key}/{int(latest)}/rank/{self._rank}", 1) == 1:
                    self.number = latest
                else:
                    self.store.compare_set(self.key, latest, str(int(latest) + 1))


_attempts: WeakKeyDictionary[Any, Attempt] = WeakKeyDictionary()  # a group that is destroyed must free its store


def _attempt(store: Any, ranks: Ranks) -> Attempt:
    world = sys.modules["torch.distributed"].group.WORLD
    if world not in _attempts:
        _attempts[world] = Attempt(store, ranks)
    return _attempts[world]


class Group:
    """Ranks must first iterate their loaders in the same order."""

    def __init__(self, ranks: Ranks, attempt: Attempt | None) -> None:
        self.ranks, self.attempt = ranks, attempt
        self._number = next(attempt.loaders if attempt else _jax_loaders)
        self.epochs = itertools.count()  # that it has begun to agree on

    @property
    def prefix(self) -> str:
        attempt = self.attempt
        return f"{attempt.key}/{int(attempt.number)}/{self._number}" if attempt else f"headrace/{self._number}"

    def check(self, name: str, value: Json, differs: Callable[[Json, int], str | None]) -> None:
        """Compares a value with that of whichever rank offered one first. It never waits for a peer."""
        key, offer = f"{self.prefix}/{name}", json.dumps([self.ranks.rank, value])
        if self.attempt is not None:
            rank, first = json.loads(self.attempt.store.compare_set(key, "", offer))
        else:
            with contextlib.suppress(RuntimeError):  # the key is taken
                jax_client().key_value_set(key, offer)
            rank, first = json.loads(jax_client().blocking_key_value_get(key, 10_000))
        if difference := differs(first, rank):
            message = f"The ranks disagree, as seen from rank {self.ranks.rank}: {difference}. All must load alike."
            if self.attempt is not None:
                self.attempt.store.set(f"{self.prefix}/error", message)
            raise StateError(message)


def join_group(ranks: Ranks) -> Group | None:
    """None if the ranks have no store. Under MPI, torch has only a placeholder for one."""
    if ranks.group == "jax":
        return Group(ranks, None)
    if not has_torch_store(ranks):
        return None
    if (version := sys.modules["torch"].__version__) < "2.4":
        warnings.warn(
            f"The store of PyTorch {version} can crash a process that has threads. Use 2.4 or later.", stacklevel=1
        )
    store = sys.modules["torch.distributed"].distributed_c10d._get_default_store()
    return Group(ranks, _attempt(store, ranks._replace(from_group=True)))


def has_torch_store(ranks: Ranks) -> bool:
    return ranks.group == "torch" and sys.modules["torch.distributed"].get_backend() != "mpi"


def jax_gather(key: str, value: Json, ranks: Ranks) -> list[Json]:
    client = jax_client()
    client.key_value_set(f"{key}/{ranks.rank}", json.dumps(value), allow_overwrite=True)
    return [json.loads(client.blocking_key_value_get(f"{key}/{rank}", _JAX_WAIT_MS)) for rank in range(ranks.world)]


def gather_states(state: dict[str, str], ranks: Ranks) -> list[Any]:
    """A collective call, made on the user's thread and in the user's order."""
    states: list[Any] = [state] * ranks.world
    if ranks.group == "torch":
        with _own_device():
            sys.modules["torch.distributed"].all_gather_object(states, state)
    elif ranks.group == "jax":
        key = f"headrace/states/{next(_gatherings)}"
        states = jax_gather(key, state, ranks)
        jax_client().wait_at_barrier(key, _JAX_WAIT_MS)
        jax_client().key_value_delete(f"{key}/{ranks.rank}")
    elif ranks.world > 1:
        raise UsageError(
            "all_ranks=True needs a live torch.distributed or JAX group with this loader's ranks. Without one, "
            "collect each rank's state_dict() into a list yourself."
        )
    return states


def _own_device() -> Any:
    """NCCL gathers objects on the current device, which is the first on every rank of a job that never set it."""
    torch, local = sys.modules["torch"], int(os.environ.get("LOCAL_RANK") or 0)
    unset = torch.distributed.get_backend() == "nccl" and torch.cuda.current_device() == 0
    return torch.cuda.device(local) if unset and local < torch.cuda.device_count() else contextlib.nullcontext()
