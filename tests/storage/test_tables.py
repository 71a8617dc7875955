"""Table formats and commit protocols, whose folders hold more than the table."""

import json
import multiprocessing
import re
import sys

import deltalake
import pyarrow as pa
import pytest
from support.proxy import Fault

import headrace as hr

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
on_disk = pytest.mark.parametrize("tree", ["disk"], indirect=True)
on_disk_and_s3 = pytest.mark.parametrize("tree", ["disk", "s3"], indirect=True)


def write(path, ids, days=None, **options):
    rows = pa.table({"id": ids, "day": days or ["a"] * len(ids)})
    deltalake.write_deltalake(path, rows, **options)


def ids(data):
    return sorted(data.load()["id"].tolist())


def edit_log(table, version, change):
    path = table / "_delta_log" / f"{version:020d}.json"
    actions = [json.loads(line) for line in path.read_text().splitlines()]
    for action in actions:
        change(action)
    path.write_text("\n".join(map(json.dumps, actions)))


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """Overwritten, checkpointed with its older log cleared away, appended to and deleted from."""
    path = tmp_path_factory.mktemp("delta") / "my table"
    write(path, [-1, -2], ["a", "b é%"], partition_by=["day"])
    write(path, [0, 1, 2], ["a", "b é%", "b é%"], mode="overwrite")
    deltalake.DeltaTable(path).create_checkpoint()
    (path / "_delta_log" / f"{0:020d}.json").unlink()
    write(path, [3, -3], mode="append")
    deltalake.DeltaTable(path).delete("id = -3")
    return path


@on_disk_and_s3
def test_a_delta_table_gives_its_current_snapshot(tree, table):
    tree.upload(table.parent)
    assert ids(tree.dataset("my table")) == [0, 1, 2, 3]
    assert ids(tree.dataset("my table/day=a")) == [0, 3]
    assert ids(tree.dataset("*/day=b*/*.parquet")) == [1, 2]


def test_files_that_are_named_outright_are_read_whatever_the_log_says(table):
    assert ids(hr.dataset(sorted(table.glob("day=a/*")))) == [-3, -1, 0, 3, 3]


def test_a_forked_child_can_list_a_delta_table(table):
    child = multiprocessing.get_context("fork").Process(target=lambda: sys.exit(len(hr.dataset(table).files)))
    child.start()
    child.join()
    assert child.exitcode == len(deltalake.DeltaTable(table).file_uris()) == 3


def test_without_its_extra_or_its_log_a_delta_table_is_read_with_a_warning(tmp_path, monkeypatch):
    write(tmp_path, [0])
    write(tmp_path, [1], mode="append")
    (tmp_path / "_delta_log" / f"{0:020d}.json").write_text("{not json")
    with pytest.warns(UserWarning, match=r"is a Delta table.*file_uris\(\)\. Its log cannot be read: \w"):
        assert ids(hr.dataset(tmp_path)) == [0, 1]
    monkeypatch.setitem(sys.modules, "deltalake", None)
    with pytest.warns(UserWarning, match=r"is a Delta table.*superseded.*\[delta\]"):
        assert ids(hr.dataset(tmp_path)) == [0, 1]


def test_a_file_that_a_delta_table_lacks_is_an_error(tmp_path):
    write(tmp_path, [0, 1], ["a", "b"], partition_by=["day"])
    next(tmp_path.glob("day=b/*")).unlink()
    with pytest.raises(FileNotFoundError, match=r"day=b/.* is missing, though the Delta table"):
        hr.dataset(tmp_path)


def test_deletion_vectors_are_refused_only_in_the_files_that_are_read(tmp_path):
    def hide_a_row(action):
        action.get("metaData", {}).get("configuration", {}).clear()  # turning them off leaves the old ones in force
        if action.get("add", {}).get("path", "").startswith("day=b"):
            vector = {"pathOrInlineDv": "ab^-aqEH.-t@S}K{vb[*k^", "offset": 1, "sizeInBytes": 34, "cardinality": 1}
            action["add"]["deletionVector"] = {"storageType": "u", **vector}

    write(tmp_path, [0, 1], ["a", "b"], partition_by=["day"], configuration={"delta.enableDeletionVectors": "true"})
    edit_log(tmp_path, 0, hide_a_row)
    with pytest.raises(hr.SchemaError, match="deletion vectors hide rows in 1 of its files"):
        hr.dataset(tmp_path)
    assert ids(hr.dataset(tmp_path / "day=a")) == [0]


def test_column_mapping_is_refused(tmp_path):
    write(tmp_path, [0], configuration={"delta.columnMapping.mode": "name"})
    with pytest.raises(hr.SchemaError, match="column mapping, so its files hold 'id' under another name"):
        hr.dataset(tmp_path)


def test_a_partition_column_that_no_folder_names_is_told(tmp_path):
    def move(action):
        if "add" in action:
            action["add"]["path"] = action["add"]["path"].replace("day=a", "Xy")

    write(tmp_path, [0], partition_by=["day"])
    edit_log(tmp_path, 0, move)
    (tmp_path / "day=a").rename(tmp_path / "Xy")
    with pytest.warns(UserWarning, match="partition column 'day' only in its log"):
        assert ids(hr.dataset(tmp_path)) == [0]


@on_disk_and_s3
@pytest.mark.parametrize(
    ("kind", "data", "others"),
    [
        ("Iceberg", "data/day=1/00000-0-a.parquet", ["metadata/00001-a.metadata.json", "metadata/snap-1.avro"]),
        ("Hudi", "us/sf/a-0_1-2-3_20240501.parquet", [".hoodie/hoodie.properties"]),
        ("Hudi", "us/a.parquet", ["us/.hoodie_partition_metadata"]),
        ("Paimon", "day=1/bucket-0/data-a.parquet", ["snapshot/snapshot-1", "manifest/manifest-a", "schema/schema-0"]),
        ("Spark streaming", "day=1/part-00000-a.tfrecord", ["_spark_metadata/9.compact"]),
        ("Hive", "day=1/delta_0000001_0000001_0000/000000_0", []),
        ("DuckLake", "main/ducklake-0195e324-0000-7000-8000-00000000abcd.parquet", []),
        ("Databricks", "day=1/part-00000-tid-2-a.parquet", ["day=1/_committed_1", "day=1/_started_2"]),
    ],
)
def test_other_tables_are_read_with_a_warning_from_any_folder_in_them(tree, kind, data, others):
    tree.add(*(f"t/{name}" for name in (data, *others)))
    folder = f"t/{data.rpartition('/')[0]}"
    for path in ("", "t", folder, f"{folder}/*"):
        with pytest.warns(UserWarning, match=f"{kind}.*superseded.*pass the list of its files") as caught:
            assert tree.files(path) == [f"t/{data}"]
        assert len(caught) == 1
    assert tree.files([f"t/{data}"]) == [f"t/{data}"]


@on_disk
def test_folders_that_only_resemble_tables_give_no_warning(tree):
    tree.add(
        "a/data/x.parquet", "a/metadata/y.parquet", "b/part-00000-tid-7-x.parquet", "b/_started_7", "b/_committed_7"
    )
    assert len(tree.files("a")) == 2 and len(tree.files("b")) == 1


def test_a_store_may_refuse_to_show_what_lies_above_the_data(remote):
    remote.bucket.put("t/day=1/a.parquet", b"x")
    remote.proxy.fault = lambda request: None if re.search("t/day=1", request.target) else Fault(status=403)
    assert len(remote.dataset("t/day=1/").files) == 1
