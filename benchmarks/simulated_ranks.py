"""Runs each rank of a torch group as a thread. They vote through a real torch store, as processes would."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from functools import cache
from typing import Any, TypeVar
from unittest import mock

from headrace._ranks import detect, group

T = TypeVar("T")


def on_ranks(world: int, function: Callable[[int], T], store: Any = None, timeout: float = 60) -> list[T]:
    """Calls `function(rank)` for each rank. Given the store of an earlier call, it is a restart of that job."""
    import torch.distributed as dist  # here, or worker processes would import it with their functions

    store, own = store or dist.HashStore(), threading.local()
    store.set_timeout(timedelta(seconds=timeout))

    def run(rank: int) -> T:
        own.ranks = detect.Ranks(rank, world, "torch")
        return function(rank)

    with (
        mock.patch.object(detect, "_torch_ranks", lambda: getattr(own, "ranks", None)),
        mock.patch.object(group, "_attempt", cache(group.Attempt)),
        mock.patch.object(dist, "get_backend", lambda: "gloo"),
        mock.patch.object(dist.distributed_c10d, "_get_default_store", lambda: store),
        ThreadPoolExecutor(world) as pool,
    ):
        return list(pool.map(run, range(world)))
