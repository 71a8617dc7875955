import gzip
import pickle

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from support.columns import arrays_in, lists
from support.parquet import write_ids, write_table
from support.wire import ids_of

import headrace as hr


def test_batches_are_full_across_row_groups_and_files(tmp_path):
    data = hr.dataset(write_ids(tmp_path, [10, 0, 21, 3], row_group_size=4))
    batches = list(hr.Loader(data, 16))
    assert [len(batch["id"]) for batch in batches] == [16, 16, 2]
    assert ids_of(batches) == list(range(34)) and data.count() == 34


@pytest.mark.parametrize("size", [1000, 50_000, 90_000])
def test_row_groups_of_several_chunks_keep_their_order_and_resume(tmp_path, size):
    ids = np.arange(300_001)
    for index, part in enumerate(np.split(ids, [230_003])):
        write_table(tmp_path / f"{index}.parquet", {"id": part, "double": 2 * part})
    loader, batches, state = hr.Loader(hr.dataset(tmp_path), size), [], None
    for batch in loader:
        batches.append(batch)
        state = loader.state_dict() if len(batches) == 2 else state
    assert {len(batch["id"]) for batch in batches[:-1]} == {size}
    assert np.array_equal(np.concatenate([batch["double"] for batch in batches]), 2 * ids)
    loader.load_state_dict(state)
    assert ids_of(loader) == ids[2 * size :].tolist()


