"""`where=` gives the rows that pyarrow's own filter does, and reads nothing that cannot match."""

import json
import pickle

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from pyarrow.compute import field
from support.parquet import write_table

import headrace as hr
from headrace._ray.parts import divide, read_part

ROWS = 600
TABLE = pa.table(
    {
        "id": np.arange(ROWS),
        "score": [None if id % 11 == 0 else id % 7 / 4 for id in range(ROWS)],
        "city": [None if id % 13 == 0 else ("Oslo", "Lima", "Pune")[id % 3] for id in range(ROWS)],
    }
)
CONDITIONS = [
    field("id") >= 450,
    (field("score") > 1) & (field("city") != "Oslo"),
    field("city").isin(["Lima"]) | field("score").is_null(),
    ~(field("score") < 0.5),
    pc.starts_with(field("city"), "P"),
    field("id") < 0,
]


def write(path, table):
    rows = [{name: value for name, value in row.items() if value is not None} for row in table.to_pylist()]
    if path.suffix == ".parquet":
        write_table(path, table, row_group_size=100)
    elif path.suffix == ".jsonl":
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    elif path.suffix == ".csv":
        pyarrow.csv.write_csv(table, path)
    elif path.suffix == ".arrow":
        with pa.ipc.new_file(path, table.schema) as writer:
            writer.write_table(table, max_chunksize=100)
    else:
        with hr.Writer(path) as writer:
            writer.write_rows(rows)
    return path


def ids_of(batches):
    return [id for batch in batches for id in np.asarray(batch["id"]).tolist()]


@pytest.fixture(params=["parquet", "tfrecord", "block", "jsonl", "csv", "arrow"])
def path(request, tmp_path):
    return write(tmp_path / f"t.{request.param}", TABLE)


def test_the_rows_are_exact_in_every_format(path):
    for where in CONDITIONS:
        data, wanted = hr.dataset(path, ["id"], where=where), TABLE.filter(where)["id"].to_pylist()
        assert data.count() == len(wanted), where
        assert list(data.rows()) == [{"id": id} for id in wanted], where
        assert {name: column.tolist() for name, column in data.load().items()} == {"id": wanted}, where
        assert sorted(ids_of(hr.Loader(data, 64, shuffle=True))) == wanted, where


def test_rows_that_are_left_out_need_not_fit_the_features_and_count_as_filtered(path):
    data = hr.dataset(path, {"score": hr.Fixed("float32")}, where=field("score").is_valid())
    loader = hr.Loader(pickle.loads(pickle.dumps(data)), 64)
    assert sum(len(batch["score"]) for batch in loader) == ROWS - TABLE["score"].null_count
    assert (loader.stats()["filtered"], loader.stats()["skipped"]) == (TABLE["score"].null_count, 0)


def test_the_parts_that_ray_reads(path):
    source = pickle.loads(pickle.dumps(hr.dataset(path, ["id"], where=CONDITIONS[1])._source))
    batches = (batch for part in divide(source, 3, cut_files=True) for batch in read_part(source, part))
    assert ids_of(batches) == TABLE.filter(CONDITIONS[1])["id"].to_pylist()


def test_a_table_in_memory_with_a_map_or_as_arrow():
    data, wanted = hr.dataset(TABLE, ["id"], where=CONDITIONS[1]), TABLE.filter(CONDITIONS[1]).select(["id"])
    assert pa.Table.from_batches(hr.Loader(data, 64, shuffle=True, to="arrow")).sort_by("id") == wanted
    assert data.map(lambda columns: {"id": columns["id"].repeat(2)}).count() == 2 * len(wanted)


def test_serialized_records_are_filtered_too(tmp_path):
    path = write(tmp_path / "t.tfrecord", TABLE)
    assert list(hr.dataset(path, where=field("id") < 3).records()) == list(hr.dataset(path).records())[:3]


def test_fields_of_structs_and_lists(tmp_path):
    table = pa.table({"id": [0, 1, 2], "user": [{"age": 30}, None, {"age": 10}], "items": [[1], [2, 3], []]})
    where = (field("user", "age") > 18) | (pc.list_value_length(field("items")) > 1)
    assert hr.dataset(write_table(tmp_path / "t", table), ["id"], where=where).load()["id"].tolist() == [0, 1]


