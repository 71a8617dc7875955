"""A sound file that cannot be read is named for what it is, and skipping never ends in an empty success."""

import gzip
import io
import lzma
import pickle
import random
import re
import sqlite3
import zipfile

import numpy as np
import PIL.Image
import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet as pq
import pytest

import headrace as hr
from headrace._cli import main

POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 123456\n".encode()
RIEGELI = bytes.fromhex("83af70d10d884a3f0000000000000000400000000000000091bac23c9287e1a9") + bytes(96)


def written(write):
    file = io.BytesIO()
    write(file)
    return file.getvalue()


def zipped(name):
    def write(file):
        with zipfile.ZipFile(file, "w") as archive:
            archive.writestr(name, "1")

    return written(write)


def database():
    connection = sqlite3.connect(":memory:")
    connection.execute("create table t (x)")
    return connection.serialize()


STRAYS = {
    "Git LFS pointer": POINTER,
    "git-annex pointer": b"/annex/objects/SHA256E-s123--abc.parquet\n",
    "web page": b"\n<!DOCTYPE html>\n<title>403 Forbidden</title>",
    "ArrayRecord": RIEGELI,
    "Avro": b"Obj\x01" + bytes(100_000),
    "ORC": written(lambda file: pa.orc.write_table(pa.table({"x": [1]}), file)),
    "NumPy": written(lambda file: np.save(file, np.arange(3))),
    "pickle": pickle.dumps({"x": [1, 2]}),
    "SQLite": database(),
    "zip archive": zipped("a.tfrecord"),
    "Excel": zipped("[Content_Types].xml"),
    "JPEG": written(lambda file: PIL.Image.new("RGB", (4, 4)).save(file, "JPEG")),
    "LZMA": lzma.compress(b"abc", lzma.FORMAT_ALONE),
    "compressed twice": gzip.compress(gzip.compress(b"abc")),
    "Parquet file inside gzip": gzip.compress(written(lambda file: pq.write_table(pa.table({"x": [1]}), file))),
    "is text": b"x marks the spot, though it starts like a zlib stream\n",
}


def said_of(error, path):
    said = str(error).replace(str(path), "")
    assert not re.search("damage|skip|corrupt", said, re.IGNORECASE)
    return said


@pytest.mark.parametrize("what", STRAYS)
@pytest.mark.parametrize("format", ["tfrecord", "parquet"])
def test_a_stray_is_named_and_can_be_passed_over(tmp_path, what, format):
    hr.write(tmp_path / f"b.{format}", {"id": np.arange(5)})
    (tmp_path / "a").write_bytes(STRAYS[what])
    with pytest.raises(hr.CorruptDataError) as caught:
        hr.dataset(tmp_path).load()
    assert what in said_of(caught.value, tmp_path)
    assert caught.value.path == str(tmp_path / "a")

    loader = hr.Loader(hr.dataset(tmp_path, on_corrupt="skip"), 8, shuffle=True)
    with pytest.warns(UserWarning, match=what):
        assert sorted(id for batch in loader for id in batch["id"]) == list(range(5))
    assert loader.stats()["skipped"] == 1


@pytest.mark.parametrize(
    "given", [{"format": "parquet"}, {"compression": "gzip"}, {"format": "block", "compression": "zlib"}]
)
def test_a_pointer_is_named_whatever_it_was_said_to_be(tmp_path, given):
    (tmp_path / "train.parquet").write_bytes(POINTER)
    with pytest.raises(hr.CorruptDataError, match="Git LFS"):
        hr.dataset(tmp_path, **given).load()


@pytest.mark.parametrize(
    ("name", "given", "what"),
    [
        ("a.parquet", {"format": "tfrecord"}, "is a Parquet file, but format='tfrecord'"),
        ("a.tfrecord.gz", {"format": "block"}, "is a TFRecord file, but format='block'"),
        ("a.tfrecord.gz", {"compression": "zlib"}, "is compressed with gzip, but compression='zlib'"),
        ("a.tfrecord", {"compression": "gzip"}, "is not compressed, but compression='gzip'"),
    ],
)
def test_an_argument_that_does_not_fit_the_file_is_blamed(tmp_path, name, given, what):
    hr.write(tmp_path / name, {"id": np.arange(5)})
    with pytest.raises(hr.CorruptDataError) as caught:
        hr.dataset(tmp_path, **given).load()
    assert what in said_of(caught.value, tmp_path)


