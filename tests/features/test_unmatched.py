"""A spec that matches nothing in the data is told once, with the name that may have been meant."""

import warnings

import numpy as np
import pytest
from support.wire import sequence_example, write_records

import headrace as hr

FORMATS = ["tfrecord", "parquet", "block"]


def told(paths, features):
    """The warnings of two epochs and a load."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        data = hr.dataset(paths, features)
        loader = hr.Loader(data, 2, threads=2)
        assert all([list(loader), list(loader), data.load()])
    return [str(each.message) for each in caught]


def clicks(folder, format, shards=2):
    rows = np.arange(4 * shards)
    return hr.write(
        folder / "a", {"id": rows, "clicks": rows + 0.5, "city": ["Oslo"] * len(rows)}, format=format, shards=shards
    )


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(
    ("features", "expected"),
    [
        ({"clikcs": hr.Fixed("float32", default=0)}, "'clikcs' (did you mean 'clicks'?)"),
        ({"click": hr.VarLen("float32")}, "'click' (did you mean 'clicks'?)"),
        ({"x": hr.Padded("float32", 2, key="CLICKS")}, "'CLICKS' (did you mean 'clicks'?)"),
        ({"x": hr.Concat({"clocks": hr.Fixed("float32", default=0)}, "float32")}, "'clocks' (did you mean 'clicks'?)"),
        ({"cty": hr.Fixed("bytes", default=""), "zone": hr.VarLen("int64")}, "'cty' (did you mean 'city'?), 'zone'."),
        ({f"unheard{n}": hr.VarLen("int64") for n in range(9)}, "'unheard4', 4 more."),
    ],
)
def test_a_misspelt_name_is_told_once(tmp_path, format, features, expected):
    (message,) = told(clicks(tmp_path, format), {"id": hr.Fixed("int64")} | features)
    assert expected in message


@pytest.mark.parametrize("format", FORMATS)
def test_the_error_for_a_required_feature_has_the_nearest_name(tmp_path, format):
    with pytest.raises(hr.SchemaError, match=r"is missing.* No record sampled has it \(did you mean 'clicks'\?\)"):
        hr.dataset(clicks(tmp_path, format), {"clikcs": hr.Fixed("float32")}).load()


@pytest.mark.parametrize("format", FORMATS)
def test_a_feature_that_one_file_or_a_folder_has_is_not_told(tmp_path, format):
    for index in range(20):
        hr.write(tmp_path / "day=3" / f"{index:02}", [{"id": 1} | ({"rare": 5} if index == 4 else {})], format=format)
    assert not told(tmp_path, {"rare": hr.VarLen("int64"), "day": hr.Fixed("int64", default=0)})


def test_steps_and_plain_features_are_not_taken_for_each_other(tmp_path):
    path = write_records(tmp_path / "a", [sequence_example({"action": [1.0, 2.0]}, {"reward": [[1.0], [0.0]]})])
    (message,) = told(path, {"action": hr.Steps(hr.Fixed("float32")), "reward": hr.VarLen("float32")})
    assert "'action' (it is a plain feature" in message
    assert "'reward' (it is a feature list" in message
    assert not told(path, {"action": hr.VarLen("float32"), "reward": hr.Steps(hr.Fixed("float32"))})


def test_a_datarecords_feature_of_another_kind_is_told(tmp_path):
    paths = clicks(tmp_path, "block")
    (message,) = told(paths, {"clicks/discrete": hr.VarLen("int64"), "is_new": hr.Fixed("bool")})
    assert "'clicks/discrete' (it is stored as continuous), 'is_new'" in message
    by_id = hr.VarLen("int64", key=hr.feature_id("id"))
    assert not told(paths, {"clicks/continuous": hr.VarLen("float32"), "city/string": hr.VarLen("bytes"), "x": by_id})


@pytest.mark.parametrize("container", ["block", "tfrecord"])
def test_hashed_names_are_checked(tmp_path, container):
    records = hr.dataset(clicks(tmp_path, "block")).records()
    paths = hr.write(tmp_path / "b", records, format=container)
    (message,) = told(paths, hr.Hashed(["citty"], labels=["clikcs"]))
    assert "'clikcs' (did you mean 'clicks'?), 'citty' (did you mean 'city'?)" in message
    assert not told(paths, hr.Hashed(["city", hr.feature_id("id")], labels=["clicks"]))
