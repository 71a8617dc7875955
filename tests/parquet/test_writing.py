from decimal import Decimal

import ml_dtypes
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.columns import lists

import headrace as hr


def test_columns_come_back_with_their_dtypes(tmp_path):
    batch = {
        "id": np.array([1, 2**64 - 1], "uint64"),
        "flag": np.array([True, False]),
        "matrix": np.arange(12, dtype="float32").reshape(2, 3, 2),
        "when": np.array([1, 2], "datetime64[ms]"),
        "items": hr.Ragged(np.array([1, 2], "int16"), np.array([0, 2, 2])),
        "text": hr.Bytes.from_list([b"", b"\xff\0"]),
        "steps": hr.Ragged(hr.Ragged(np.array([0.5]), np.array([0, 0, 1])), np.array([0, 0, 2])),
    }
    (path,) = hr.write(tmp_path / "t.parquet", batch)
    back = hr.dataset(path).load()
    assert pq.read_table(path).to_pydict()["matrix"] == batch["matrix"].tolist()
    assert lists(back) == lists(batch)
    assert all(back[name].dtype == each.dtype for name, each in batch.items() if isinstance(each, np.ndarray))


def test_bfloat16_is_stored_as_float32(tmp_path):
    (path,) = hr.write(tmp_path / "t.parquet", {"x": np.array([1.5, 3e38], ml_dtypes.bfloat16)})
    assert pq.read_schema(path).types == [pa.float32()]
    assert hr.dataset(path).load()["x"].tolist() == np.array([1.5, 3e38], ml_dtypes.bfloat16).tolist()


def test_rows_keep_text_structs_and_nulls(tmp_path):
    rows = [{"id": 1, "name": "é", "user": {"age": 3}, "price": Decimal("1.5")}, {"id": 2, "late": [1.5]}]
    (path,) = hr.write(tmp_path / "t.parquet", rows)
    assert pq.read_table(path).to_pylist() == [dict.fromkeys([*rows[0], "late"]) | row for row in rows]


@pytest.mark.parametrize("compression", ["snappy", "zstd", "gzip", "lz4", "brotli", "none"])
def test_shards_and_compressions(tmp_path, compression):
    paths = hr.write(tmp_path, {"id": np.arange(10)}, format="parquet", compression=compression, shards=3)
    stored = pq.read_metadata(paths[0]).row_group(0).column(0).compression
    assert stored.startswith(compression.replace("none", "uncompressed").upper())
    assert [pq.read_metadata(path).num_rows for path in paths] == [4, 3, 3]
    assert hr.dataset(tmp_path).load()["id"].tolist() == list(range(10))


def test_empty_shards_have_the_schema(tmp_path):
    paths = hr.write(tmp_path / "t.parquet", {"id": np.arange(1)}, shards=3)
    assert [pq.read_schema(path).names for path in paths] == [["id"]] * 3


def test_a_reused_array_is_copied(tmp_path):
    ids = np.zeros(2, "int64")
    with hr.Writer(tmp_path / "t.parquet") as writer:
        for value in range(3):
            ids[:] = value
            writer.write({"id": ids})
    assert pq.read_table(tmp_path)["id"].to_pylist() == [0, 0, 1, 1, 2, 2]


def test_row_groups_stay_small_and_have_checksums(tmp_path):
    vectors = np.random.default_rng(0).integers(256, size=(20_000, 1024), dtype="uint8").view("int64")
    (path,) = hr.write(tmp_path / "t.parquet", {"vector": vectors}, compression="none")
    assert pq.read_metadata(path).num_row_groups == 2
    with open(path, "r+b") as file:
        file.seek(5_000_000)
        file.write(b"spoilt")
    with pytest.raises(hr.CorruptDataError, match="checksum"):
        hr.dataset(path).load()


def test_types_widen_until_rows_are_written(tmp_path):
    hr.write(tmp_path / "a.parquet", [{"x": np.array([1], "int8")}, {"x": np.array([2**40])}])
    assert pq.read_table(tmp_path / "a.parquet")["x"].to_pylist() == [1, 2**40]
    with pytest.raises(hr.SchemaError, match="one schema"):
        hr.write(tmp_path / "b.parquet", [{"x": np.zeros(1 << 20, "int8")}, {"x": np.array([2**40])}])
    assert [path.name for path in tmp_path.iterdir()] == ["a.parquet"]


@pytest.mark.parametrize(
    "batches",
    [
        [{"x": np.array([1])}, {"x": hr.Bytes.from_list([b"a"])}],
        [{"x": np.array([2**60 + 1])}, {"x": np.array([0.5])}],
        [{"x": np.array([1j])}],
        [{"id": 1, "x": 2**60 + 1}, {"id": 2, "x": 0.5}],
    ],
)
def test_what_cannot_be_stored_exactly_is_refused_and_leaves_no_file(tmp_path, batches):
    with pytest.raises(hr.SchemaError, match="'x'"):
        hr.write(tmp_path / "t.parquet", batches)
    assert not list(tmp_path.iterdir())


@pytest.mark.filterwarnings("ignore:.*cannot be cut")
@pytest.mark.parametrize("shape", [(6,), (2, 3), (3, 1, 2)])
def test_slices_of_arrays_of_several_dimensions_keep_their_values(tmp_path, shape):
    ids, grid = np.arange(600), np.arange(3600, dtype="float32").reshape(600, *shape)
    steps = hr.Ragged(grid, np.arange(601))
    paths = hr.write(tmp_path, {"id": ids, "grid": grid, "steps": steps}, format="parquet", shards=2)
    assert pq.read_table(paths).to_pydict() == {"id": ids.tolist(), "grid": grid.tolist(), "steps": steps.tolist()}
    for options in ({}, {"shuffle": True}, {"rank": 1, "world_size": 3}, {"uneven": "pad"}):
        for to in ("numpy", "arrow"):
            for batch in hr.Loader(hr.dataset(paths), 70, to=to, **options):
                found = lists(batch) if to == "numpy" else batch.to_pydict()
                assert found["grid"] == [each[0] for each in found["steps"]] == grid[found["id"]].tolist()


def test_a_run_end_encoded_column_is_refused_by_name(tmp_path):
    with pytest.raises(hr.SchemaError, match="'runs' is run-end encoded"):
        hr.write(tmp_path / "t.parquet", pa.table({"runs": pa.RunEndEncodedArray.from_arrays([2, 3], [7, 8])}))
    assert not list(tmp_path.iterdir())
