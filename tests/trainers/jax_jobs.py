"""Runs the jobs of test_jax.py: the same loaders on one process with four devices, and on two with two each."""

import os
import sys
from collections import defaultdict
from pathlib import Path

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P
from support.forks import launch, note
from support.scripts import free_port

import headrace as hr
from headrace.recipes import video_text

FOLDER, ADDRESS = Path(sys.argv[1]), f"127.0.0.1:{free_port()}"
VIDEO = {"training": False, "image_size": (8, 8), "chunks": 2}


def with_sequences(batch):
    tokens = batch["id"][:, None] * 10 + np.arange(6)
    return batch | {"tokens": tokens}


def with_time_major(batch):
    return batch | {"frames": with_sequences(batch)["tokens"].T}


def pieces(array):
    """The global shape, and what each of this process's devices holds."""
    starts = [[each.start or 0 for each in shard.index] for shard in array.addressable_shards]
    return array.shape, list(zip(starts, (shard.data.tolist() for shard in array.addressable_shards), strict=True))


def scenarios():
    devices = np.array(jax.devices())
    flat, square = Mesh(devices, "data"), Mesh(devices.reshape(2, 2), ("data", "model"))
    across = Mesh(devices.reshape(2, 2).T, ("data", "model"))  # its model axis runs from process to process
    rows, replicas = NamedSharding(flat, P("data")), NamedSharding(across, P("data"))
    same = {"global_batch_size": 8, "shuffle": True}
    by_column = defaultdict(lambda: rows, frames=NamedSharding(flat, P(None, "data")))
    sequences = {"id": replicas, "tokens": NamedSharding(across, P("data", "model"))}
    return {
        "data": same | {"device": rows},
        "model axis within": same | {"device": NamedSharding(square, P("data"))},
        "model axis across": same | {"device": replicas},
        "reversed": same | {"device": NamedSharding(Mesh(devices[::-1], "data"), P("data"))},
        "sequences": same | {"device": sequences, "transform": with_sequences},
        "by column": same | {"device": by_column, "transform": with_time_major},
        "padded": {"global_batch_size": 8, "uneven": "pad", "device": rows},
        "uneven": {"batch_size": 8, "shuffle": True, "device": rows},
        "filtered": {"batch_size": 8, "shuffle": True, "device": rows, "filter": lambda batch: batch["id"] % 7 > 0},
        "replicas": {"batch_size": 8, "shuffle": True, "drop_last": True, "device": replicas},
        "wrong axis": same | {"device": rows, "transform": with_time_major},
        "no entry": same | {"device": {"id": rows}, "transform": with_sequences},
        "two ways": same | {"device": {"id": rows, "tokens": replicas}, "transform": with_sequences},
        "own ranks": same | {"device": replicas, "rank": jax.process_index(), "world_size": jax.process_count()},
        "widths": same | {"device": rows, "transform": lambda _: {"x": np.zeros((4, 1 + jax.process_index()))}},
    }


def job(world):
    os.environ["XLA_FLAGS"] = f"--xla_force_host_platform_device_count={4 // world}"
    if world > 1:
        options = {"cluster_detection_method": "deactivate", "coordinator_bind_address": ADDRESS}
        jax.distributed.initialize(ADDRESS, world, int(os.environ["RANK"]), **options)
    for name, options in scenarios().items():
        try:
            loader = hr.Loader(hr.dataset(FOLDER / "data"), to="jax", **options)
            batches = [{column: pieces(array) for column, array in batch.items()} for batch in loader]
            note(FOLDER / str(world), name, {"batches": batches, "dropped": loader.stats()["dropped"]})
        except hr.HeadraceError as error:
            note(FOLDER / str(world), name, {"error": str(error)})
    try:
        video_text(FOLDER, 4, layout="transposed", to="jax", device=scenarios()["data"]["device"], **VIDEO)
    except hr.HeadraceError as error:
        note(FOLDER / str(world), "video", {"error": str(error)})
    if world > 1:
        jax.distributed.shutdown()


if __name__ == "__main__":
    assert launch(1, job, 1) == launch(2, job, 2) == 0
