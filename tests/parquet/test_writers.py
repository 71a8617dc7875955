"""Types as different writers leave them, and sound files that cannot be read."""

import json
from datetime import datetime

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.parquet import write_table

import headrace as hr
from headrace._cli.convert import convert

FAR = [datetime(2024, 1, 1), datetime(9999, 12, 31), datetime(1, 1, 1)]


def write_int96(path, columns, **options):
    return write_table(path, columns, use_deprecated_int96_timestamps=True, store_schema=False, **options)


class TestInt96:
    def test_far_days_are_inferred(self, tmp_path):
        write_int96(tmp_path / "a", {"id": [0], "until": FAR[:1], "inside": [{"days": FAR[:1]}]})
        write_int96(tmp_path / "b", {"id": [1, 2], "until": FAR[1:], "inside": [{"days": FAR}, None]})
        assert hr.dataset(tmp_path).load()["until"].tolist() == FAR
        assert [row["until"] for row in hr.dataset(tmp_path).rows()] == FAR
        assert hr.dataset(tmp_path).load()["inside.days"].tolist() == [FAR[:1], FAR, []]

    @pytest.mark.parametrize("unit", ["us", "s"])
    @pytest.mark.full
    def test_far_days_are_read_as_declared(self, tmp_path, store, unit):
        write_int96(tmp_path / "t", {"until": FAR}, row_group_size=1)
        features = {"until": hr.Fixed(f"datetime64[{unit}]")}
        for data in (hr.dataset(tmp_path, features), store.dataset(tmp_path, features)):
            assert data.load()["until"].tolist() == FAR

    def test_near_days_keep_their_nanoseconds(self, tmp_path):
        times = np.array(["2024-01-01T00:00:00.000000001", "1700-01-01"], "datetime64[ns]")
        column = hr.dataset(write_int96(tmp_path / "t", {"t": times})).load()["t"]
        assert column.dtype == times.dtype and (column == times).all()

    @pytest.mark.parametrize("to", ["numpy", "arrow"])
    def test_a_far_day_outside_the_probe_never_wraps(self, tmp_path, to):
        path = write_int96(tmp_path / "t", {"until": FAR[:1] * 70 + FAR[1:]}, row_group_size=1)
        with pytest.raises(hr.SchemaError, match=r"row 70 .*'until'"):
            hr.dataset(path).load(to=to)


def categories(name, type=None):
    return pa.array([f"{name}{index}" for index in range(100)], type or pa.dictionary(pa.int8(), pa.string()))


class TestDictionariesAndStrings:
    @pytest.mark.parametrize("shuffle", [False, True])
    @pytest.mark.parametrize("nested", [False, True])
    def test_dictionaries_that_outgrow_their_indices(self, tmp_path, shuffle, nested):
        for name in "ab":
            column = pa.StructArray.from_arrays([categories(name)], ["name"]) if nested else categories(name)
            write_table(tmp_path / name, {"city": column})
        table = pa.Table.from_batches(hr.Loader(hr.dataset(tmp_path), 64, shuffle=shuffle, to="arrow"))
        assert len(set(map(str, table["city"].to_pylist()))) == 200

    @pytest.mark.full
    def test_dictionaries_that_fit_keep_their_indices(self, tmp_path):
        for name in "ab":
            write_table(tmp_path / name, {"city": categories("same")})
        (batch,) = hr.Loader(hr.dataset(tmp_path), 200, shuffle=True, to="arrow")
        assert batch["city"].type == categories("same").type

    def test_written_dictionaries_can_be_read_back(self, tmp_path):
        with hr.Writer(tmp_path / "written.parquet") as writer:
            for name in "ab":
                writer.write({"city": categories(name)})
        convert([str(tmp_path / "written.parquet")], str(tmp_path / "converted.parquet"))
        for name in ("written", "converted"):
            assert len(set(pq.read_table(tmp_path / f"{name}.parquet")["city"].to_pylist())) == 200

    TEXTS = (pa.string(), pa.large_string(), pa.string_view(), pa.dictionary(pa.uint32(), pa.large_string()))

    @pytest.mark.parametrize("sampled", [True, False])
    @pytest.mark.parametrize("first", TEXTS, ids=str)
    @pytest.mark.full
    def test_text_in_any_of_its_types(self, tmp_path, first, sampled):
        types = [first, *self.TEXTS] if sampled else [first] * 160
        types[1:5] = self.TEXTS  # of 160 files, the sample has every fifth
        for index, type in enumerate(types):
            texts = pa.array([str(index)], type)
            write_table(tmp_path / f"{index:03}", {"text": texts, "texts": pa.ListArray.from_arrays([0, 1], texts)})
        expected = [{"text": str(index), "texts": [str(index)]} for index in range(len(types))]
        assert hr.dataset(tmp_path).load(to="arrow").to_pylist() == expected


