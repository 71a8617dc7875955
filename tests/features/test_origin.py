import struct
from pathlib import Path

import numpy as np
import pytest
from support.wire import example

import headrace as hr

FEATURES = {"at": hr.Origin(), "id": hr.Fixed("int64")}


@pytest.mark.parametrize("suffix", ["tfrecord", "tfrecord.gz", "parquet", "block", "lzo"])
def test_a_record_has_one_origin_however_it_is_read(tmp_path, suffix):
    hr.write(tmp_path / f"a.{suffix}", {"id": np.arange(90)}, shards=3)
    data = hr.dataset(tmp_path, FEATURES)
    whole = data.load()
    origins = whole["at"]
    assert (list(whole), origins.dtype, origins.shape) == (["at", "id"], np.int64, (90, 2))
    assert origins[:, 0].tolist() == [id // 30 for id in range(90)]
    assert (np.diff(origins[:, 1].reshape(3, 30)) > 0).all()
    for rank in range(2):
        for batch in hr.Loader(data, 7, shuffle=True, rank=rank, world_size=2, uneven="allow"):
            assert np.array_equal(batch["at"], origins[batch["id"]])
    assert [row["at"] for row in hr.dataset(tmp_path, {"at": hr.Origin()}).rows()] == origins.tolist()


def test_it_leads_back_to_the_record(tmp_path):
    hr.write(tmp_path / "a.tfrecord", {"id": np.arange(10)}, shards=2)
    hr.write(tmp_path / "b.parquet", {"id": np.arange(10, 14)})
    data = hr.dataset([tmp_path / "b.parquet", tmp_path / "a@2.tfrecord"], FEATURES)
    for row in data.rows():
        file, place = row["at"]
        if file == 0:
            assert row["id"] == 10 + place
        else:
            rest = Path(data.files[file]).read_bytes()[place:]
            assert hr.decode([rest[12:][: struct.unpack_from("<Q", rest)[0]]])["id"] == row["id"]


def test_it_stays_with_its_record_when_others_are_skipped(tmp_path):
    hr.write(tmp_path / "a.tfrecord", [{"id": 0}, {"other": 1}, {"id": 2}])
    every = hr.dataset(tmp_path, {"at": hr.Origin()}).load()["at"]
    with pytest.warns(UserWarning, match="Passed over"):
        assert np.array_equal(hr.dataset(tmp_path, FEATURES, on_corrupt="skip").load()["at"], every[[0, 2]])


def test_it_is_refused_where_there_is_no_file():
    with pytest.raises(ValueError, match="needs the files"):
        hr.decode([example({"id": 1})], FEATURES)
    with pytest.raises(ValueError, match="the spec of one step"):
        hr.Steps(hr.Origin())
