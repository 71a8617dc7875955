"""Finds this process's rank, without importing any framework that the user has not."""

import os
import sys
import warnings
from typing import Any, NamedTuple

from headrace._adapters.mover import RowSplit
from headrace._errors import UsageError


class Ranks(NamedTuple):
    rank: int
    world: int
    group: str | None = None  # "torch" or "jax", if these are the ranks of its live group
    from_group: bool = False  # the user did not state them


def resolve_ranks(rank: int | None, world: int | None, split: RowSplit | None = None) -> Ranks:
    """Under a JAX sharding, a rank is a part of the rows, which several processes may hold."""
    if world == 1:
        return Ranks(0, 1)
    if split is not None and rank in (None, split.rank) and world in (None, split.world):
        return Ranks(split.rank, split.world, "jax" if jax_client() else None, rank is None and split.world > 1)
    if split is not None and split.has_replicas and world != split.world:
        raise UsageError(
            f"The sharding cuts the rows into {split.world} parts, and processes that hold the same part must read the "
            "same rows. Leave out rank and world_size: they follow from the sharding."
        )
    live = _torch_ranks() or _jax_ranks()
    found = live or _ray_train_ranks() or _environment_ranks()
    if rank is None and world is not None and found.world != world:
        raise UsageError(f"world_size is {world}, but no rank was given, and no process group has that size.")
    chosen = (found.rank if rank is None else rank, found.world if world is None else world)
    if not 0 <= chosen[0] < chosen[1]:
        raise UsageError(f"rank must be at least 0 and below world_size, which is {chosen[1]}, not {chosen[0]}.")
    if live is None or chosen[1] == 1 or chosen != live[:2]:
        return Ranks(*chosen)
    return Ranks(*chosen, live.group, rank is None)


def _torch_ranks() -> Ranks | None:
    distributed = sys.modules.get("torch.distributed")
    if distributed is None or not (distributed.is_available() and distributed.is_initialized()):
        return None
    return Ranks(distributed.get_rank(), distributed.get_world_size(), "torch")


def jax_client() -> Any:
    """The client of JAX's coordination service, or None. JAX has no public way to reach it."""
    return getattr(getattr(sys.modules.get("jax._src.distributed"), "global_state", None), "client", None)


def _jax_ranks() -> Ranks | None:
    if jax_client() is None:
        return None
    jax = sys.modules["jax"]
    return Ranks(jax.process_index(), jax.process_count(), "jax")


def _ray_train_ranks() -> Ranks | None:
    """Only some of Ray's trainers start a process group or set RANK."""
    if (train := sys.modules.get("ray.train")) is None:
        return None
    try:
        context = train.get_context()
        ranks = Ranks(context.get_world_rank(), context.get_world_size())
    except RuntimeError:  # this process is not one of a trainer's workers
        return None
    return ranks if ranks.world > 1 else None


def _environment_ranks() -> Ranks:
    rank, world = os.environ.get("RANK"), os.environ.get("WORLD_SIZE")
    if world in (None, "", "1") and rank in (None, "", "0"):
        return Ranks(0, 1)
    if not (rank and world and rank.isdecimal() and world.isdecimal()):
        raise UsageError(
            f"The environment has RANK={rank!r} and WORLD_SIZE={world!r}. Set both to whole numbers, or pass rank= "
            "and world_size=."
        )
    return Ranks(int(rank), int(world))


def warn_of_launcher() -> None:
    """For a loader that found no rank. A lone task in a larger allocation sees these too, so they give no share."""
    env = os.environ
    tasks = {
        "srun": env.get("SLURM_STEP_NUM_TASKS", env.get("SLURM_NTASKS")) if "SLURM_PROCID" in env else None,
        "mpirun": env.get("OMPI_COMM_WORLD_SIZE") or env.get("PMI_SIZE") or env.get("MV2_COMM_WORLD_SIZE"),
        "a TPU pod": str(env.get("TPU_WORKER_HOSTNAMES", "").count(",") + 1),
    }
    for launcher, count in tasks.items():
        if count and count.isdecimal() and int(count) > 1:
            warnings.warn(
                f"This process seems to be one of {count} under {launcher}, but the loader found no rank, so each "
                "would read all the data. Start the process group first, or pass rank= and world_size=. If this "
                "process should read everything, pass world_size=1.",
                stacklevel=5,
            )
            return


def refuse_dataloader_worker() -> None:
    """Each of a PyTorch DataLoader's workers would deliver its own copy of every record."""
    data = sys.modules.get("torch.utils.data")
    worker = None if data is None else data.get_worker_info()
    if worker is not None and worker.num_workers > 1:
        raise UsageError(
            f"hr.Loader is running inside a PyTorch DataLoader with {worker.num_workers} workers, which would each "
            "deliver every record. Iterate the hr.Loader directly; it has workers of its own."
        )
