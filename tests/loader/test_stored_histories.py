"""Stored states of each version that took some history to reach, and the batches that followed them then.

The fixtures never change. To add a version, write one with `python test_stored_histories.py PATH`.
"""

import json
import sys
import zlib
from itertools import islice
from pathlib import Path

import pyarrow.compute as pc
import pytest

import headrace as hr

FIXTURES = Path(__file__).parent / "fixtures"
SMALL = {"batch_size": 8, "shuffle": hr.Shuffle(records=64), "seed": 5}


def twice(batch, rng):
    yield batch
    yield {"id": rng.permuted(batch["id"])}


def as_lists(columns):
    return {"id": [[id] * (1 + id % 9) for id in columns["id"].tolist()]}


def files(name, **options):
    return hr.dataset(FIXTURES / "files" / name, {"id": hr.Fixed("int64")}, **options)


DATA = {
    "gzip": lambda: files("gzip"),
    "block": lambda: files("block"),
    "indexed": lambda: [{"id": id} for id in range(200)],
    "named": lambda: hr.mix({"x": files("gzip"), "y": files("parquet")}, {"x": 2, "y": 1}),
    "chosen": lambda: files("parquet", where=pc.field("id") > 20),
    "mapped": lambda: files("block").holdout(0.1)[0].map(as_lists),
    "packed": lambda: files("gzip").map(as_lists).pack("id", 32),
}
# name: the data, the options, and each start of the job as its world size and what each rank does before it saves:
# so many steps, "last" to stop on the last batch, an epoch to go to, or "rank 0" to load only that rank's state.
HISTORIES = {
    "after a change of world size": ("gzip", SMALL, [(3, 2), (2, 3)]),
    "after a change, with equal steps": ("block", SMALL | {"uneven": "pad"}, [(2, 2), (3, 1)]),
    "after a change, within a batch": ("gzip", SMALL | {"transform": twice}, [(3, 3), (2, 1)]),
    "epochs of steps": ("block", SMALL | {"steps_per_epoch": 5}, [(2, 5), (2, 3)]),
    "epochs of steps, after a change": ("gzip", SMALL | {"steps_per_epoch": 5}, [(2, 5), (2, 2), (3, 3), (3, 2)]),
    "batches to skip": ("block", SMALL | {"steps_per_epoch": 5}, [(2, {"epoch": 3})]),
    "steps to discard": ("gzip", SMALL | {"steps_per_epoch": 5, "transform": twice}, [(2, {"epoch": 3})]),
    "catching up with rank 0": ("gzip", SMALL | {"transform": twice}, [(2, 5), (2, "rank 0")]),
    "finished": ("indexed", SMALL, [(2, "last")]),
}
LATER = {
    "lanes": ("packed", {"global_batch_size": 8, "lanes": 4, "shuffle": True}, [(1, 3)]),
    "lanes on ranks": ("block", {"global_batch_size": 12, "shuffle": True, "repeat": True}, [(3, 4), (2, 2)]),
    "a budget": ("mapped", SMALL | {"batch_size": lambda: hr.Budget({"id": 60}, padded=True)}, [(2, 3), (3, 1)]),
    "where": ("chosen", SMALL, [(2, 3)]),
    "a mix by name": ("named", SMALL, [(2, 4)]),
}


def loaders(name, world, states):
    data, options, _ = (HISTORIES | LATER)[name]
    options = options | ({"batch_size": options["batch_size"]()} if callable(options.get("batch_size")) else {})
    made = [hr.Loader(DATA[data](), rank=rank, world_size=world, **options) for rank in range(world)]
    for loader in made if states else ():
        loader.load_state_dict(states)
    return made


def what_follows(name, states):
    """On each rank: its epoch, and the batches of two loops."""
    found = []
    for loader in loaders(name, len(states), states):
        with loader:
            steps = [loader.epoch, *([batch["id"].tolist() for batch in islice(loader, 300)] for _ in range(2))]
        found.append(zlib.crc32(json.dumps(steps).encode()))
    return found


def state_after(loader, action):
    if isinstance(action, dict):
        loader.set_epoch(action["epoch"])
    elif action == "last":
        return [loader.state_dict() for _ in loader][-1]
    elif action != "rank 0":
        list(islice(loader, action))
    return loader.state_dict()


def record(name):
    states = None
    for world, action in (HISTORIES | LATER)[name][2]:
        given = states[0] if action == "rank 0" else states
        states = [state_after(loader, action) for loader in loaders(name, world, given)]
    return {"states": states, "next": what_follows(name, states)}


@pytest.mark.parametrize(
    ("version", "name"), [*((1, name) for name in HISTORIES), *((2, name) for name in HISTORIES | LATER)]
)
@pytest.mark.filterwarnings("ignore")
def test_stored_states_go_on_to_the_same_batches(version, name):
    saved = json.loads((FIXTURES / f"histories-v{version}.json").read_text())[name]
    assert json.loads(saved["states"][0]["rank0"])["version"] == version
    assert what_follows(name, saved["states"]) == saved["next"]


if __name__ == "__main__":
    names = HISTORIES | LATER if hasattr(hr, "Budget") else HISTORIES
    lines = [f"{json.dumps(name)}: {json.dumps(record(name))}" for name in names]
    Path(sys.argv[1]).write_text("{\n" + ",\n".join(lines) + "\n}\n")
