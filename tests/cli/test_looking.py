"""inspect, head and count."""

import io
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image
from support import wire

import headrace as hr


def pasted(text):
    namespace = {"hr": hr}
    exec(text[text.index("features = {") :], namespace)
    return namespace["features"]


def test_inspect_describes_files_and_features(command, clicks, format, stored):
    lines = command.words("inspect", clicks)
    assert "Records 1,000" in lines
    assert f"Format {format}" in lines
    assert f"{stored('id')} int64 1 0% 0 to 999" in lines
    assert f"{stored('tags')} bytes 1 to 3 0% 2 bytes" in lines
    report = command.json("inspect", clicks)
    assert (report["records"], report["exact"], report["files"]) == (1000, True, hr.dataset(clicks).files)
    assert {each["name"]: each["range"] for each in report["features"]}[stored("price")] == [0, 249.75]


def test_the_printed_features_read_the_data(command, clicks):
    features = pasted(command.text("inspect", clicks))
    given, inferred = (hr.dataset(clicks, each).load() for each in (features, None))
    assert {name: column.tolist() for name, column in given.items()} == {
        name: column.tolist() for name, column in inferred.items()
    }


@pytest.mark.parametrize("format", ["tfrecord", "parquet"])
def test_inspect_finds_a_feature_that_a_sample_would_miss(command, tmp_path, format):
    for index in range(70):
        hr.write(tmp_path / f"{index:02}.{format}", [{"id": index} | ({"rare": 5} if index == 1 else {})])
    assert "rare" not in hr.dataset(tmp_path).features
    assert "rare int64 1 98.6% 5" in command.words("inspect", tmp_path)
    assert "rare" in pasted(command.text("inspect", tmp_path))


def test_large_data_is_sampled_unless_all_is_asked_for(command, tmp_path, monkeypatch):
    monkeypatch.setattr("headrace._cli.inspect._SAMPLE_BYTES", 1000)
    hr.write(tmp_path, {"id": np.arange(200, 1200)}, shards=50)
    sampled = command.json("inspect", tmp_path)
    assert (sampled["exact"], sampled["records"], sampled["records_read"]) == (False, 1000, 640)
    assert "Records about 1,000" in command.words("inspect", tmp_path)
    assert command.json("inspect", tmp_path, "--all")["records_read"] == 1000


def test_inspect_shows_parquets_types_nulls_and_partitions(command, tmp_path):
    (tmp_path / "day=7").mkdir()
    table = pa.table({"flag": [True, False], "small": pa.array([3, None], pa.int8()), "user": [{"age": 1.5}] * 2})
    pq.write_table(table, tmp_path / "day=7/a.parquet")
    lines = command.words("inspect", tmp_path)
    assert {"small int8 1 50.0% 3", "user.age float64 1 0% 1.5", "day int64 1 0% 7"} <= set(lines)
    assert "'small': hr.VarLen('int8')," in lines
    assert "'flag': hr.Fixed('bool')," in lines


def test_inspect_says_why_it_has_no_features_dict(command, tmp_path):
    wire.write_records(tmp_path / "mixed", [{"a": 1}, {"a": b"x"}])
    text = command.text("inspect", tmp_path / "mixed")
    assert "bytes or int64" in text and "Feature 'a' holds" in text and "features = {" not in text
    wire.write_records(tmp_path / "other", [b"\xff\xff"] * 3)
    text = command.text("inspect", tmp_path / "mixed", tmp_path / "other")
    assert f"{tmp_path}/other, record 0" in text and "--raw" in text


def test_files_without_records_are_no_error(command, tmp_path, format):
    hr.write(tmp_path, [], format=format, shards=2)
    assert command.json("inspect", tmp_path)["records"] == 0
    assert command.text("head", tmp_path) == ""
    assert command.text("count", tmp_path) == "0\n"
    assert command.json("verify", tmp_path)["ok"]
    assert "no records" in command.error("bench", tmp_path)
    assert command.json("convert", tmp_path, tmp_path / "copy.parquet")["records"] == 0


def test_inspect_gives_the_features_of_parquet_without_rows(command, tmp_path):
    hr.write(tmp_path / "t.parquet", {"id": np.zeros(0, "int32")})
    assert command.json("inspect", tmp_path)["specs"] == {"id": repr(hr.Fixed("int32"))}


def test_head_prints_the_first_records(command, clicks):
    lines = command.words("head", clicks, "-n", 2, "-f", "id", "-f", "tags")
    assert lines == ["Record 0", "id 0", "tags [b'ab']", "", "Record 1", "id 1", "tags [b'ab', b'ab']"]
    rows = map(json.loads, command.text("head", clicks, "-n", 300, "-f", "price", "--json").splitlines())
    assert list(rows) == [{"price": id / 4} for id in range(300)]


def test_head_cuts_long_values_short_but_not_in_json(command, tmp_path):
    row = {"blob": b"\xff" * 1000, "list": list(range(100)), "odd": [float("nan"), float("inf")]}
    wire.write_records(tmp_path / "a", [row])
    lines = command.words("head", tmp_path)
    assert lines[1].endswith("'... 1,000 bytes") and lines[2] == "list [0, 1, 2, 3, 4, 5, 6, 7, ... 100 in all]"
    shown = command.json("head", tmp_path)
    assert shown == {"blob": {"base64": "/" * 1333 + "w=="}, "list": row["list"], "odd": ["NaN", "Infinity"]}


def test_head_prints_records_of_any_message_raw(command, tmp_path):
    wire.write_records(tmp_path / "a", [b"plain text"])
    assert "--raw" in command.error("head", tmp_path)
    assert command.json("head", tmp_path, "--raw") == {"record": "plain text"}


def test_head_draws_images(command, tmp_path, format):
    def png(color):
        Image.new("RGB", (40, 30), color).save(file := io.BytesIO(), "PNG")
        return file.getvalue()

    colors, sheet = [(255, 0, 0), (0, 0, 255), (0, 255, 0)], tmp_path / "sheet.png"
    (data,) = hr.write(tmp_path / f"a.{format}", {"image": list(map(png, colors)), "label": np.arange(3)})
    assert command.text("head", data, "--images", sheet, "-n", 2) == f"Drew 2 images in {sheet}\n"
    areas = {color: count for count, color in Image.open(sheet).getcolors(1 << 16)}
    assert [areas.get(color) for color in colors] == [224 * 168, 224 * 168, None]
    assert command.json("head", data, "--images", sheet, "--view", "size=200, crop=random_resized")["images"] == 3
    assert (200 * 200, colors[2]) in Image.open(sheet).getcolors(1 << 16)
    assert "holds a JPEG" in command.error("head", data, "--images", sheet, "-f", "label")
    assert "arguments of hr.Image" in command.error("head", data, "--images", sheet, "--view", "nonsense=1")


def test_count(command, clicks):
    files = hr.dataset(clicks).files
    assert command.text("count", clicks) == "1000\n"
    assert command.words("count", clicks, "--each") == [*(f"250 {path}" for path in files), "1000 total"]
    assert command.json("count", clicks, "--pattern", "00002-of") == {
        "records": 250,
        "files": [{"path": files[2], "records": 250}],
    }
