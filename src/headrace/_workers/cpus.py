"""How many CPUs this process may use, and plain maps."""

import math
import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from headrace._workers.threads import Pool, pause

T = TypeVar("T")
R = TypeVar("R")

WAITING_THREADS = 32  # for work that mostly waits on a network
_PROBING_THREADS = 96


def usable_cpus(root: Path = Path("/")) -> int:
    """The CPUs that this process's affinity allows, up to its share of those that the ranks on its machine have.

    So ranks that a launcher has bound to CPUs of their own are not divided again.
    """
    installed = os.cpu_count() or 1
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else installed
    machine = min([max(installed, allowed), *_cgroup_limits(root)])
    ranks = os.environ.get("LOCAL_WORLD_SIZE", "")
    return min(allowed, math.ceil(machine / max(int(ranks) if ranks.isdecimal() else 1, 1)))


def _cgroup_limits(root: Path) -> Iterator[int]:
    """Each quota and set of CPUs, as a number of CPUs."""
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and not {"cpu", "cpuset"} & set(controllers.split(",")):
            continue
        # A limit on any enclosing group applies too, and a container may see its own group as the root.
        group = Path(path.lstrip("/"))
        for folder in (root / "sys/fs/cgroup" / controllers / each for each in (group, *group.parents)):
            names = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
            match " ".join(_read(folder / name) for name in names).split():
                case [quota, period] if quota.isdecimal() and period.isdecimal() and int(period):
                    yield max(math.ceil(int(quota) / int(period)), 1)
            listed = _read(folder / ("cpuset.effective_cpus" if controllers else "cpuset.cpus.effective"))
            if runs := re.findall(r"(\d+)(?:-(\d+))?", listed):
                yield sum(int(last or first) - int(first) + 1 for first, last in runs)


def _read(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""


def serial_map(function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """On this thread. Like a pool's map, it stops between items once its work is cancelled."""
    results = []
    for item in items:
        pause(0)
        results.append(function(item))
    return results


def parallel_map(function: Callable[[T], R], items: Sequence[T], *, waits: bool = False) -> list[R]:
    threads = 1 if len(items) <= 1 else min(WAITING_THREADS if waits else usable_cpus(), len(items))
    return serial_map(function, items) if threads == 1 else Pool(threads).map(function, items)


def probe_all(function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """For work that is a few small requests to a store, and so takes neither CPU nor memory."""
    return serial_map(function, items) if len(items) <= 1 else Pool(_PROBING_THREADS).map(function, items)
