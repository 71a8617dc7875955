from pathlib import Path

import numpy as np
import pytest
from support.forks import SECONDS, notes, run_jobs

import headrace as hr

pytestmark = pytest.mark.timeout(SECONDS)

RECORDS = 57


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("jax")
    hr.write(folder / "data" / "part", {"id": np.arange(RECORDS)}, shards=4)
    run_jobs(Path(__file__).with_name("jax_jobs.py"), folder)
    return lambda name, world=2: [process[0] for process in notes(folder / str(world), name)]


def joined(parts):
    """A global array from each process's pieces of it, which must agree wherever they overlap."""
    ((*shape,),) = {tuple(shape) for shape, _ in parts}
    whole = np.full(shape, -1)
    for starts, values in (piece for _, pieces in parts for piece in pieces):
        place = whole[tuple(slice(start, start + size) for start, size in zip(starts, np.shape(values), strict=True))]
        assert ((place == -1) | (place == values)).all()
        place[...] = values
    assert (whole >= 0).all()
    return whole.tolist()


def global_batches(processes):
    assert not any("error" in each for each in processes), processes
    steps = zip(*(each["batches"] for each in processes), strict=True)
    return [{name: joined([batch[name] for batch in step]) for name in step[0]} for step in steps]


@pytest.mark.parametrize(
    "name", ["data", "model axis within", "model axis across", "reversed", "sequences", "by column", "padded"]
)
def test_two_processes_get_the_same_global_arrays_as_one(results, name):
    batches = global_batches(results(name))
    assert len(batches) >= RECORDS // 8
    assert batches == global_batches(results(name, world=1))


@pytest.mark.parametrize(("name", "records"), [("uneven", RECORDS), ("filtered", 48)])
def test_last_batches_of_unequal_sizes_are_dropped_and_counted(results, name, records):
    ids = [id for batch in global_batches(results(name)) for id in batch["id"]]
    assert len(set(ids)) == len(ids) > records - 32
    assert len(ids) + sum(each["dropped"] for each in results(name)) == records


def test_replicas_read_the_same_rows(results):
    ids = [id for batch in global_batches(results("replicas")) for id in batch["id"]]
    assert len(set(ids)) == len(ids) == RECORDS // 8 * 8


@pytest.mark.parametrize(
    ("name", "world", "words"),
    [
        ("wrong axis", 1, "'frames', of shape (6, 8), has its 8 rows along axis 1"),
        ("wrong axis", 2, "'frames', of shape (6, 4), has its 4 rows along axis 1"),
        ("video", 1, "would split its height"),
        ("no entry", 1, "no entry for column 'tokens'"),
        ("two ways", 2, "in different ways"),
        ("own ranks", 2, "Leave out rank and world_size"),
        ("widths", 2, "Give each hr.Padded a length"),
    ],
)
def test_what_would_make_wrong_arrays_is_refused(results, name, world, words):
    assert any(words in each.get("error", "") for each in results(name, world))
