import io
import random

import PIL.Image
import pyarrow.parquet as pq
import pytest
from support.containers import WRITERS, json_lines, saved, tar_of, write_shards
from support.tfds import write_split

import headrace as hr


@pytest.mark.parametrize("suffix", WRITERS)
def test_every_command_reads_it(command, tmp_path, suffix):
    folder = write_shards(tmp_path / "in", suffix, [5, 0, 7], random.Random(0), longest=3, compress=suffix == "jsonl")
    assert command.text("count", folder) == "12\n"
    assert command.text("verify", folder).startswith("OK: 12 records")
    assert command.json("head", folder, "-n", 1)["id"] == 0
    assert command.json("inspect", folder)["specs"]["id"] == repr(hr.Fixed("int64"))
    for target, format in {"out.tfrecord": "tfrecord", "out/": "parquet"}.items():
        report = command.json("convert", folder, f"{tmp_path}/{target}")
        assert (report["format"], hr.dataset(report["files"]).load()["id"].tolist()) == (format, list(range(12)))
    assert "read but not written" in command.error("convert", folder, tmp_path / "out.jsonl.gz")


def test_convert_keeps_fields_and_kinds_that_come_after_any_sample(command, tmp_path):
    rows = [{"n": 1, "pad": "x" * 5000, "user": {"id": 1}}] * 900 + [{"n": 0.5, "user": {"tags": ["new"]}}]
    command.text("convert", saved(tmp_path / "a.jsonl", json_lines(rows)), tmp_path / "out.parquet")
    assert pq.read_table(tmp_path / "out.parquet").to_pylist()[-1] == {
        "n": 0.5,
        "pad": None,
        "user": {"id": None, "tags": ["new"]},
    }


def test_verify_locates_a_bad_line(command, tmp_path):
    result = command.run("verify", saved(tmp_path / "a.jsonl", '{"id": 1}\n{"id"\n{"id"\n'))
    assert result.status == 1 and "record 1 (byte 10): the record cannot be parsed, nor can 1 more" in result.out


def test_a_csv_error_advises_the_flag_that_reads_the_file(command, tmp_path):
    path = saved(tmp_path / "a.csv", "Report\nid;x\n1;0,5\n")
    assert command.error("head", path).endswith("Pass --csv skip_rows=1.")
    assert command.json("head", path, "--csv", "skip_rows=1, decimal=','") == {"id": 1, "x": 0.5}
    assert "arguments of hr.CSV" in command.error("head", path, "--csv", "rows=1")


def test_a_split_of_a_tfds_folder(command, tmp_path):
    folder = write_split(write_split(tmp_path / "in", "train", [6, 4]), "test", [3])
    assert command.json("inspect", folder, "--split", "train[3:8]")["records"] == 5
    command.text("convert", folder, tmp_path / "out.parquet", "--split", "train[3:8]")
    assert hr.dataset(tmp_path / "out.parquet").load()["id"].tolist() == [3, 4, 5, 6, 7]


def test_inspect_suggests_a_spec_for_encoded_images(command, tmp_path):
    PIL.Image.new("RGB", (9, 9)).save(file := io.BytesIO(), "JPEG")
    image = file.getvalue()
    saved(tmp_path / "a.tar", tar_of([("0.jpg", image), ("0.wav", b"RIFF....WAVE")]))
    assert "'jpg': hr.Fixed('bytes'), # images, which hr.Image(224) decodes" in command.words(
        "inspect", tmp_path / "a.tar"
    )
    assert list(command.json("inspect", tmp_path / "a.tar")["images"]) == ["jpg"]
    hr.write(tmp_path / "a.tfrecord", [{"id": count, "frames": [image] * count} for count in (1, 2)])
    assert command.json("inspect", tmp_path / "a.tfrecord")["images"] == {"frames": 'hr.Image(224, count="any")'}
