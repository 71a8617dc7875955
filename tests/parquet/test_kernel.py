"""The native page decoder gives what pyarrow does, for files from several writers."""

import datetime
import decimal
import os
import subprocess
import sys

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.parquet import write_table

import headrace as hr
from headrace._formats.parquet import kernel
from headrace._formats.parquet.group import GroupReader
from headrace._native.parquet import Unhandled

ROWS = 3000


def draw(rng, type, nulls):
    """A value of any type. Few are distinct, so that dictionaries and runs form."""
    if rng.random() < nulls:
        return None
    if pa.types.is_struct(type):
        return {field.name: draw(rng, field.type, nulls * field.nullable) for field in type}
    if pa.types.is_map(type):
        return [(str(key), draw(rng, type.item_type, nulls)) for key in range(rng.integers(3))]
    if type.num_fields:
        size = getattr(type, "list_size", None) or rng.choice([0, 1, 2, 3, 12])
        return [draw(rng, type.value_type, nulls * type.value_field.nullable) for _ in range(size)]
    number = int(rng.integers(2 ** rng.integers(1, 8)))
    if pa.types.is_fixed_size_binary(type):
        return bytes([number]) * type.byte_width
    if type in (pa.string(), pa.large_string(), pa.string_view(), pa.binary()):
        return "é" * (number % 3) + "x" * number
    if pa.types.is_boolean(type):
        return bool(number % 2)
    return -number if pa.types.is_signed_integer(type) else number


FLAT = [pa.bool_(), pa.int8(), pa.uint16(), pa.int32(), pa.uint64(), pa.float32(), pa.float64(), pa.date32()]
FLAT += [pa.timestamp("us", "UTC"), pa.string(), pa.large_string(), pa.binary()]
NESTED = [pa.list_(pa.int64()), pa.large_list(pa.string()), pa.list_(pa.list_(pa.bool_()))]
NESTED += [pa.list_(pa.struct({"a": pa.int16(), "b": pa.list_(pa.string())})), pa.map_(pa.string(), pa.float32())]
NESTED += [pa.struct({"a": pa.struct({"b": pa.float64()}), "c": pa.list_(pa.int32())})]
ARROW_ONLY = [pa.string_view(), pa.binary(3), pa.struct([pa.field("required", pa.string(), False)])]
ARROW_ONLY += [pa.list_(pa.field("item", pa.int32(), False))]


@pytest.fixture(scope="module")
def table():
    rng, columns = np.random.default_rng(0), {}
    for number, type in enumerate(FLAT + NESTED + ARROW_ONLY):
        for name, nulls in (("full", 0), ("holed", 0.2)):
            drawn = pa.array([draw(rng, type, nulls) for _ in range(ROWS // 10)], type)
            columns[f"{name}{number}"] = pa.concat_arrays([drawn] * 10)
    columns["late_null"] = pa.array([1] * (ROWS - 1) + [None])
    columns["all_null"] = pa.nulls(ROWS, pa.string())
    columns["distinct"] = rng.integers(2**62, size=ROWS)
    columns["vector"] = pa.FixedSizeListArray.from_arrays(rng.normal(size=7 * ROWS), 7)
    return pa.table(columns)


@pytest.fixture
def portable(table):
    return table.select([name for name in table.column_names if table[name].type not in ARROW_ONLY])


@pytest.fixture
def by_pyarrow(monkeypatch):
    """The names of the columns that the kernel left to pyarrow."""
    names, with_pyarrow = set(), GroupReader._with_pyarrow

    def spy(self, selection, columns):
        names.update(selection.schema.names[index] for index in columns)
        return with_pyarrow(self, selection, columns)

    monkeypatch.setattr(GroupReader, "_with_pyarrow", spy)
    return names


def assert_read_as_by_pyarrow(path):
    ours, theirs = hr.dataset(path).load(to="arrow"), pq.ParquetFile(path).read()
    ours.validate(full=True)
    assert ours.schema.types == theirs.schema.types
    for name in theirs.column_names:
        assert ours[name].equals(theirs[name]) or repr(ours[name].to_pylist()) == repr(theirs[name].to_pylist()), name


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"compression": "none", "use_dictionary": False, "data_page_size": 500, "write_batch_size": 50},
        {"compression": "zstd", "data_page_version": "2.0", "write_page_checksum": True, "row_group_size": 1100},
        {"dictionary_pagesize_limit": 200, "write_batch_size": 100, "data_page_version": "2.0"},
        {"version": "1.0", "use_compliant_nested_type": False, "store_schema": False, "write_page_checksum": True},
    ],
    ids=["default", "plain", "version 2", "dictionary overflows", "version 1"],
)
def test_files_from_pyarrow(tmp_path, table, options, by_pyarrow):
    assert_read_as_by_pyarrow(write_table(tmp_path / "t", table, **options))
    assert not by_pyarrow


@pytest.mark.parametrize("compression", ["zstd", "snappy"])
def test_files_from_polars(tmp_path, portable, compression, by_pyarrow):
    pl.from_arrow(portable).write_parquet(tmp_path / "t", compression=compression, data_page_size=4000)
    assert_read_as_by_pyarrow(tmp_path / "t")
    assert not by_pyarrow