def test_shuffling_mixes_rows_of_many_row_groups(tmp_path):
    data = hr.dataset(write_ids(tmp_path, [4000, 4000], row_group_size=500))
    loader = hr.Loader(data, 200, shuffle=hr.Shuffle(records=1000))
    first, second = ids_of(loader), ids_of(loader)
    assert sorted(first) == list(range(8000)) and first != second
    assert len({id // 500 for id in first[:200]}) == 16


def test_ranks_share_one_row_group(tmp_path):
    data = hr.dataset(write_ids(tmp_path, [1000]))
    with pytest.warns(UserWarning, match="more shards or row groups"):
        shares = [ids_of(hr.Loader(data, 64, rank=rank, world_size=4)) for rank in range(4)]
    assert sorted(id for share in shares for id in share) == list(range(1000))
    assert all(abs(len(share) - 250) < 5 for share in shares)


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("twice", [False, True])
def test_columns_are_writable_and_share_no_memory(tmp_path, shuffle, twice):
    write_table(tmp_path / "t", {"id": range(500), "list": [[1, 2]] * 500, "text": ["ab"] * 500})
    features = {"id": hr.Fixed("int64"), "list": hr.VarLen("int64"), "text": hr.Fixed("bytes")}
    features |= {"again": hr.Fixed("int64", key="id"), "pair": hr.Fixed("int64", 2, key="list")} if twice else {}
    loader = hr.Loader(hr.dataset(tmp_path, features), 100, shuffle=shuffle)
    arrays = [array for batch in loader for column in batch.values() for array in arrays_in(column)]
    for mark, array in enumerate(arrays):
        array[...] = mark
    assert all((array == mark).all() for mark, array in enumerate(arrays))
    assert sorted(ids_of(loader)) == list(range(500))


def test_transforms_see_numpy_columns_even_for_arrow(tmp_path):
    data = hr.dataset(write_ids(tmp_path, [6]))
    (batch,) = hr.Loader(
        data, 6, to="arrow", filter=lambda b: b["id"] % 2 == 0, transform=lambda b: {"id": b["id"] + 1}
    )
    assert batch.to_pydict() == {"id": [1, 3, 5]}


def test_a_used_dataset_can_be_pickled(tmp_path):
    data = hr.dataset(write_ids(tmp_path, [5]))
    rows = list(data.rows())
    assert list(pickle.loads(pickle.dumps(data)).rows()) == rows == [{"id": id} for id in range(5)]


def test_records_are_refused(tmp_path):
    with pytest.raises(hr.SchemaError, match=r"part-0\.parquet is a Parquet file.*\.rows\(\)"):
        list(hr.dataset(write_ids(tmp_path, [5])).records())


def test_a_misspelt_column_is_named(tmp_path):
    write_table(tmp_path / "t", {"label": [1]})
    with pytest.raises(hr.SchemaError, match="Did you mean 'label'"):
        hr.dataset(tmp_path, ["lable"]).load()
    with pytest.raises(hr.SchemaError, match="'lable' is missing: the file has no such column"):
        hr.dataset(tmp_path, {"lable": hr.Fixed("int64")}).load()


class TestSchemasThatDiffer:
    def test_types_widen_and_order_does_not_matter(self, tmp_path):
        write_table(tmp_path / "a", {"id": pa.array([1], "int32"), "x": pa.array([0.5], "float32")})
        write_table(tmp_path / "b", {"x": [0.1], "id": [2**40]})
        for to in ("numpy", "arrow"):
            (batch,) = hr.Loader(hr.dataset(tmp_path), 2, to=to)
            assert (lists(batch) if to == "numpy" else batch.to_pydict()) == {"id": [1, 2**40], "x": [0.5, 0.1]}

    def test_a_missing_column_is_null(self, tmp_path):
        write_table(tmp_path / "a", {"id": [1]})
        write_table(tmp_path / "b", {"id": [2], "new": [7]})
        assert list(hr.dataset(tmp_path).rows()) == [{"id": 1, "new": None}, {"id": 2, "new": 7}]
        assert lists(hr.dataset(tmp_path, {"new": hr.Fixed("int64", default=0)}).load()) == {"new": [0, 7]}
        with pytest.raises(hr.SchemaError, match=r"/a, row 0 .*'new' is missing"):
            hr.dataset(tmp_path, {"new": hr.Fixed("int64")}).load()

    @pytest.mark.parametrize("to", ["numpy", "arrow"])
    def test_a_conflict_names_both_files(self, tmp_path, to):
        write_table(tmp_path / "a", {"x": [1]})
        write_table(tmp_path / "b", {"x": ["1"]})
        with pytest.raises(hr.SchemaError, match=r"'x' is int64 in .*/a but string in .*/b"):
            hr.dataset(tmp_path).load(to=to)

    @pytest.mark.parametrize("to", ["numpy", "arrow"])
    def test_a_large_integer_does_not_become_a_float(self, tmp_path, to):
        write_table(tmp_path / "a", {"x": [2**60 + 1]})
        write_table(tmp_path / "b", {"x": [0.5]})
        with pytest.raises(hr.SchemaError, match=r"/a, row 0"):
            hr.dataset(tmp_path).load(to=to)

    def test_times_in_other_units(self, tmp_path):
        write_table(tmp_path / "a", {"t": pa.array([1], pa.timestamp("ms"))})
        write_table(tmp_path / "b", {"t": pa.array([1], pa.timestamp("us"))})
        assert hr.dataset(tmp_path).load()["t"].view("int64").tolist() == [1000, 1]
        with pytest.raises(hr.SchemaError, match="would not compare"):
            hr.dataset(tmp_path, {"t": hr.Fixed("int64")}).load()

    def test_files_outside_the_sample_are_still_checked(self, tmp_path):
        for index in range(70):
            odd = {"extra": [1], "x": [0.5]} if index == 1 else {}
            write_table(tmp_path / f"{index:02}", {"id": [index], "x": [1]} | odd)
        for to in ("numpy", "arrow"):
            with pytest.raises(hr.SchemaError, match=r"/01, row 0 .*feature 'x'"):
                hr.dataset(tmp_path).load(to=to)
        write_table(tmp_path / "01", {"id": [1], "x": [1], "extra": [1]})
        with pytest.warns(UserWarning, match="'extra' .* is left out"):
            assert len(hr.dataset(tmp_path).load()["id"]) == 70


class TestPartitions:
    @pytest.fixture
    def root(self, tmp_path):
        table = pa.table({"id": [0, 1, 2], "day": ["2024-05-01", "2024-05-01", "2024-05-02"], "n": [7, 8, 9]})
        pq.write_to_dataset(table.append_column("city", [["a/b", "c", None]]), tmp_path / "run=1", ["day", "n", "city"])
        return tmp_path / "run=1"

    def test_folders_below_the_path_are_columns(self, root):
        assert hr.dataset(root).load(to="arrow").to_pydict() == {
            "id": [0, 1, 2],
            "day": ["2024-05-01", "2024-05-01", "2024-05-02"],
            "n": [7, 8, 9],
            "city": ["a/b", "c", None],
        }

    def test_specs_choose_their_type(self, root):
        features = {"day": hr.Fixed("datetime64[D]"), "n": hr.Fixed("bytes"), "run": hr.Fixed("int8")}
        (batch,) = hr.Loader(hr.dataset(root, features), 3, shuffle=True)
        assert sorted(batch["day"].astype(str).tolist()) == ["2024-05-01", "2024-05-01", "2024-05-02"]
        assert sorted(batch["n"].tolist()) == [b"7", b"8", b"9"] and batch["run"].tolist() == [1, 1, 1]

    def test_a_time_with_a_zone_is_read_in_utc(self, tmp_path):
        write_table(tmp_path / "at=2024-05-01 10%3A00%3A00%2B02%3A00" / "t", {"id": [1]})
        assert str(hr.dataset(tmp_path, {"at": hr.Fixed("datetime64[s]")}).load()["at"][0]) == "2024-05-01T08:00:00"

    def test_codes_with_leading_zeros_stay_text(self, tmp_path):
        for code in ("007", "7"):
            write_table(tmp_path / f"code={code}" / "t", {"id": [1]})
        assert [row["code"] for row in hr.dataset(tmp_path).rows()] == ["007", "7"]
        assert hr.dataset(tmp_path, {"code": hr.Fixed("int64")}).load()["code"].tolist() == [7, 7]

    @pytest.mark.full
    def test_in_a_store(self, root, store):
        assert list(store.dataset(root).rows()) == list(hr.dataset(root).rows())


class TestDamage:
    def flip(self, path, group, column=0):
        chunk = pq.read_metadata(path).row_group(group).column(column)
        data = bytearray(path.read_bytes())
        data[chunk.data_page_offset + chunk.total_compressed_size - 3] ^= 1
        path.write_bytes(data)
        return chunk.data_page_offset

    @pytest.fixture
    def path(self, tmp_path):
        options = {"row_group_size": 100, "write_page_checksum": True, "use_dictionary": False, "compression": "none"}
        return write_table(tmp_path / "t.parquet", {"id": range(300), "other": range(300)}, **options)

    def test_a_flipped_bit_is_located(self, path):
        offset, seen = self.flip(path, 1), []
        with pytest.raises(hr.CorruptDataError, match=r"t\.parquet, row 100 \(row group 1.*checksum") as caught:
            seen += (id for batch in hr.Loader(hr.dataset(path), 50) for id in batch["id"].tolist())
        assert caught.value.offset == offset and seen == list(range(100))

    @pytest.mark.parametrize("shuffle", [False, True])
    def test_skipping_counts_the_rows_lost(self, path, shuffle):
        self.flip(path, 1)
        loader = hr.Loader(hr.dataset(path, on_corrupt="skip"), 64, shuffle=shuffle)
        with pytest.warns(UserWarning, match="Passed over"):
            assert sorted(ids_of(loader)) == [*range(100), *range(200, 300)]
        assert loader.stats()["skipped"] == 100

    def test_columns_that_are_not_asked_for_are_not_read(self, path):
        self.flip(path, 0, column=1)
        assert ids_of(hr.Loader(hr.dataset(path, ["id"]), 64)) == list(range(300))

    @pytest.mark.parametrize(
        ("spoil", "problem"),
        [
            (lambda data: data[:-1], "cut short"),
            (lambda data: data[:4], "cut short"),
            (lambda data: data[:-8] + (20).to_bytes(4, "little") + b"PAR1", "footer cannot be read"),
            (gzip.compress, "inside gzip"),
        ],
    )
    def test_a_file_without_a_sound_footer(self, tmp_path, spoil, problem):
        path = write_ids(tmp_path, [5, 5]) / "part-0.parquet"
        path.write_bytes(spoil(path.read_bytes()))
        with pytest.raises(hr.CorruptDataError, match=rf"part-0\.parquet: .*{problem}"):
            hr.dataset(tmp_path).load()
        with pytest.warns(UserWarning, match=problem):
            assert hr.dataset(tmp_path, on_corrupt="skip").load()["id"].tolist() == [5, 6, 7, 8, 9]

    @pytest.mark.filterwarnings("ignore")
    def test_any_changed_byte_gives_rows_or_our_error(self, tmp_path):
        columns = {"id": range(9), "list": [["a", "bc"]] * 9}
        sound, refused = write_table(tmp_path / "t", columns, store_schema=False).read_bytes(), 0
        for place in range(0, len(sound), 3):
            (tmp_path / "t").write_bytes(sound[:place] + bytes([sound[place] ^ 0x55]) + sound[place + 1 :])
            try:
                hr.dataset(tmp_path).load()
            except hr.HeadraceError:
                refused += 1
        assert refused > 20

    @pytest.mark.parametrize(
        ("sound", "spoilt", "problem"),
        [
            (b"\x1c\x15\x04\x19", b"\x1c\x15\x06\x19", "values"),  # the chunk's type
            (b"\x25\x02\x18\x02id", b"\x25\x00\x18\x02id", "level histograms"),  # the column's repetition
            (b"\x08" + (77).to_bytes(8, "little"), b"\x01\x4d", "statistics"),  # the maximum
        ],
    )
    @pytest.mark.full
    def test_damaged_statistics_are_an_error_for_where(self, tmp_path, sound, spoilt, problem):
        path = self.with_changed_footer(write_table(tmp_path / "t", {"id": [1, 77]}, store_schema=False), sound, spoilt)
        with pytest.raises(hr.CorruptDataError, match=f"footer cannot be read .*the {problem} of 'id'"):
            hr.dataset(path, where=pc.field("id") > 1).load()

    @pytest.mark.parametrize(
        ("sound", "other"),
        [(b"\x04wxyz", b"\x02wy"), (b"\x19\x2c\x1c\x00\x00\x1c\x00\x00", b"\x19\x2c\x1c\x00\x00\x9c\x00\x00")],
        ids=["a maximum that is cut short", "an unknown sort order"],
    )
    def test_where_does_without_statistics_that_are_past_pyarrow(self, tmp_path, sound, other):
        columns = {"id": [0, 1], "key": pa.array([b"abcd", b"wxyz"], pa.binary(4))}
        path = self.with_changed_footer(write_table(tmp_path / "t", columns, store_schema=False), sound, other)
        assert hr.dataset(path, where=pc.field("key") == pa.scalar(b"wxyz", pa.binary(4))).load()["id"].tolist() == [1]

    @staticmethod
    def with_changed_footer(path, old, new):
        data = path.read_bytes()
        start = len(data) - 8 - int.from_bytes(data[-8:-4], "little")
        assert old in data[start:-8]
        footer = data[start:-8].replace(old, new)
        path.write_bytes(data[:start] + footer + len(footer).to_bytes(4, "little") + b"PAR1")
        return path

    @pytest.mark.full
    def test_a_column_whose_levels_disagree_with_its_histogram_does_not_abort(self, tmp_path):
        """The schema names a column's type and repetition, and then the column."""
        path = write_table(tmp_path / "t", {"a": [1], "b": [[2]]}, store_schema=False)
        path.write_bytes(path.read_bytes().replace(b"\x25\x02\x18\x07element", b"\x25\x00\x18\x07element"))
        with pytest.raises(hr.CorruptDataError, match="histogram"):
            hr.dataset(path).load()

    def test_skipping_passes_over_rows_with_nulls(self, tmp_path):
        write_table(tmp_path / "t", {"id": [1, None, 3]})
        with pytest.warns(UserWarning, match="is null"):
            assert hr.dataset(tmp_path, on_corrupt="skip").load()["id"].tolist() == [1, 3]

    def test_a_replaced_file_is_not_taken_for_damage(self, tmp_path):
        data = hr.dataset(write_ids(tmp_path, [50]), on_corrupt="skip")
        data.load()
        write_ids(tmp_path, [7])
        with pytest.raises(OSError, match="changed after the dataset listed it"):
            data.load()
