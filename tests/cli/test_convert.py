import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import wire

import headrace as hr


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.mark.parametrize("target", ["tfrecord", "parquet", "block"])
def test_any_format_converts_to_any_other_in_order(command, clicks, format, target, tmp_path):
    names = ["id", "price", "tags"]
    named = [f"--feature={name}" for name in names if format == "block" != target]
    report = command.json("convert", clicks, tmp_path / f"out@3.{target}", *named)
    assert (report["records"], report["format"]) == (1000, target)
    assert [hr.dataset(path).count() for path in report["files"]] == [334, 333, 333]
    assert list(hr.dataset(report["files"], names).rows()) == list(hr.dataset(clicks, names).rows())


@pytest.mark.parametrize(
    ("format", "name", "magic"), [("tfrecord", "a.gz", b"\x1f\x8b"), ("block", "a.lzo", b"\x89LZO")]
)
def test_within_a_format_records_are_copied_byte_for_byte(command, tmp_path, format, name, magic):
    records = [b"any", b"", b"\xff bytes"]
    hr.write(tmp_path / "in", records, format=format, shards=2)
    assert command.text("convert", tmp_path / "in@2", tmp_path / name) == f"Wrote 3 records to {tmp_path / name}\n"
    assert (tmp_path / name).read_bytes().startswith(magic)
    assert list(hr.dataset(tmp_path / name).records()) == records


def test_raw_moves_records_into_the_other_container(command, tmp_path):
    wire.write_records(tmp_path / "in", [b"any", b"bytes"])
    command.text("convert", tmp_path / "in", tmp_path / "out.block", "--raw")
    assert list(hr.dataset(tmp_path / "out.block", format="block").records()) == [b"any", b"bytes"]
    assert "no other format" in command.error("convert", tmp_path / "in", tmp_path / "out.parquet", "--raw")


def test_a_folder_keeps_the_format_and_the_number_of_shards(command, clicks, format, tmp_path):
    command.text("convert", clicks, f"{tmp_path}/out/")
    assert names_in(tmp_path / "out") == [f"part-0000{index}-of-00004.{format}" for index in range(4)]


def test_absent_and_empty_features_stay_apart_there_and_back(command, tmp_path):
    rows = [
        {"id": 1, "list": [1, 2], "pair": [0.5, 1.5], "some": b"x", "steps": [[1], [2, 3]]},
        {"id": 2, "list": [], "pair": [2.5, 3.5], "some": None, "steps": None},
        {"id": 3, "list": None, "pair": [4.5, 5.5], "some": b"", "steps": []},
    ]
    hr.write(tmp_path / "a.tfrecord", rows)
    command.text("convert", tmp_path / "a.tfrecord", tmp_path / "b.parquet")
    assert pq.read_table(tmp_path / "b.parquet").to_pylist() == rows
    command.text("convert", tmp_path / "b.parquet", tmp_path / "c.tfrecord")
    assert (tmp_path / "c.tfrecord").read_bytes() == (tmp_path / "a.tfrecord").read_bytes()


@pytest.mark.parametrize("format", ["tfrecord", "parquet"])
def test_a_feature_that_a_sample_would_miss_is_kept(command, tmp_path, format):
    for index in range(70):
        hr.write(tmp_path / f"in/{index:02}.{format}", [{"id": index} | ({"rare": 5} if index == 1 else {})])
    command.text("convert", tmp_path / "in", tmp_path / "out.parquet")
    assert pq.read_table(tmp_path / "out.parquet")["rare"].to_pylist() == [None, 5] + [None] * 68


def test_parquet_keeps_its_types_and_values(command, corpus, tmp_path):
    for path in corpus.glob("parquet/*/*.parquet"):
        command.text("convert", path, tmp_path / "out.parquet", "--compression", "zstd", "--overwrite")
        before, after = pq.read_table(path), pq.read_table(tmp_path / "out.parquet")
        assert before.schema.types == after.schema.types
        assert repr(before.to_pylist()) == repr(after.to_pylist())


def test_structs_become_dotted_features(command, tmp_path):
    pq.write_table(pa.table({"user": [{"id": 1, "name": "a"}], "items": [[{"n": 2}, {"n": 3}]]}), tmp_path / "in")
    command.text("convert", tmp_path / "in", tmp_path / "out.tfrecord")
    assert list(hr.dataset(tmp_path / "out.tfrecord").rows()) == [{"user.id": 1, "user.name": b"a", "items.n": [2, 3]}]


def test_every_kind_of_datarecord_feature_survives_parquet(command, corpus, tmp_path):
    command.text("convert", corpus / "block/all_kinds", tmp_path / "a.parquet")
    command.text("convert", tmp_path / "a.parquet", tmp_path / "b.block")
    assert list(hr.dataset(tmp_path / "b.block").rows()) == list(hr.dataset(corpus / "block/all_kinds").rows())


def test_rounding_must_be_allowed(command, tmp_path):
    hr.write(tmp_path / "in.parquet", {"x": np.array([0.1])})
    arguments = ["convert", tmp_path / "in.parquet", tmp_path / "out.tfrecord"]
    assert "--allow-rounding" in command.error(*arguments)
    assert names_in(tmp_path) == ["in.parquet"]
    command.text(*arguments, "--allow-rounding")
    assert list(hr.dataset(tmp_path / "out.tfrecord").rows()) == [{"x": float(np.float32(0.1))}]


def test_nothing_is_replaced_unasked(command, clicks):
    arguments = ["convert", clicks, clicks, "--compression", "none"]
    rows = list(hr.dataset(clicks).rows())
    assert "--overwrite" in command.error(*arguments)
    assert "Delete the old files" in command.error(*arguments, "--shards", 2, "--overwrite")
    command.text(*arguments, "--overwrite")
    assert list(hr.dataset(clicks).rows()) == rows


def test_mixed_formats_are_refused(command, tmp_path):
    for name in ("a.tfrecord", "b.parquet"):
        hr.write(tmp_path / "in" / name, {"id": np.arange(3)})
    assert "one format at a time" in command.error("convert", tmp_path / "in", tmp_path / "out")


@pytest.mark.parametrize("target", ["tfrecord", "parquet", "block"])
def test_a_column_of_arrow_tensors(command, tmp_path, target):
    values = np.arange(8).reshape(2, 2, 2)
    pq.write_table(pa.table({"x": pa.FixedShapeTensorArray.from_numpy_ndarray(values)}), tmp_path / "in")
    command.text("convert", tmp_path / "in", tmp_path / f"out.{target}")
    assert (
        hr.dataset(tmp_path / f"out.{target}", {"x": hr.Fixed("int64", (2, 2))}).load()["x"].tolist() == values.tolist()
    )
