"""Several writers at once: each rank's own shards, and writers that take one name."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.s3 import Bucket, s3_server, s3_url
from support.scripts import torchrun

import headrace as hr
from headrace._storage import sinks

pytestmark = pytest.mark.filterwarnings("error")

REFUSED = "also being written by another writer or rank.*per_rank=True"

IN_A_GROUP = """
import sys, torch.distributed as dist, headrace as hr

dist.init_process_group("gloo")
source, folder = sys.argv[1:]
for name, per_rank in (("own", True), ("same", False)):
    try:
        with hr.Writer(f"{folder}/{name}/", format="parquet", per_rank=per_rank) as writer:
            for batch in hr.Loader(hr.dataset(source), 100, uneven="allow"):
                writer.write(batch)
    except hr.HeadraceError as error:
        print(f"{name}: {error}", flush=True)
dist.barrier()
dist.destroy_process_group()
"""


@pytest.fixture
def as_rank(monkeypatch):
    def become(rank, world):
        monkeypatch.setenv("RANK", str(rank))
        monkeypatch.setenv("WORLD_SIZE", str(world))

    return become


@pytest.fixture(scope="module")
def s3_port():
    with s3_server() as port:
        yield port


@pytest.fixture(params=["local", "s3"])
def place(request, tmp_path, monkeypatch):
    """A function from a name to its path or URL."""
    if request.param == "local":
        return lambda name: f"{tmp_path}/{name}"
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    bucket = Bucket(port := request.getfixturevalue("s3_port"))
    return lambda name: s3_url(f"{bucket.name}/{name}", port)


def rows(*ids):
    return {"id": np.array(ids, np.int64)}


def ids_in(path):
    return hr.dataset(path).load()["id"].tolist()


def test_real_ranks_keep_all_rows_or_are_refused(tmp_path):
    hr.write(tmp_path / "in.tfrecord", {"id": np.arange(1000)})
    (tmp_path / "job.py").write_text(IN_A_GROUP)
    done = torchrun(2, tmp_path / "job.py", tmp_path / "in.tfrecord", tmp_path)
    assert done.returncode == 0, done.stderr
    assert ids_in(tmp_path / "own") == list(range(1000))
    (refusal,) = done.stdout.splitlines()
    assert refusal.startswith("same: ")
    assert "per_rank=True" in refusal


@pytest.mark.parametrize(
    ("path", "shards", "last"),
    [
        ("out/", 1, "out/part-00002-of-00003.tfrecord"),
        ("out/scores.parquet", 2, "out/scores-00005-of-00006.parquet"),
        ("out/scores@6.tfrecord.gz", 1, "out/scores-00005-of-00006.tfrecord.gz"),
    ],
)
def test_each_rank_writes_its_part_of_one_set(place, as_rank, path, shards, last):
    for _ in range(2):  # a second run replaces the first
        for rank in (1, 0, 2):
            as_rank(rank, 3)
            paths = hr.write(place(path), rows(2 * rank, 2 * rank + 1), shards=shards, per_rank=True)
    assert paths[-1] == place(last)
    assert ids_in(place("out")) == list(range(6))


@pytest.mark.parametrize("format", ["tfrecord", "parquet"])
def test_a_rank_without_rows_leaves_no_gap(tmp_path, as_rank, format):
    for rank, batches in enumerate([[], [rows(7)], []]):
        as_rank(rank, 3)
        hr.write(tmp_path, batches, format=format, per_rank=True)
    assert (len(os.listdir(tmp_path)), ids_in(tmp_path)) == (3, [7])


def test_a_set_that_does_not_fit_the_ranks_is_refused(tmp_path, as_rank):
    as_rank(0, 2)
    with pytest.raises(ValueError, match="multiple of 2 shards"):
        hr.Writer(tmp_path / "a@3", per_rank=True)
    hr.write(tmp_path, rows(1), per_rank=True)
    as_rank(0, 3)
    with pytest.raises(ValueError, match="another number of shards"):
        hr.Writer(tmp_path, per_rank=True)


@pytest.mark.parametrize("older", [False, True])
def test_of_two_open_writers_the_later_is_refused(place, older):
    if older:
        hr.write(place("out/a.tfrecord"), rows(0, 0), shards=2)
    first, second = (hr.Writer(place("out/a.tfrecord"), shards=2) for _ in range(2))
    first.write(rows(1, 2, 3, 4))
    second.write(rows(5, 6, 7, 8))
    first.close()
    with pytest.raises(hr.HeadraceError, match=REFUSED):
        second.close()
    assert ids_in(place("out")) == [1, 2, 3, 4]


def test_a_rank_that_starts_after_another_has_finished_is_refused(place, as_rank):
    as_rank(1, 2)
    for id in (1, 2):  # it may replace its own
        hr.write(place("out/"), rows(id))
    as_rank(0, 2)
    with pytest.raises(hr.HeadraceError, match=REFUSED):
        hr.write(place("out/"), rows(3))
    assert ids_in(place("out")) == [2]


def test_ranks_that_finish_at_the_same_moment_do_not_both_succeed(place, as_rank, monkeypatch):
    writers, together, commit = [], threading.Barrier(2), sinks.Sink.commit
    for rank in range(2):
        as_rank(rank, 2)
        writers.append(hr.Writer(place("out/")))
        writers[rank].write(rows(rank))

    def commit_together(sink):
        if "/part-" in sink.path:
            with pytest.raises(threading.BrokenBarrierError):
                together.wait(0.3)
        commit(sink)

    monkeypatch.setattr(sinks.Sink, "commit", commit_together)
    with ThreadPoolExecutor(2) as pool:
        errors = [each.exception() for each in [pool.submit(writer.close) for writer in writers]]
    assert any(errors)
    assert all("per_rank=True" in str(error) for error in errors if error)


def test_a_rank_replaces_an_older_or_an_equal_file_with_a_warning(tmp_path, as_rank):
    (path,) = hr.write(tmp_path / "a.tfrecord", rows(1))
    os.utime(path, (0, 0))
    for rank in range(2):
        as_rank(rank, 2)
        with pytest.warns(UserWarning, match="is replaced.*per_rank=True"):
            hr.write(path, rows(2))
    assert ids_in(path) == [2]


def test_a_rank_variable_that_means_something_else_is_no_obstacle(tmp_path, monkeypatch):
    monkeypatch.setenv("RANK", "captain")
    assert ids_in(hr.write(tmp_path, rows(1))) == [1]
