"""States that were saved over each format, and the batches that followed them then. The fixture never changes."""

import gzip
import json
import zlib
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pytest
from support.containers import csv_text, json_lines, saved, tar_of
from support.tfds import write_split

import headrace as hr

FIXTURES = Path(__file__).parent / "fixtures"
IDS = {"id": hr.Fixed("int64")}
ROWS = [{"id": id, "pad": "x" * (id * 37 % 2000)} for id in range(2500)]

SCATTERED = {"shuffle": hr.Shuffle(records=256, max_bytes=200_000), "seed": 5}
IN_TURNS = {"shuffle": hr.Shuffle(records=64, interleave=2)}  # whose states hold marks
ORDERS = {"scattered": SCATTERED, "in turns": IN_TURNS}


def open_all(root):
    """The Arrow files are stored, since their bytes depend on a library."""
    members = [(f"{row['id']}.{name}", str(value).encode()) for row in ROWS for name, value in row.items()]
    contents = {"a.jsonl": json_lines(ROWS), "a.csv": csv_text(ROWS, ["id", "pad"]), "a.tar": tar_of(members)}
    contents["quoted.csv"] = csv_text([row | {"pad": row["pad"] + "\n"} for row in ROWS], ["id", "pad"])
    contents["a.arrow"] = gzip.decompress((FIXTURES / "a.arrow.gz").read_bytes())
    paths = {name: saved(root / name, content) for name, content in contents.items()}
    paths |= {
        "a.arrows.gz": FIXTURES / "a.arrows.gz",
        "a.jsonl.gz": FIXTURES / "a.jsonl.gz",
        "table": pa.Table.from_pylist(ROWS),
    }
    tfds = hr.dataset(write_split(root / "tfds", "train", [900, 1000, 600]), split="train[10%:90%]")
    return {name: hr.dataset(path, IDS) for name, path in paths.items()} | {"tfds": tfds}


@pytest.fixture(scope="module")
def datasets(tmp_path_factory):
    return open_all(tmp_path_factory.mktemp("stored"))


def loaders(data, order, world):
    return [hr.Loader(data, 16, rank=rank, world_size=world, **ORDERS[order]) for rank in range(world)]


def what_follows(loader):
    with loader:
        steps = [batch["id"].tolist() for batch in islice(loader, 200)]
    return {"first": steps[0][0], "steps": len(steps), "crc": zlib.crc32(json.dumps(steps).encode())}


STORED = json.loads((FIXTURES / "states-v2.json").read_text())


@pytest.mark.filterwarnings("ignore:.*cannot be cut")
@pytest.mark.parametrize("case", STORED)
def test_stored_states_go_on_to_the_same_batches(datasets, case):
    """Each was saved on two ranks, and is resumed on two and on three."""
    name, order = case.split(", ")
    for expected in STORED[case]["next"]:
        for loader, batches in zip(loaders(datasets[name], order, len(expected)), expected, strict=True):
            loader.load_state_dict(STORED[case]["states"])
            assert what_follows(loader) == batches
