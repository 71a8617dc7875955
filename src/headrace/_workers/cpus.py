"""How many CPUs this process may use, and a plain parallel map."""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from headrace._workers.threads import Pool

T = TypeVar("T")
R = TypeVar("R")

WAITING_THREADS = 32  # for work that mostly waits on a network
_PROBING_THREADS = 96


def usable_cpus(root: Path = Path("/")) -> int:
    """The CPUs that both this process's affinity and its cgroups' quotas allow."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([allowed, *(max(math.ceil(quota), 1) for quota in _quotas(root))])


def _quotas(root: Path) -> Iterator[float]:
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        # A quota on any enclosing group applies too, and a container may see its own group as the root.
        group = Path(path.lstrip("/"))
        for folder in (root / "sys/fs/cgroup" / controllers / each for each in (group, *group.parents)):
            names = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
            match " ".join(_read(folder / name) for name in names).split():
                case [quota, period] if quota.isdecimal() and period.isdecimal() and int(period):
                    yield int(quota) / int(period)


def _read(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""


def parallel_map(function: Callable[[T], R], items: Sequence[T], *, waits: bool = False) -> list[R]:
    threads = min(WAITING_THREADS if waits else usable_cpus(), len(items))
    return list(map(function, items)) if threads <= 1 else Pool(threads).map(function, items)


def probe_all(function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """For work that is a few small requests to a store, and so takes neither CPU nor memory."""
    return list(map(function, items)) if len(items) <= 1 else Pool(_PROBING_THREADS).map(function, items)
