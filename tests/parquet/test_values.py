"""What each Arrow type, and each null, becomes."""

import random
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from support.columns import lists
from support.parquet import write_table
from support.wire import write_records

import headrace as hr


@pytest.fixture
def column(tmp_path):
    """Reads values in order and shuffled, which take different paths, and returns the column in order."""

    def read(values, spec=None, type=None, name="x"):
        path = write_table(tmp_path / "t.parquet", {"id": range(len(values)), "x": pa.array(values, type)})
        data = hr.dataset(path, ["id", name] if spec is None else {"id": hr.Fixed("int64"), name: spec})
        ordered = data.load()[name]
        for seed in range(2):
            (batch,) = hr.Loader(data, len(values), shuffle=True, seed=seed)
            assert batch[name].tolist() == ordered[batch["id"]].tolist()
        return ordered

    return read


@pytest.mark.parametrize(
    "dtype",
    ["bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64", "float16", "float32", "float64"],
)
def test_numbers_keep_their_dtype(column, dtype):
    values = np.array([0, 1, 1, 0, np.iinfo(dtype).max if "int" in dtype else 1], dtype)
    found = column(values)
    assert found.dtype == dtype and found.tolist() == values.tolist()


@pytest.mark.parametrize(
    "type",
    [pa.string(), pa.large_string(), pa.binary(), pa.string_view(), pa.dictionary(pa.int32(), pa.string())],
    ids=str,
)
@pytest.mark.full
def test_strings_are_bytes(column, type):
    values = ["", "é", "ends in zero\0", "longer than twelve bytes", "é"]
    assert column(values, type=type).tolist() == [value.encode() for value in values]


def test_times_keep_their_unit(column):
    moment = datetime(2024, 5, 1, 12, 30, 1, 5000)
    assert column([moment], type=pa.timestamp("ms")).dtype == "datetime64[ms]"
    assert column([moment.replace(tzinfo=UTC)], type=pa.timestamp("us", "Asia/Tokyo")).tolist() == [moment]
    assert column([date(1969, 7, 20), date(2024, 5, 1)]).tolist() == [date(1969, 7, 20), date(2024, 5, 1)]
    assert column([time(0, 0, 2)], type=pa.time32("ms")).tolist() == [timedelta(seconds=2)]
    assert column([moment], hr.Fixed("int64"), pa.timestamp("ms")).tolist() == [1714566601005]
    with pytest.raises(hr.SchemaError, match="cannot hold exactly"):
        column([moment], hr.Fixed("datetime64[s]"))


def test_decimals(column):
    prices = [Decimal("0.10"), Decimal("-12345.67")]
    assert column(prices).tolist() == [0.1, -12345.67]
    assert column(prices, hr.Fixed("bytes")).tolist() == [b"0.10", b"-12345.67"]
    assert column([Decimal(2**60 + 1)]).tolist() == [2**60 + 1]
    with pytest.raises(hr.SchemaError, match=r"holds 0\.10, which int64 cannot"):
        column(prices, hr.Fixed("int64"))
    with pytest.raises(hr.SchemaError, match="cannot hold exactly"):
        column([Decimal(2**70)])
    precise = [Decimal("0.12345678901234567890123")]
    with pytest.raises(hr.SchemaError, match='"float64" to round it'):
        column(precise)
    assert column(precise, hr.Fixed("float64")).tolist() == [float(precise[0])]


def test_lists(column):
    for type in (pa.list_(pa.int32()), pa.large_list(pa.int32())):
        found = column([[1, 2], [], [3]], type=type)
        assert found.tolist() == [[1, 2], [], [3]] and found.values.dtype == "int32" and found.offsets.dtype == "int64"
    assert column([[1, 2], [3, 4]], type=pa.list_(pa.float32(), 2)).shape == (2, 2)
    assert column([["a", ""], []]).tolist() == [[b"a", b""], []]
    assert column([[1, 2, 3], [4]], hr.Padded("int32", 2, pad=-1, keep="last")).tolist() == [[2, 3], [4, -1]]
    with pytest.raises(hr.SchemaError, match=r"row 1 .*should hold 2 values but holds 1"):
        column([[1, 2], [3]], hr.Fixed("int64", 2))