@pytest.mark.parametrize("content", [b"Some notes about the files.\n", random.Random(0).randbytes(300)])
@pytest.mark.filterwarnings("ignore:.*Passed over")
def test_a_stray_is_blamed_and_not_a_sound_column(tmp_path, content):
    pq.write_table(pa.table({"x": np.float32([1])}), tmp_path / "a.parquet")
    pq.write_table(pa.table({"x": np.float64([2])}), tmp_path / "b.parquet")
    (tmp_path / "MISC").write_bytes(content)
    with pytest.raises(hr.CorruptDataError, match="MISC"):
        hr.dataset(tmp_path).load()
    assert hr.dataset(tmp_path, on_corrupt="skip").load()["x"].tolist() == [1, 2]


@pytest.mark.parametrize("compression", ["gzip", "lzop"])
def test_a_marker_that_shows_through_compression_does_not_hide_it(tmp_path, compression):
    draws = random.Random(0)
    blobs = [b"\xff" + draws.randbytes(20_000) for _ in range(50)]
    [path] = hr.write(tmp_path / "a.block", {"blob": blobs}, compression=compression)
    assert hr.dataset(path, {"blob": hr.Fixed("bytes")}).load()["blob"].tolist() == blobs


def spoil(path):
    path.write_bytes(path.read_bytes()[:20])


@pytest.fixture(params=["pointers", "cut tfrecord", "cut parquet", "cut gzip"])
def unreadable(request, tmp_path):
    suffix = {"cut parquet": "parquet", "cut gzip": "tfrecord.gz"}.get(request.param, "tfrecord")
    for name in "ab":
        hr.write(path := tmp_path / "data" / f"{name}.{suffix}", {"id": [1], "text": [b"some text"]})
        path.write_bytes(POINTER) if request.param == "pointers" else spoil(path)
    return tmp_path / "data"


@pytest.mark.parametrize("features", [None, {"id": hr.Fixed("int64")}])
def test_skipping_everything_is_an_error(unreadable, features):
    data = hr.dataset(unreadable, features, on_corrupt="skip")
    for read in (data.load, data.count, lambda: list(hr.Loader(data, 4, shuffle=True, rank=1, world_size=2))):
        with pytest.raises(hr.CorruptDataError, match=r"data/[ab]\..*nothing is left to read"):
            read()


@pytest.mark.parametrize(
    "arguments", [["convert", "out.tfrecord"], ["convert", "out.parquet"], ["count"], ["inspect"], ["head"]]
)
def test_commands_that_skip_everything_fail_and_write_nothing(unreadable, arguments, capsys, monkeypatch):
    monkeypatch.chdir(unreadable.parent)
    assert main([arguments[0], "data", *arguments[1:], "--skip-corrupt"]) == 1
    assert "nothing is left to read" in capsys.readouterr().err
    assert [path.name for path in unreadable.parent.iterdir()] == ["data"]


@pytest.mark.parametrize("format", ["tfrecord", "parquet"])
@pytest.mark.filterwarnings("ignore")
def test_specs_that_no_record_fits_are_an_error_but_one_good_record_is_enough(tmp_path, format):
    hr.write(tmp_path / f"a.{format}", {"other": np.arange(300)})
    features = {"id": hr.Fixed("int64")}
    with pytest.raises(hr.SchemaError, match=r"'id' is missing.*nothing is left to read"):
        hr.dataset(tmp_path, features, on_corrupt="skip").load()

    hr.write(tmp_path / f"b.{format}", {"id": [7]})
    data = hr.dataset(tmp_path, features, on_corrupt="skip")
    assert [data.load(rank=rank, world_size=2, partition="files")["id"].tolist() for rank in (0, 1)] == [[], [7]]