@pytest.mark.parametrize("version", ["V1", "V2"])
def test_files_from_duckdb(tmp_path, portable, version, by_pyarrow):
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
        database.register("source", portable)
        database.execute(f"COPY source TO '{tmp_path / 't'}' (FORMAT parquet, PARQUET_VERSION {version})")
    assert_read_as_by_pyarrow(tmp_path / "t")
    assert "distinct" in by_pyarrow if version == "V2" else not by_pyarrow  # which has delta encodings


def test_files_of_the_corpus(corpus, by_pyarrow):
    paths = list(corpus.glob("parquet/**/*.parquet"))
    for path in paths:
        assert_read_as_by_pyarrow(path)
    assert len(by_pyarrow) < sum(len(pq.read_schema(path)) for path in paths) / 4


@pytest.mark.parametrize("compression", ["gzip", "brotli", "lz4"])
def test_other_codecs_leave_only_columns_of_equal_rows_to_pyarrow(tmp_path, compression, by_pyarrow):
    columns = {"id": range(500), "text": [str(id) for id in range(500)], "ids": [[id] * 3 for id in range(500)]}
    assert_read_as_by_pyarrow(write_table(tmp_path / "t", columns, compression=compression))
    assert by_pyarrow == {"id"}


def test_columns_of_both_decoders_stay_in_step(tmp_path, by_pyarrow):
    columns = {
        "price": [decimal.Decimal(id) / 4 for id in range(ROWS)],
        "text": ["x" * (id // 2000 * 30_000) for id in range(ROWS)],
        "city": pa.array([str(id % 7) for id in range(ROWS)]).dictionary_encode(),
        "day": [datetime.date(2024, 1, 1 + id % 28) for id in range(ROWS)],
    }
    assert_read_as_by_pyarrow(write_table(tmp_path / "t", columns))
    assert by_pyarrow == {"price", "city"}


def test_pyarrow_goes_on_where_the_kernel_gives_up(tmp_path, monkeypatch, by_pyarrow):
    def read_only_once(self, rows, slack, **options):
        if hasattr(self, "used"):
            raise Unhandled
        self.used = True
        return read(self, 10, slack, **options)

    read = kernel.KernelColumns.read
    monkeypatch.setattr(kernel.KernelColumns, "read", read_only_once)
    assert_read_as_by_pyarrow(write_table(tmp_path / "t", {"text": [str(id) for id in range(500)]}))
    assert by_pyarrow == {"text"}


def test_rows_weigh_the_same_from_either_decoder(tmp_path, table, monkeypatch):
    """Windows end by these weights, so the order rests on them."""

    def order():
        loader = hr.Loader(hr.dataset(path), 500, shuffle=hr.Shuffle(max_bytes=100_000), to="arrow")
        return [id for batch in loader for id in batch["distinct"].to_pylist()]

    path = write_table(tmp_path / "t", table, row_group_size=1000)
    with_kernel = order()
    monkeypatch.setattr(kernel, "handles", lambda chunk, varies: False)
    assert order() == with_kernel != table["distinct"].to_pylist()


@pytest.mark.parametrize("values", ["random", "small", "counting", "constant", "words"])
def test_long_snappy_pages(tmp_path, values, by_pyarrow):
    rng, count = np.random.default_rng(0), 100_000
    column = {
        "random": lambda: rng.integers(2**62, size=count),
        "small": lambda: rng.zipf(1.2, count) % 10**7,
        "counting": lambda: np.arange(count),
        "constant": lambda: np.full(count, 7),
        "words": lambda: rng.choice(["a", "quick", "brown fox", "jumps over the lazy dog" * 3], count),
    }[values]()
    assert_read_as_by_pyarrow(write_table(tmp_path / "t", {"x": column}, use_dictionary=False))
    assert not by_pyarrow


@pytest.mark.parametrize("compression", ["snappy", "gzip"])
def test_threads_that_share_a_column_keep_its_order_and_meet_damage_in_turn(tmp_path, compression):
    ids = np.arange(400_000)
    options = {"compression": compression, "use_dictionary": False, "data_page_size": 9000, "write_page_checksum": True}
    path = write_table(tmp_path / "t", {"ids": pa.FixedSizeListArray.from_arrays(ids, 4)}, **options)
    assert (hr.dataset(path).load(threads=4)["ids"].ravel() == ids).all()
    stored = bytearray(path.read_bytes())
    stored[len(stored) // 2] ^= 1
    path.write_bytes(stored)
    with pytest.raises(hr.CorruptDataError, match="row 64 "):
        hr.dataset(path).load(threads=4)


def test_the_portable_path_agrees(tmp_path):
    rng = np.random.default_rng(0)
    path = write_table(tmp_path / "t", {str(bits): rng.integers(2**bits, size=40_000) for bits in range(0, 17, 3)})
    check = "import sys, headrace as hr, pyarrow.parquet as pq; p = sys.argv[1]"
    check += "; assert hr.dataset(p).load(to='arrow') == pq.read_table(p)"
    subprocess.run([sys.executable, "-c", check, path], env=os.environ | {"HEADRACE_PORTABLE": "1"}, check=True)


def test_batches_can_be_written_to(tmp_path):
    path = write_table(tmp_path / "t", {"id": range(200), "ids": [[1, 2]] * 200})
    for batch in hr.Loader(hr.dataset(path), 16):
        batch["id"] += 1
        batch["ids"].values[:] = 0
    assert hr.dataset(path).load()["id"].tolist() == list(range(200))
