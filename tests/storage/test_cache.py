"""`hr.Cache` changes nothing but where bytes come from."""

import bz2
import errno
import fcntl
import gzip
import os
import pickle
import random
import shutil
import signal
import subprocess
import sys
from collections import namedtuple
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from support.containers import WRITERS, write_shards
from support.guarantees import CHECKS
from support.wire import ids_of, write_ids

import headrace as hr
from headrace._storage import compression
from headrace._storage.cache import folder as cache_folder
from headrace._storage.cache.entry import Entry
from headrace._storage.listing import list_files

IDS = {"id": hr.Fixed("int64")}
MIB = 1 << 20


def write(path, rows=3000, shards=2, seed=0):
    """Of about 1 KB a row, which compresses by half."""
    noise = np.random.default_rng(seed).integers(0, 16, (rows, 1000), np.uint8)
    hr.write(path, {"id": np.arange(rows) + seed, "noise": list(map(bytes, noise))}, shards=shards)
    return path.parent


def steps(data, **options):
    """Each batch, and the state after it."""
    loader = hr.Loader(data, 250, **{"shuffle": hr.Shuffle(records=500), **options})
    return [(batch["id"].tolist(), loader.state_dict()) for batch in loader]


def contents(folder):
    return {path: path.stat().st_size for path in folder.rglob("*") if path.is_file()}


def data_requests(remote):
    """Those since the last call. A web server is asked for one byte to learn a file's version."""
    requests, remote.proxy.requests = remote.proxy.requests, []
    return [request for request in requests if request.reads and request.range != (0, 1)]


@pytest.fixture
def inflations(monkeypatch):
    """Gets the path of each file for which a decompressor is started."""

    def counting(file, name):
        paths.append(file.path)
        return start(file, name)

    paths, start = [], compression._decompressor
    monkeypatch.setattr(compression, "_decompressor", counting)
    return paths


@pytest.fixture(scope="module")
def zipped(tmp_path_factory):
    return write(tmp_path_factory.mktemp("zipped") / "a.tfrecord.gz")


@pytest.mark.parametrize(
    ("remote", "name"),
    [("s3", "a.tfrecord"), ("s3", "a.parquet"), ("s3", "a.lzo"), ("http", "a.tfrecord.gz"), ("http", "a.block")],
    indirect=["remote"],
)
def test_a_later_epoch_or_job_asks_the_store_for_no_data(remote, tmp_path, name):
    local, cache = write(tmp_path / "data" / name), hr.Cache(tmp_path / "cache")
    keys, expected = remote.upload(local), steps(hr.dataset(local, ["id", "noise"]))
    data = remote.dataset(keys, ["id", "noise"], cache=cache)
    assert steps(data) == expected
    fetched = sum(request.range[1] - request.range[0] for request in data_requests(remote))
    # What is read ahead for a sample of a compressed file is fetched again.
    assert 0 < fetched <= sum(contents(local).values()) * (3 if name.endswith((".gz", ".lzo")) else 1)
    for again in (data, pickle.loads(pickle.dumps(data)), remote.dataset(keys, ["id", "noise"], cache=cache)):
        assert steps(again) == expected
    assert sorted(ids_of(hr.Loader(data, 100, shuffle=True, seed=1))) == list(range(3000))
    assert data_requests(remote) == []


@pytest.mark.parametrize("suffix", WRITERS)
def test_every_container_is_served_plain_or_compressed(remote, tmp_path, suffix, inflations):
    local = write_shards(tmp_path / "data", suffix, [900, 900], random.Random(0), longest=3000, compress=False)
    if suffix != "arrow":  # which is compressed inside
        (path := local / f"part-1.{suffix}").with_suffix(f".{suffix}.zst").write_bytes(
            pa.compress(path.read_bytes(), "zstd")
        )
        path.unlink()
    remote.upload(local)
    expected, cache = steps(hr.dataset(local, IDS)), hr.Cache(tmp_path / "cache")
    assert steps(remote.dataset("", cache=cache)) == expected
    assert data_requests(remote)
    inflations.clear()
    assert steps(remote.dataset("", cache=cache)) == expected
    loader = hr.Loader(remote.dataset("", cache=cache), 250, shuffle=hr.Shuffle(records=500))
    loader.load_state_dict(expected[4][1])
    assert [(batch["id"].tolist(), loader.state_dict()) for batch in loader] == expected[5:]
    assert data_requests(remote) == inflations == []


@pytest.mark.parametrize("check", CHECKS)
def test_guarantees_through_a_small_cache(remote, tmp_path, check):
    def write_remote(sizes, rng):
        remote.upload(write_ids(tmp_path / "data", sizes, rng.choice(["none", "gzip"]), filler=100))
        return remote.dataset("", cache=hr.Cache(tmp_path / "cache", max_bytes=30_000))

    check(write_remote, 0)