def test_nested_lists(column):
    for nested in ([[[1], [], [2, 3]], [], [[4]]], [[[[1], [2, 3]], []], [[[]]]], [[[b"a"], []], [[b"b", b"c"]]]):
        assert column(nested).tolist() == nested
    assert column([[[1, 2], [3, 4]]], hr.Fixed("int64", (2, 2))).tolist() == [[[1, 2], [3, 4]]]
    with pytest.raises(hr.SchemaError, match="inner list of 1 values"):
        column([[[1], [2, 3, 4]]], hr.Fixed("int64", (2, 2)))


def test_structs_and_maps_have_dotted_names(column, tmp_path):
    users = [{"age": 3, "tags": [{"n": 1}, {"n": 2}]}, {"age": 4, "tags": []}]
    assert column(users, name="x.age").tolist() == [3, 4]
    assert column(users, name="x.tags.n").tolist() == [[1, 2], []]
    assert list(hr.dataset(tmp_path, ["x"]).features) == ["x.age", "x.tags.n"]
    assert list(hr.dataset(tmp_path, ["x.tags.n"]).rows()) == [{"x.tags.n": [1, 2]}, {"x.tags.n": []}]
    with pytest.raises(hr.SchemaError, match=r"has fields.*'x\.age'"):
        column(users, hr.Fixed("int64"))
    assert column([{"a": 1, "b": 2}, {}], type=pa.map_(pa.string(), pa.int8()), name="x.value").tolist() == [[1, 2], []]


def test_nulls_take_the_default(column):
    found = column([2**60 + 1, None], hr.Fixed("int64", default=-1))
    assert found.dtype == "int64" and found.tolist() == [2**60 + 1, -1]
    assert column([True, None], hr.Fixed("bool", default=True)).tolist() == [True, True]
    assert column(["a", None], hr.Fixed("bytes", default="?")).tolist() == [b"a", b"?"]
    assert column([[1, None], None], hr.Fixed("int64", 2, default=[7, 8])).tolist() == [[1, 8], [7, 8]]
    assert column([{"a": 1}, None], hr.Fixed("int64", default=9), name="x.a").tolist() == [1, 9]
    assert column([None, None], hr.Fixed("float32", default=0.5)).tolist() == [0.5, 0.5]
    assert column([5, None], hr.VarLen("int64")).tolist() == [[5], []]
    assert column([[5], None]).tolist() == [[5], []]


@pytest.mark.parametrize(
    ("values", "spec"),
    [
        ([1, 2, None], hr.Fixed("int64")),
        ([0.5, 0.5, None], hr.Fixed("float64")),
        (["a", "b", None], hr.Fixed("bytes")),
        ([[1], [], [2, None]], hr.VarLen("int64")),
    ],
)
def test_a_null_without_a_default_is_located(column, values, spec):
    with pytest.raises(hr.SchemaError, match=r"t\.parquet, row 2 \(row group 0.*feature 'x' .*null") as caught:
        column(values, spec)
    assert caught.value.feature == "x"


@pytest.mark.parametrize(
    ("values", "dtype"),
    [([1, 2**40], "int32"), ([1, -1], "uint64"), ([1, 2**24 + 1], "float32"), ([1.5], "int64"), (["1"], "int64")],
)
def test_no_value_changes_silently(column, values, dtype):
    with pytest.raises(hr.SchemaError, match=rf"row {len(values) - 1} .*feature 'x' holds"):
        column(values, hr.Fixed(dtype))


def test_the_same_specs_give_the_same_columns_as_from_tfrecord(tmp_path):
    rng = random.Random(0)
    rows = [
        {
            "id": id,
            "score": rng.choice([None, rng.randrange(99) / 4]),
            "pair": [float(id), 0.5],
            "items": [rng.randrange(1000) for _ in range(rng.randrange(6))] or None,
            "text": rng.randbytes(rng.randrange(9)),
            "raw": rng.randbytes(8),
        }
        for id in range(300)
    ]
    features = {
        "id": hr.Fixed("int32"),
        "score": hr.Fixed("bfloat16", default=-1),
        "pair": hr.Fixed("float32", 2),
        "items": hr.VarLen("uint16"),
        "padded": hr.Padded("int64", None, mask="mask", key="items"),
        "joined": hr.Concat(["pair", "id"], "float64"),
        "scalars": hr.Concat({"score": hr.Fixed("float32", default=0), "id": hr.Fixed("int64")}, "float32"),
        "text": hr.Fixed("bytes"),
        "raw": hr.Buffer("int16", (2, 2)),
    }
    records = write_records(tmp_path / "a", [{k: v for k, v in row.items() if v is not None} for row in rows])
    table = write_table(tmp_path / "b", pa.Table.from_pylist(rows), row_group_size=70)
    both = hr.dataset([records, table], features).load()
    assert lists(both) == {name: 2 * each for name, each in lists(hr.dataset(records, features).load()).items()}
    for ours, theirs in zip(*(hr.Loader(hr.dataset(path, features), 64) for path in (table, records)), strict=True):
        assert list(ours) == list(theirs) and lists(ours) == lists(theirs)
        assert [getattr(each, "dtype", type(each)) for each in ours.values()] == [
            getattr(each, "dtype", type(each)) for each in theirs.values()
        ]


