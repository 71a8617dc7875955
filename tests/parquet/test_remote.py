import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.parquet import write_table
from support.proxy import Fault

import headrace as hr
from headrace._order.rules import Rules
from headrace._records.source import Span
from headrace._stages import read_ahead
from headrace._stages.read_ahead import bytes_fetched
from headrace._storage.files import TAIL
from headrace._storage.store import requests
from headrace._storage.stores import arrow as arrow_store
from headrace._workers import threads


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


GROUPS, ROWS = 120, 4096


@pytest.fixture
def groups(tmp_path, store, monkeypatch):
    """A dataset of many row groups, of which only a few are decoded ahead, as if each then took much memory."""
    write_table(tmp_path / "t", {"a": noise(GROUPS * ROWS)}, row_group_size=ROWS, use_dictionary=False)
    monkeypatch.setattr(read_ahead, "_BYTES_AHEAD", 0)
    monkeypatch.setattr(Rules, "ORDERED_WINDOW_BYTES", 1)
    monkeypatch.setattr(Rules, "UNIT_BYTES", 1)
    return store.dataset(tmp_path)


def group_of(request, path):
    size = path.stat().st_size
    return request.range[0] * GROUPS // size if request.reads and request.range[0] < size - TAIL else -1


def wait_for_request(store, path, group):
    deadline = time.monotonic() + 20
    while max(group_of(request, path) for request in store.proxy.requests) < group:
        assert time.monotonic() < deadline, f"row group {group} was not requested"
        time.sleep(0.01)


@pytest.mark.parametrize(("coordinated", "lead"), [(False, 32), (True, 16)])
def test_row_groups_are_fetched_further_ahead_than_they_are_decoded(tmp_path, store, groups, coordinated, lead):
    url = f"sqlite:///{tmp_path}/_job.db" if coordinated else None
    with hr.Loader(groups, ROWS, threads=2, coordinator=url) as loader:
        batches = iter(loader)
        values = [next(batches)["a"] for _ in range(50)]
        wait_for_request(store, tmp_path / "t", 50 + lead)
        values += [batch["a"] for batch in batches]
    assert np.array_equal(np.concatenate(values), noise(GROUPS * ROWS))
    reads = [request.range for request in store.proxy.requests if request.reads]
    assert len(reads) == len(set(reads))


def test_wide_row_groups_count_with_all_that_their_readers_hold():
    group = [Span(0, 0, 150 << 20)]
    assert [bytes_fetched(group, held << 20) >> 20 for held in (1, 100, 700)] == [16, 100, 150]


def test_closing_waits_for_requests_so_that_a_fork_is_safe(tmp_path, store, groups, monkeypatch):
    monkeypatch.setattr(threads, "_PATIENCE", 20)
    answer = threading.Event()
    store.proxy.fault = lambda request: Fault(until=answer) if group_of(request, tmp_path / "t") > 70 else None
    with hr.Loader(groups, ROWS, threads=2) as loader:
        batches = iter(loader)
        for _ in range(50):
            next(batches)
        wait_for_request(store, tmp_path / "t", 75)
        threading.Timer(0.3, answer.set).start()
    assert answer.is_set()
    assert not arrow_store._activity._busy


def test_closing_from_another_thread_gives_the_waiting_one_an_ordinary_error(tmp_path, store, groups):
    store.proxy.fault = lambda request: Fault(status=503) if group_of(request, tmp_path / "t") >= 20 else None
    with ThreadPoolExecutor() as pool, hr.Loader(groups, ROWS) as loader:
        reading = pool.submit(list, iter(loader))
        wait_for_request(store, tmp_path / "t", 25)
    assert isinstance(reading.exception(), hr.HeadraceError)


def test_stalled_background_requests_leave_the_main_thread_its_own(groups):
    recovered = threading.Event()
    with ThreadPoolExecutor() as pool:
        stalled = pool.submit(lambda: [requests.submit(lambda: recovered.wait(20)) for _ in range(100)]).result()
        assert groups.count() == GROUPS * ROWS
        recovered.set()
    assert all(call.result() for call in stalled)


def test_a_file_that_cannot_be_opened_fails_only_when_its_turn_nears(tmp_path, store):
    for index in range(70):
        write_table(tmp_path / f"{index:02d}", {"a": [index]})
    data, seen = store.dataset(tmp_path, {"a": hr.Fixed("int64")}), []
    store.proxy.fault = lambda request: Fault(status=403) if request.target.endswith("/65") else None
    with pytest.raises(PermissionError):
        seen.extend(batch["a"].item() for batch in hr.Loader(data, 1))
    assert seen == list(range(64))  # files are opened sixteen at a time