def periods(frequency):
    """As pandas stores them, under a name that nothing has registered."""
    metadata = {"ARROW:extension:name": "test.period", "ARROW:extension:metadata": json.dumps({"freq": frequency})}
    return pa.table([[1, 2]], schema=pa.schema([pa.field("when", pa.int64(), metadata=metadata)]))


def tensors(shape, **options):
    storage = pa.array([range(6)], pa.list_(pa.int64(), 6))
    return pa.table(
        {"when": pa.ExtensionArray.from_storage(pa.fixed_shape_tensor(pa.int64(), shape, **options), storage)}
    )


class TestExtensions:
    def test_parameters_are_kept(self, tmp_path):
        path, metadata = write_table(tmp_path / "t", periods("M")), periods("M").schema[0].metadata
        convert([str(path)], str(tmp_path / "out.parquet"))
        batches = hr.Loader(hr.dataset([path, tmp_path / "out.parquet"]), 3, to="arrow")
        schemas = [batch.schema for batch in batches] + [hr.dataset(tmp_path / "out.parquet").load(to="arrow").schema]
        assert [schema[0].metadata for schema in schemas] == [metadata] * 3

    @pytest.mark.parametrize("pair", [(periods("M"), periods("D")), (tensors([2, 3]), tensors([3, 2]))])
    def test_parameters_that_differ_are_told(self, tmp_path, pair):
        for name, table in zip("ab", pair, strict=True):
            write_table(tmp_path / name, table)
        with pytest.raises(hr.SchemaError, match=r"'when' is .* in .*/a but .* in .*/b"):
            hr.dataset(tmp_path).load(to="arrow")
        with pytest.warns(UserWarning, match="may not compare"):
            hr.dataset(tmp_path).load()

    def test_parameters_that_differ_outside_the_sample(self, tmp_path):
        for index in range(70):
            write_table(tmp_path / f"{index:02}", periods("D" if index == 1 else "M"))
        with pytest.raises(hr.SchemaError, match=r'"D".* in .*/01, but .*"M"'):
            hr.dataset(tmp_path).load(to="arrow")

    def test_a_tensor_is_given_in_its_permuted_shape(self, tmp_path):
        table = tensors([2, 3], permutation=[1, 0])
        column = hr.dataset(write_table(tmp_path / "t", table), {"when": hr.Fixed("int64", (3, 2))}).load()["when"]
        assert column.tolist() == table["when"].chunk(0).to_numpy_ndarray().tolist() == [[[0, 3], [1, 4], [2, 5]]]


def test_convert_keeps_the_metadata_that_the_files_agree_on(tmp_path, capsys):
    classes = json.dumps({"info": {"features": {"label": {"names": ["cat", "dog"], "_type": "ClassLabel"}}}})
    for name in "ab":
        write_table(tmp_path / "in" / name, pa.table({"label": [0, 1]}, metadata={"huggingface": classes, "run": name}))
    convert([str(tmp_path / "in")], str(tmp_path / "out.parquet"), shards=2)
    assert "'run', so it is left out" in capsys.readouterr().err
    written = list(tmp_path.glob("out*"))
    assert [pq.read_schema(path).metadata for path in written] == [{b"huggingface": classes.encode()}] * 2


def with_codec(path, number):
    """The footer names the column, and then its codec."""
    sound = write_table(path, {"c": [1, 2]}, compression="gzip").read_bytes()
    path.write_bytes(sound.replace(b"\x01c\x15\x04", b"\x01c\x15" + bytes([2 * number])))


UNSUPPORTED = {
    "LZO": lambda path: with_codec(path, 3),
    "codec value: 16": lambda path: with_codec(path, 16),
    "not in range": lambda path: write_table(path, {"c": pa.chunked_array([categories("a"), categories("b")])}),
    "encrypted": lambda path: path.write_bytes(b"PARE" + bytes(40) + b"PARE"),
}


@pytest.mark.parametrize("cause", UNSUPPORTED)
@pytest.mark.full
def test_a_sound_file_that_cannot_be_read_is_not_called_damaged(tmp_path, cause):
    UNSUPPORTED[cause](tmp_path / "t")
    with pytest.raises(hr.CorruptDataError, match=cause) as caught:
        hr.dataset(tmp_path / "t").load()
    assert not any(word in str(caught.value).replace(str(tmp_path), "") for word in ("damage", "skip", "Restore"))


def test_a_footer_past_pyarrows_own_limits_is_read(tmp_path):
    path = tmp_path / "t"
    with pq.ParquetWriter(path, pa.schema({"id": pa.int64()}), store_schema=True) as writer:
        writer.write_table(pa.table({"id": [1]}))
        writer.add_key_value_metadata({"notes": "x" * 100_000_001})
    with pytest.raises(OSError, match="size limit"):
        pq.read_metadata(path)
    assert hr.dataset(path).load()["id"].tolist() == [1]