@pytest.mark.full
def test_rows_and_arrow_batches_carry_any_type(tmp_path):
    table = pa.table(
        {
            "id": range(60),
            "when": pa.array([1, None, 3] * 20, pa.timestamp("us", "UTC")),
            "price": [Decimal("1.10"), None, Decimal("2.25")] * 20,
            "map": pa.array([{"a": [1, None]}, None, {}] * 20, pa.map_(pa.string(), pa.list_(pa.int8()))),
            "struct": [{"a": "x", "b": None}, None, {"a": None, "b": 1.5}] * 20,
            "label": pa.array(["a", None, "b"] * 20).dictionary_encode(),
            "view": pa.array(["a", None, "longer than twelve bytes"] * 20, pa.string_view()),
            "nothing": pa.nulls(60),
        }
    )
    data = hr.dataset(write_table(tmp_path / "t.parquet", table, row_group_size=25))
    assert list(data.rows()) == table.to_pylist()
    for options in ({}, {"shuffle": True}, {"shuffle": hr.Shuffle(records=0, interleave=2, run=3)}):
        batches = list(hr.Loader(data, 22, to="arrow", **options))
        assert list(map(len, batches)) == [22, 22, 16]
        assert all(batch.schema.types == data.load(to="arrow").schema.types for batch in batches)
        assert sorted(pa.Table.from_batches(batches).to_pylist(), key=lambda row: row["id"]) == table.to_pylist()
    *_, last = hr.Loader(data, 22, to="arrow", uneven="pad")
    assert last["is_padding"].to_pylist() == [False] * 16 + [True] * 6


def test_not_a_time_stands_for_nulls_and_padding(column):
    day, nat = date(2024, 5, 1), np.datetime64("NaT", "s")
    assert column([day, None], hr.Fixed("datetime64[D]", default=nat)).tolist() == [day, None]
    assert column([[day], []], hr.Padded("datetime64[D]", 1, pad=nat)).tolist() == [[day], [None]]
    for dtype in ("int64", "timedelta64[D]"):
        with pytest.raises(ValueError, match="default must hold numbers"):
            hr.Fixed(dtype, default=np.datetime64(day))


@pytest.mark.parametrize(
    ("values", "type", "spec", "advice"),
    [
        ([2**63], pa.uint64(), hr.Fixed("int64"), 'such as "uint64"'),
        ([2**60 + 1], None, hr.Fixed("float64"), r'such as "int64"\.'),
        ([[0.5]], None, hr.Tensor("float64", (1,)), r'hr.Fixed\("float64"\) or hr.VarLen\("float64"\)'),
    ],
)
def test_advice_differs_from_what_was_declared(column, values, type, spec, advice):
    with pytest.raises(hr.SchemaError, match=advice):
        column(values, spec, type)


@pytest.mark.parametrize("type", [pa.date32(), pa.timestamp("s"), pa.list_(pa.date32())])
def test_a_time_outside_pythons_range_names_its_column(tmp_path, type):
    far = 2**40 if pa.types.is_timestamp(type) else 2**30
    path = write_table(tmp_path / "t", {"id": [1], "when": pa.array([[far] if type.num_fields else far], type)})
    with pytest.raises(hr.SchemaError, match=r"Column 'when' holds a value .*features="):
        list(hr.dataset(path).rows())
    assert list(hr.dataset(path, ["id"]).rows()) == [{"id": 1}]