def test_any_range_of_an_object_is_right_whether_it_is_kept_or_not(remote, tmp_path):
    rng = random.Random(0)
    remote.bucket.put("data", data := rng.randbytes(3 * MIB + 5))
    [file] = list_files(remote.path("data"), cache=hr.Cache(tmp_path, max_bytes=5 * MIB // 2))
    for _ in range(40):
        offset = rng.choice([0, MIB, 3 * MIB, rng.randrange(len(data) + 9)])
        size = rng.choice([0, 1, 32 << 10, MIB, rng.randrange(2 * MIB)])
        assert file.read(offset, size) == data[offset : offset + size]
    assert 2 * MIB < sum(contents(tmp_path).values()) <= 5 * MIB // 2


@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress])
@pytest.mark.parametrize("size", [0, MIB, MIB + 77])
def test_a_stream_tells_the_same_progress_for_any_reads(tmp_path, compress, size):
    def trace(file, step):
        stream, buffer, seen = compression.open_stream(file, name), bytearray(step), []
        while not seen or len(seen[-1][0]) == step:
            seen.append((buffer[: stream.read_into(0, memoryview(buffer))], stream.consumed, stream.problem))
        return seen

    name = "gzip" if compress is gzip.compress else "bzip2"
    (tmp_path / "a").write_bytes(compress(random.Random(0).randbytes(size), 1))
    [plain], [cached] = (list_files(tmp_path / "a", cache=cache) for cache in (None, hr.Cache(tmp_path / "cache")))
    for step in (300_000, MIB):
        assert trace(cached, step) == trace(cached, step) == trace(plain, step)


def test_resuming_within_a_cached_file_inflates_nothing(zipped, tmp_path, inflations):
    expected = steps(hr.dataset(zipped, IDS))
    assert steps(hr.dataset(zipped, IDS, cache=hr.Cache(tmp_path))) == expected
    inflations.clear()
    loader = hr.Loader(hr.dataset(zipped, IDS, cache=hr.Cache(tmp_path)), 250, shuffle=hr.Shuffle(records=500))
    loader.load_state_dict(expected[8][1])
    assert [(batch["id"].tolist(), loader.state_dict()) for batch in loader] == expected[9:]
    assert inflations == []


@pytest.mark.parametrize("name", ["a.tfrecord", "a.tfrecord.gz"])
def test_a_changed_object_is_fetched_again_in_the_place_of_the_old_one(remote, tmp_path, name):
    cache = hr.Cache(tmp_path / "cache")
    for seed in (1, 2):  # within the same second, and of the same size if plain
        remote.upload(write(tmp_path / "data" / name, rows=100, shards=1, seed=seed))
        assert ids_of(hr.Loader(remote.dataset("", cache=cache), 50)) == list(range(seed, seed + 100))
        assert len({path.parent for path in contents(tmp_path / "cache") if path.name != "total"}) == 1


def test_a_local_file_that_changes_is_an_error_for_the_dataset_that_listed_it(tmp_path):
    cache, local = hr.Cache(tmp_path / "cache"), write_ids(tmp_path / "data", [10], "gzip")
    data = hr.dataset(local, cache=cache)
    assert ids_of(hr.Loader(data, 4)) == list(range(10))
    write_ids(local, [11], "gzip")
    with pytest.raises(OSError, match="changed after"):
        list(hr.Loader(data, 4))
    assert ids_of(hr.Loader(hr.dataset(local, cache=cache), 4)) == list(range(11))


def test_a_cache_within_the_datas_folder_is_not_taken_for_data(tmp_path):
    write_ids(tmp_path, [10], "gzip")
    for _ in range(2):
        assert ids_of(hr.Loader(hr.dataset(tmp_path, cache=hr.Cache(tmp_path / "cache")), 4)) == list(range(10))


def flip(data, at):
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


