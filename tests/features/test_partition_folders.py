"""Hive partition folders are columns of serialized records too, where a spec asks for them."""

import numpy as np
import pytest

import headrace as hr


@pytest.fixture(params=["tfrecord", "block", "tfrecord.gz"])
def folder(request, tmp_path):
    for first, parts in enumerate(["day=2024-05-01/hour=7", "day=2024-05-02/hour=23", "day=2024-05-02/hour=3"]):
        hr.write(tmp_path / parts / f"part.{request.param}", {"id": np.arange(10) + 10 * first})
    return tmp_path


def by_id(data, name):
    pairs = [
        pair
        for batch in hr.Loader(data, 8, shuffle=True)
        for pair in zip(batch["id"], batch[name].tolist(), strict=True)
    ]
    assert len(pairs) == 30
    return sorted({(int(id) // 10, str(value)) for id, value in pairs})


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        (hr.Fixed("bytes", key="day"), ["b'2024-05-01'", "b'2024-05-02'", "b'2024-05-02'"]),
        (hr.Fixed("datetime64[D]", key="day"), ["2024-05-01", "2024-05-02", "2024-05-02"]),
        (hr.Fixed("int32", default=-1, key="hour"), ["7", "23", "3"]),
        (hr.VarLen("float32", key="hour"), ["[7.0]", "[23.0]", "[3.0]"]),
    ],
)
def test_a_spec_reads_a_folder(folder, spec, expected):
    assert by_id(hr.dataset(folder, {"x": spec, "id": hr.Fixed("int64")}), "x") == list(enumerate(expected))


def test_a_name_reads_a_folder_and_nothing_else_does(folder):
    data = hr.dataset(folder, ["hour", "id", "day"])
    assert list(data.features.items()) == [
        ("hour", hr.Fixed("int64")),
        ("id", hr.Fixed("int64")),
        ("day", hr.Fixed("bytes")),
    ]
    assert by_id(data, "hour") == [(0, "7"), (1, "23"), (2, "3")]
    assert len(hr.dataset(folder).features) == 1


def test_a_folder_that_the_dtype_cannot_hold_is_named(folder):
    with pytest.raises(hr.SchemaError, match="'day' is '2024-05-01' in the name of a folder"):
        hr.dataset(folder, {"day": hr.Fixed("int64")}).load()


def test_a_records_own_feature_comes_first_and_a_null_folder_is_absent(tmp_path):
    hr.write(tmp_path / "n=1" / "a.tfrecord", [{"id": 0}, {"id": 1, "n": [5, 6]}, {"id": 2}])
    hr.write(tmp_path / "n=__HIVE_DEFAULT_PARTITION__" / "a.tfrecord", [{"id": 3}])
    assert hr.dataset(tmp_path, {"n": hr.VarLen("int64")}).load()["n"].tolist() == [[1], [5, 6], [1], []]
