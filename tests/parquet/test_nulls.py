"""Files with nulls load with no specs, and with those that `inspect` prints."""

import json
import math

import numpy as np
import pyarrow as pa
import pytest
from support.parquet import write_table

import headrace as hr
from headrace._cli.inspect import inspect

NAN = math.nan
PAIRS = pa.list_(pa.float32(), 2), pa.list_(pa.int8(), 2)

# What is stored, the spec, and the column.
CASES = {
    "float": ([1.5, None], hr.Fixed("float64", default=NAN), [1.5, NAN]),
    "integer": ([1, None], hr.VarLen("int64"), [[1], []]),
    "text": ([None, "a"], hr.VarLen("bytes"), [[], [b"a"]]),
    "bool": ([True, None], hr.VarLen("bool"), [[True], []]),
    "category": (pa.array(["a", None]).dictionary_encode(), hr.VarLen("bytes"), [[b"a"], []]),
    "null list": ([[1, 2], None, []], hr.VarLen("int64"), [[1, 2], [], []]),
    "in a list of floats": ([[1.5, None], []], hr.VarLen("float64", keep_nulls=True), [[1.5, NAN], []]),
    "in a list of text": ([["a", None], None], hr.VarLen("bytes", keep_nulls=True), [[[b"a"], []], []]),
    "vector": (pa.array([[1, None], None], PAIRS[0]), hr.Fixed("float32", 2, NAN), [[1.0, NAN], [NAN, NAN]]),
    "integer vector": (pa.array([[1, 2], None], PAIRS[1]), hr.VarLen("int8"), [[1, 2], []]),
    "two deep": ([[[1, None], None]], hr.Steps(hr.VarLen("int64", keep_nulls=True)), [[[[1], []], []]]),
    "three deep": ([[[[None, 0.5]]]], hr.Steps(hr.VarLen("float64", keep_nulls=True)), [[[[NAN, 0.5]]]]),
    "null step": (pa.array([[[1, 2], None]], pa.list_(PAIRS[1])), hr.Steps(hr.VarLen("int8")), [[[1, 2], []]]),
}
NULL_FIXED_LISTS = dict.fromkeys(["vector", "integer vector", "null step"], pytest.mark.full)


def printed_specs(path, capsys, **options):
    inspect([str(path)], as_json=True, **options)
    return {name: eval(text, {"hr": hr}) for name, text in json.loads(capsys.readouterr().out)["specs"].items()}


@pytest.mark.parametrize("statistics", [True, False])
@pytest.mark.parametrize("case", [pytest.param(each, marks=NULL_FIXED_LISTS.get(each, ())) for each in CASES])
def test_nulls_are_inferred(tmp_path, capsys, case, statistics):
    stored, spec, column = CASES[case]
    path = write_table(tmp_path / "t", {"x": stored}, write_statistics=statistics)
    assert hr.dataset(path).features == printed_specs(path, capsys) == {"x": spec}
    for features in (None, {"x": spec}):
        assert repr(hr.dataset(path, features).load()["x"].tolist()) == repr(column)


def test_only_the_columns_with_nulls_change(tmp_path):
    write_table(tmp_path / "a", {"id": [1, 2], "user": [{"age": 3, "fare": 0.5}] * 2, "old": [1, 2]})
    write_table(
        tmp_path / "b", {"id": range(999), "user": [{"age": 3, "fare": 0.5}] * 998 + [None]}, row_group_size=100
    )
    assert hr.dataset(tmp_path).features == {
        "id": hr.Fixed("int64"),
        "user.age": hr.VarLen("int64"),
        "user.fare": hr.Fixed("float64", default=NAN),
        "old": hr.VarLen("int64"),
    }
    assert sum(len(batch["id"]) for batch in hr.Loader(hr.dataset(tmp_path), 64, shuffle=True)) == 1001


def test_a_null_partition_folder(tmp_path):
    for value in ("7", "__HIVE_DEFAULT_PARTITION__"):
        write_table(tmp_path / f"n={value}" / "t", {"id": [1]})
    assert hr.dataset(tmp_path).load()["n"].tolist() == [[7], []]


def test_skipping_keeps_the_plain_specs_but_inspect_does_not(tmp_path, capsys):
    path = write_table(tmp_path / "t", {"x": [1.5, None]})
    assert hr.dataset(path, on_corrupt="skip").features == {"x": hr.Fixed("float64")}
    assert printed_specs(path, capsys, skip_corrupt=True) == {"x": hr.Fixed("float64", default=NAN)}


def test_inspect_finds_a_null_item_that_a_dataset_does_not_probe_for(tmp_path, capsys):
    path = write_table(tmp_path / "t", {"x": [[]] * 99 + [[1, None]]}, row_group_size=1)
    with pytest.raises(hr.SchemaError, match="keep_nulls=True"):
        hr.dataset(path).load()
    assert hr.dataset(path, printed_specs(path, capsys)).load()["x"].tolist()[-1] == [[1], []]


def test_keep_nulls_gives_the_same_column_from_a_format_without_nulls(tmp_path):
    for name in ("t.tfrecord", "t.parquet"):
        hr.write(tmp_path / name, {"x": np.array([[1, 2]])})
        column = hr.dataset(tmp_path / name, {"x": hr.VarLen("int64", keep_nulls=True)}).load()["x"]
        assert column.tolist() == [[[1], [2]]]


def test_the_corpus_loads_with_no_specs_and_with_those_printed(corpus, capsys):
    for path in corpus.glob("parquet/**/*.parquet"):
        inferred, pasted = hr.dataset(path).load(), hr.dataset(path, printed_specs(path, capsys)).load()
        assert list(inferred) == list(pasted)
        assert all(repr(inferred[name].tolist()) == repr(pasted[name].tolist()) for name in inferred), path