def test_a_file_that_lacks_the_column_has_nulls(tmp_path):
    write_table(tmp_path / "a", {"id": [0]})
    write_table(tmp_path / "b", {"id": [1, 2], "new": [5, 6]})
    data = hr.dataset(tmp_path, ["id"], where=field("new").is_null() | (field("new") > 5))
    assert data.load()["id"].tolist() == [0, 2]


@pytest.mark.parametrize("format", ["parquet", "tfrecord"])
def test_folders_that_cannot_match_are_not_read(tmp_path, format):
    for day in range(4):
        (tmp_path / f"day={day}").mkdir()
        path = write(tmp_path / f"day={day}" / f"t.{format}", TABLE.slice(10 * day, 10))
    by_folder, by_both = (
        hr.dataset(tmp_path, ["id"], where=where)
        for where in (field("day").isin([1, 2]), (field("day") == 1) | (field("day") == 2) & (field("id") < 22))
    )
    for day in (0, 3):
        (tmp_path / f"day={day}" / path.name).unlink()
    assert (
        by_folder.load()["id"].tolist() == list(range(10, 30))
        and len(hr.Loader(by_folder, 5, partition="records")) == 4
    )
    assert by_both.load()["id"].tolist() == list(range(10, 22))
    assert [len(by_folder.load(rank=rank, world_size=2, partition="files")["id"]) for rank in (0, 1)] == [10, 10]


def test_no_folder_matches(tmp_path):
    write_table(tmp_path / "day=1" / "t", {"id": [1]})
    data = hr.dataset(tmp_path, where=field("day") == 2)
    assert data.count() == 0 and list(data.load()) == ["id", "day"] and not list(hr.Loader(data, 4))


def test_row_groups_that_cannot_match_are_not_read(tmp_path):
    path = write_table(tmp_path / "t", TABLE, row_group_size=100, write_page_checksum=True)
    stored, metadata = bytearray(path.read_bytes()), pq.read_metadata(path)
    for group in (0, 1, 5):
        for column in range(3):
            stored[metadata.row_group(group).column(column).data_page_offset] ^= 0xFF
    path.write_bytes(stored)
    where = (field("id") >= 250) & (field("id") < 500) & (field("city") == "Lima")
    data = hr.dataset(path, where=where)
    assert sorted(ids_of(hr.Loader(data, 64, shuffle=True))) == TABLE.filter(where)["id"].to_pylist()
    assert data.count() == len(TABLE.filter(where))


@pytest.mark.parametrize("where", [field("x") != 1, ~(field("x") < 5), pc.is_nan(field("x"))], ids=str)
def test_statistics_do_not_hide_a_nan(tmp_path, where):
    path = write_table(tmp_path / "t", {"id": [0, 1], "x": [1.0, np.nan]})
    assert hr.dataset(path, where=where).load()["id"].tolist() == [1]


def test_resume_at_any_step_and_only_with_the_same_condition(path):
    def loader(ids=range(0, ROWS, 3)):
        return hr.Loader(hr.dataset(path, ["id"], where=field("id").isin(ids) if ids else None), 32, shuffle=True)

    first = loader()
    steps = [(batch, first.state_dict()) for batch in first]
    for done, (_, state) in enumerate(steps[:-1], 1):
        (resumed := loader()).load_state_dict(state)
        assert ids_of(resumed) == ids_of(batch for batch, _ in steps[done:])
    for other in ([id + (id == 300) for id in range(0, ROWS, 3)], None):
        with pytest.raises(hr.StateError, match="where="):
            loader(other).load_state_dict(steps[0][1])


@pytest.mark.parametrize(
    ("where", "error", "message"),
    [
        ("id > 3", TypeError, "pyarrow.compute.Expression"),
        (field(0) > 3, ValueError, "by name"),
        (field("scor") > 3, hr.SchemaError, "where=.*'scor'.*Did you mean 'score'"),
        (field("city") > 3, ValueError, "'city' is string"),
        (field("id") + 3, ValueError, "not true or false"),
    ],
)
def test_what_cannot_work_is_refused(tmp_path, where, error, message):
    with pytest.raises(error, match=message):
        hr.dataset(write_table(tmp_path / "t", TABLE), where=where).load()
