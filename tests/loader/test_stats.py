"""Each test plants time in one stage, and sees that stage named."""

import numpy as np
import pytest
from fsspec.implementations.local import LocalFileSystem
from support.clock import LONG, PlantedClock
from support.wire import write_ids, write_records

import headrace as hr
from headrace._formats.parquet.group import GroupReader
from headrace._formats.parquet.reader import Reader
from headrace._sources.files import FileSource
from headrace._storage.compression import deflate


@pytest.fixture
def clock(monkeypatch):
    return PlantedClock(monkeypatch)


def stats_after(data, step=lambda: None, **options):
    loader = hr.Loader(data, 100, threads=1, **options)
    for _ in loader:
        step()
    return loader.stats()


def test_nothing_is_named_before_the_first_batch(tmp_path):
    stats = hr.Loader(hr.dataset(write_ids(tmp_path, [10])), 5).stats()
    assert stats["bottleneck"] is None
    assert set(stats["seconds"].values()) == {0}


def test_a_slow_consumer(tmp_path, clock):
    stats = stats_after(hr.dataset(write_ids(tmp_path, [1000])), clock.spend)
    assert stats["bottleneck"] == "consumer"
    assert stats["seconds"]["consumer"] == 10 * LONG


def test_a_slow_transform(tmp_path, clock):
    stats = stats_after(hr.dataset(write_ids(tmp_path, [1000])), transform=lambda batch: clock.spend() or batch)
    assert (stats["bottleneck"], stats["seconds"]["transform"]) == ("transform", 10 * LONG)
    assert "processes=" in stats["advice"]


def test_a_worker_process_reports_its_time(tmp_path, clock):
    path = write_records(tmp_path / "part", [{"id": 0}] * 1000, "gzip")  # which no kernel reads, or times
    assert stats_after(hr.dataset(path), transform=lambda batch: batch, processes=1)["bottleneck"] == "transform"


@pytest.mark.parametrize("format", ["tfrecord", "parquet", "block"])
def test_a_slow_store(tmp_path, clock, format):
    class Remote(LocalFileSystem):
        protocol = "remote"

    # The files are too long to be kept from when their features were inferred.
    hr.write(tmp_path, {"id": np.random.default_rng(0).integers(1 << 62, size=60_000)}, format=format, shards=2)
    clock.slow_down(*((Reader, "_open_group") if format == "parquet" else (Remote, "_open")))
    stats = stats_after(hr.dataset(str(tmp_path), filesystem=Remote()))
    assert stats["bottleneck"] == "storage"
    assert "threads=" in stats["advice"]


def test_heavy_compression(tmp_path, clock):
    clock.slow_down(deflate._Fetcher, "read_into")  # before its own timing starts
    stats = stats_after(hr.dataset(write_records(tmp_path / "part", [{"id": 0}] * 1000, "gzip")))
    assert stats["bottleneck"] == "inflate"
    assert "interleave" in stats["advice"]


def test_heavy_decoding(tmp_path, clock):
    clock.slow_down(FileSource, "decode")
    stats = stats_after(hr.dataset(write_ids(tmp_path, [1000])))
    assert stats["bottleneck"] == "decode"
    assert "features=" in stats["advice"]


def test_decompressing_parquet_counts_as_decoding(tmp_path, clock):
    hr.write(tmp_path, {"id": np.arange(1000)}, format="parquet", compression="gzip")
    clock.slow_down(GroupReader, "read")
    assert stats_after(hr.dataset(tmp_path))["bottleneck"] == "decode"
