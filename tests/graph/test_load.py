import mmap

import numpy as np
import pytest
from support import parquet
from support.columns import lists
from support.scripts import evaluate
from support.wire import write_ids, write_records

import headrace as hr
from headrace._loading import buffers

FEATURES = {
    "id": hr.Fixed("int32"),
    "pair": hr.Fixed("float32", 2),
    "items": hr.VarLen("int64"),
    "text": hr.Fixed("bytes"),
}


def record(id):
    return {"id": id, "pair": [id + 0.5, 1.0], "items": list(range(id % 4)), "text": b"x" * (id % 300)}


@pytest.fixture
def data(tmp_path):
    write_records(tmp_path / "a", map(record, range(700)))
    write_records(tmp_path / "b", [])
    write_records(tmp_path / "c", map(record, range(700, 900)), "gzip")
    return hr.dataset(tmp_path, FEATURES)


@pytest.mark.parametrize("threads", [1, 4])
def test_everything_comes_in_file_order(data, threads):
    loaded = data.load(threads=threads)
    assert lists(loaded) == {name: [record(id)[name] for id in range(900)] for name in FEATURES}
    assert loaded["id"].dtype == "int32" and loaded["pair"].flags.c_contiguous and loaded["pair"].flags.writeable


@pytest.mark.filterwarnings("ignore:.*(cannot be cut|has no data)")
@pytest.mark.parametrize("write", [write_ids, parquet.write_ids])
@pytest.mark.parametrize("partition", ["bytes", "records", "files"])
def test_shares_are_disjoint_complete_and_in_order(tmp_path, write, partition):
    data = hr.dataset(write(tmp_path, [300, 0, 50]))
    shares = [data.load(rank=rank, world_size=4, partition=partition)["id"].tolist() for rank in range(4)]
    assert sorted(id for share in shares for id in share) == list(range(350))
    assert all(share == sorted(share) for share in shares)
    if partition != "bytes":
        assert list(map(len, shares)) == {"records": [88, 87, 88, 87], "files": [300, 0, 50, 0]}[partition]


def test_an_empty_share_has_the_dtypes_and_widths(data):
    with pytest.warns(UserWarning, match="Rank 3 has no data"):
        empty = data.load(rank=3, world_size=4, partition="files")
    assert (empty["id"].dtype, empty["pair"].shape, len(empty["items"]), len(empty["text"])) == ("int32", (0, 2), 0, 0)


def test_the_environments_rank_is_not_used(data, monkeypatch):
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert len(data.load()["id"]) == 900


def test_frameworks(data):
    import torch

    expected = lists(data.load())
    assert data.load(to="arrow").to_pydict() == expected
    tensors = data.load(to="torch")
    assert tensors["items"].values.dtype == torch.int64 and lists(tensors) == expected


def test_padding_is_to_the_longest_row_of_all(tmp_path):
    write_records(tmp_path / "a", [{"x": [1]}])
    write_records(tmp_path / "b", [{"x": [2, 3]}])
    assert hr.dataset(tmp_path, {"x": hr.Padded("int64")}).load()["x"].tolist() == [[1, 0], [2, 3]]


def test_raw_records(data):
    assert hr.dataset(data.files, hr.Raw()).load()["record"].tolist() == list(data.records())


@pytest.mark.parametrize(
    "options", [{"rank": 1}, {"world_size": 0}, {"partition": "rows"}, {"to": "tf"}, {"threads": 0}]
)
def test_bad_arguments_are_named(data, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        data.load(**options)


def test_buffers_grow_on_systems_that_cannot_move_pages(monkeypatch):
    class Unmovable(mmap.mmap):
        def resize(self, size):
            raise SystemError("no mremap()")

    monkeypatch.setattr(mmap, "mmap", Unmovable)
    buffer = buffers.ArrayBuffer("int64")
    for part in np.split(np.arange(300_000), 30):
        buffer.add(part)
    assert np.array_equal(buffer.finish(), np.arange(300_000))


@pytest.mark.parametrize("call", ["hr.dataset(files).load()['x']", "graph_table(files, ('a', 'b'), ['x']).features"])
def test_the_result_is_never_held_twice(tmp_path, call):
    path = write_records(tmp_path / "t", [{"a": 1, "b": 2, "x": [0.5] * 1024}] * 1024)
    code = f"""
        from headrace.recipes import graph_table
        files = [sys.argv[1]] * 128
        size = {call}.nbytes
        peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM"))
        print(json.dumps([size, int(peak.split()[1]) << 10]))
    """
    size, peak = evaluate(code, path)
    assert size == 512 << 20 and peak < 1.25 * size + 200e6
