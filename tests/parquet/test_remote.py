import time

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.parquet import write_table
from support.proxy import Fault

import headrace as hr
from headrace._order import options
from headrace._runtime import rows as decoding
from headrace._runtime import supply
from headrace._storage.files import TAIL


def noise(rows):
    return np.random.default_rng(0).integers(2**62, size=rows)


def test_only_the_asked_columns_are_fetched(tmp_path, store):
    columns = {"id": np.arange(200_000, dtype="int32")} | {f"other{i}": noise(200_000) for i in range(4)}
    path = write_table(tmp_path / "t", columns, row_group_size=100_000, use_dictionary=False)
    assert store.dataset(tmp_path, ["id"]).load()["id"].tolist() == list(range(200_000))
    reads = [request.range for request in store.proxy.requests if request.reads]
    assert sum(stop - start for start, stop in reads) < path.stat().st_size / 4
    assert len(reads) < 12


def test_a_large_row_group_is_streamed_through_cut_connections(tmp_path, store):
    table = pa.table({"a": noise(1_200_000), "b": noise(1_200_000) + 1})
    write_table(tmp_path / "t", table, row_group_size=len(table), use_dictionary=False)
    store.proxy.fault = lambda request: Fault(cut=999) if request.reads and len(store.proxy.requests) % 4 == 0 else None
    assert store.dataset(tmp_path).load(to="arrow").equals(table)


def test_a_refusal_is_not_taken_for_damage(tmp_path, store):
    write_table(tmp_path / "t", {"a": noise(100_000)}, row_group_size=50_000)
    data = store.dataset(tmp_path, on_corrupt="skip")
    assert data.count() == 100_000
    store.proxy.fault = lambda request: Fault(status=403)
    with pytest.raises(PermissionError):
        data.load()


def test_writing_to_a_store(store):
    hr.write(store.url("out/t.parquet"), {"id": np.arange(9)})
    assert pq.read_table(pa.BufferReader(store.bucket.get("out/t.parquet"))).to_pydict() == {"id": list(range(9))}


def test_row_groups_are_fetched_further_ahead_than_they_are_decoded(tmp_path, store, monkeypatch):
    groups, rows, taken = 120, 4096, 50
    write_table(tmp_path / "t", {"a": noise(groups * rows)}, row_group_size=rows, use_dictionary=False)
    monkeypatch.setattr(supply, "_BYTES_AHEAD", 0)  # as if each took all the memory once decoded
    monkeypatch.setattr(options, "ORDERED_WINDOW", 1)
    monkeypatch.setattr(decoding, "UNIT_BYTES", 1)
    size = (tmp_path / "t").stat().st_size

    def furthest_group():
        starts = [request.range[0] for request in store.proxy.requests if request.reads]
        return max(start for start in starts if start < size - TAIL) * groups // size

    with hr.Loader(store.dataset(tmp_path), rows, threads=2) as loader:
        batches = iter(loader)
        values = [next(batches)["a"] for _ in range(taken)]
        deadline = time.monotonic() + 10
        while furthest_group() < taken + 32 and time.monotonic() < deadline:
            time.sleep(0.01)
        assert furthest_group() >= taken + 32
        values += [batch["a"] for batch in batches]
    assert np.array_equal(np.concatenate(values), noise(groups * rows))
    reads = [request.range for request in store.proxy.requests if request.reads]
    assert len(reads) == len(set(reads))