HARMS = {
    "cut": lambda data, other: data[: len(data) // 2],
    "zeros": lambda data, other: bytes(len(data)),
    "first byte": lambda data, other: flip(data, 1),
    "middle byte": lambda data, other: flip(data, len(data) // 2),
    "swapped": lambda data, other: other,
}


@pytest.mark.parametrize("harm", HARMS)
def test_damaged_entries_are_noticed_and_replaced(remote, zipped, tmp_path, harm, inflations):
    remote.upload(zipped)
    remote.upload(write(tmp_path / "plain" / "b.tfrecord", rows=1500, shards=1))
    data, folder = remote.dataset("", cache=hr.Cache(tmp_path / "cache")), tmp_path / "cache"
    expected = steps(data)
    stored = {path: path.read_bytes() for path in sorted(contents(folder))}
    for (path, data_of_path), other in zip(stored.items(), reversed(stored.values()), strict=True):
        path.write_bytes(HARMS[harm](data_of_path, other))
    data_requests(remote)
    assert steps(data) == expected
    assert data_requests(remote)
    inflations.clear()
    assert steps(data) == expected
    assert data_requests(remote) == inflations == []


def test_damage_in_the_source_is_reported_in_every_epoch(zipped, tmp_path):
    path = shutil.copy(min(zipped.iterdir()), tmp_path / "a.gz")
    os.truncate(path, os.path.getsize(path) - 4)
    data = hr.dataset(path, IDS, cache=hr.Cache(tmp_path / "cache"))
    for _ in range(2):
        with pytest.raises(hr.CorruptDataError, match="truncated"):
            steps(data)


def test_a_full_cache_keeps_whole_files_and_evicts_none(tmp_path, inflations):
    local, folder = write(tmp_path / "data" / "a.tfrecord.gz", rows=6000, shards=4), tmp_path / "cache"
    expected = steps(hr.dataset(local, IDS))
    data = hr.dataset(local, IDS, cache=hr.Cache(folder, max_bytes=7 * MIB // 2))
    assert steps(data) == steps(data) == expected
    kept = {path for path in contents(folder) if not path.name.endswith("notes")}
    inflations.clear()
    assert steps(data) == expected
    assert kept <= set(contents(folder)) and sum(contents(folder).values()) <= 7 * MIB // 2
    assert 2 <= len(set(inflations)) < 4


def test_room_that_was_freed_by_hand_is_used(zipped, tmp_path):
    for _ in range(2):
        steps(hr.dataset(zipped, IDS, cache=hr.Cache(tmp_path, max_bytes=7 * MIB // 2)))
        assert sum(contents(tmp_path).values()) > 3_000_000
        for entry in filter(Path.is_dir, (tmp_path / "v1").iterdir()):
            shutil.rmtree(entry)


@pytest.mark.parametrize("trouble", ["nearly full", "No space left", "locked"])
def test_a_disk_that_cannot_be_written_costs_only_speed(zipped, tmp_path, monkeypatch, caplog, trouble):
    def no_space(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    (tmp_path / "v1").mkdir()
    with open(tmp_path / "v1/total", "w") as total:
        if trouble == "nearly full":
            monkeypatch.setattr(shutil, "disk_usage", lambda _: namedtuple("Usage", "total free")(1 << 40, MIB))
        elif trouble == "locked":
            monkeypatch.setattr(cache_folder, "_LOCK_SECONDS", 0.01)
            fcntl.flock(total, fcntl.LOCK_EX)
        else:
            monkeypatch.setattr(os, "pwrite", no_space)
        assert steps(hr.dataset(zipped, IDS, cache=hr.Cache(tmp_path))) == steps(hr.dataset(zipped, IDS))
    [message] = caplog.messages
    assert trouble in message


JOB = """
import os, sys, headrace as hr
from headrace._storage.cache.entry import Entry
if sys.argv[3] == "killed":  # between taking room for a block and filling it
    Entry.write = lambda *_: os.kill(os.getpid(), 9)
data = hr.dataset(sys.argv[1], ["id"], cache=hr.Cache(sys.argv[2], max_bytes=3_300_000))
print(sum(int(batch["id"].sum()) for batch in hr.Loader(data, 100, shuffle=True)))
"""


def test_jobs_share_a_folder_though_one_is_killed(zipped, tmp_path, inflations):
    def start(fate):
        return subprocess.Popen([sys.executable, "-c", JOB, zipped, tmp_path, fate], stdout=subprocess.PIPE)

    killed = start("killed")
    assert killed.communicate()[0] == b"" and killed.returncode == -signal.SIGKILL
    jobs = [start("lives") for _ in range(3)]
    assert [int(job.communicate()[0]) for job in jobs] == [sum(range(3000))] * 3
    assert 3_000_000 < sum(contents(tmp_path).values()) <= 3_300_000
    assert sorted(ids_of(hr.Loader(hr.dataset(zipped, ["id"], cache=hr.Cache(tmp_path)), 100))) == list(range(3000))
    assert inflations == []


def test_an_entry_of_version_1_opens(tmp_path):
    shutil.copytree(Path(__file__).parent / "fixtures/cache", tmp_path, dirs_exist_ok=True)
    entry = Entry(cache_folder.Space(hr.Cache(tmp_path)), "s3://bucket/part.gz", '40 "tag"', "gzip")
    buffer = memoryview(bytearray(2000))
    assert buffer[: entry.read_into(5, buffer)] == (b"0123456789" * 100)[5:]
    assert entry.notes() == {b"0123456789abcdef": 40}


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: hr.Cache("s3://bucket/cache"), "on a local disk"),
        (lambda: hr.Cache(__file__), "on a local disk"),
        (lambda: hr.Cache("cache", max_bytes=-1), "max_bytes must be at least 0"),
        (lambda: hr.dataset(".", cache="cache"), r"cache=hr\.Cache\(folder\)"),
    ],
)
def test_bad_arguments_are_explained(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()
