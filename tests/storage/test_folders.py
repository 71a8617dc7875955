"""Folders as writers and publishers leave them: what is passed over, and what is told."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from support.wire import ids_of, write_ids

import headrace as hr

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
on_disk = pytest.mark.parametrize("tree", ["disk"], indirect=True)
on_disk_and_s3 = pytest.mark.parametrize("tree", ["disk", "s3"], indirect=True)

DOCUMENTS = ["README.md", "README", "LICENSE", "LICENSE-APACHE", "docs/plot.png", "SHA256SUMS", "load.py", "card.yaml"]
LABELS = ["label.labels.txt", "classes.txt", "labels.csv", "features.json", "summary.json"]
TEMPORARY = [
    *("beam-temp-train-0a1b/77.train", "1.0.0.incompleteX7/train-0", "out.tmp/part-0", "_tmp.day=1/part-0"),
    *("part-9.tmp", "part-0.tempstate123", "part-0~", "part-0.crdownload", "lost+found/7"),
]


def counted(stem, numbers, count, suffix=""):
    return [f"{stem}-{number:05d}-of-{count:05d}{suffix}" for number in numbers]


def assert_said(tree, paths, pattern, **options):
    [message] = tree.said(paths, **options)
    assert re.search(pattern, message), message


@on_disk_and_s3
def test_documents_labels_and_temporary_files_are_passed_over(tree):
    data = ["license_plates.parquet", "part-0", "readme-00000-of-00001", "temperature/part-0", "tmp=3/part-0"]
    tree.add(*data, *DOCUMENTS, *LABELS, *TEMPORARY)
    assert tree.files("") == tree.files("*") == tree.files("**/*") == data


@pytest.mark.parametrize("on_corrupt", ["raise", "skip"])
def test_a_published_folder_loads(tmp_path, on_corrupt):
    hr.write(tmp_path / "train.parquet", {"id": np.arange(8)}, shards=2)
    for name in ("README.md", "LICENSE.txt", "class_names.txt"):
        (tmp_path / name).write_text("# Clicks\n\nSome notes about the files in this folder.\n")
    assert hr.dataset(tmp_path, on_corrupt=on_corrupt).load()["id"].tolist() == list(range(8))


@on_disk_and_s3
def test_what_a_path_or_glob_spells_out_is_read(tree):
    tree.add("part", "a.json", "._a.json", "a.tmp", "README.md", "x/_staging/b", "x/_staging/_SUCCESS", "beam-temp-1/c")
    expected = {
        "*.json": ["a.json"],
        "**/*.json*": ["a.json"],
        "*.tmp": ["a.tmp"],
        "README*": ["README.md"],
        "x/_staging": ["x/_staging/b"],
        "*/_staging/*": ["x/_staging/b"],
        "**/_stag*": ["x/_staging/b"],
        "beam-temp-*/": ["beam-temp-1/c"],
    }
    assert {path: tree.files(path) for path in expected} == expected


@on_disk
def test_json_and_label_names_are_data_where_nothing_speaks_against_it(tree):
    tree.add("alone/a.json", "alone/dataset_info.json", "alone/labels.txt", "table/labels.csv", "table/x.csv")
    tree.add("lines/part-0.jsonl", "lines/part-1.json", "lines/about.json", "spark/part-00000-a1.json")
    assert tree.files("alone") == ["alone/a.json"]
    assert tree.files("alone", allow_empty=True) == []
    assert tree.files("spark", allow_empty=True) == ["spark/part-00000-a1.json"]
    assert tree.files("lines") == ["lines/part-0.jsonl", "lines/part-1.json"]
    assert tree.files("table") == ["table/labels.csv", "table/x.csv"]


@on_disk
@pytest.mark.parametrize(
    ("names", "read", "message"),
    [
        (["a", "b.part", "c._COPYING_"], 1, r"2 of the files are unfinished .* b\.part"),
        (["a", "b_.gstmp"], 1, r"unfinished .* b_\.gstmp"),
        (["beam-temp-x-1/a", "beam-temp-x-1/b"], 2, "only files whose names say that they are unfinished"),
        (["a", "tmp/b"], 2, "the folder 'tmp' may hold unfinished"),
        (["day=1/a", "day=1/staging-7/b"], 2, "the folder 'staging-7'"),
        (["a", "_temporary/0/b"], 1, "no _SUCCESS marker"),
        (["day=1/a", "__magic_job-1/b"], 1, "no _SUCCESS marker"),
    ],
)
def test_signs_of_unfinished_work_are_told(tree, names, read, message):
    tree.add(*names)
    with pytest.warns(UserWarning, match=message):
        assert len(tree.files("")) == read


@pytest.mark.filterwarnings("ignore:.*Passed over")
def test_a_state_of_release_0_1_finishes_its_pass_over_the_files_that_it_listed(tmp_path):
    (write_ids(tmp_path, [9, 8, 7]) / "README.md").write_text("# Clicks\n\nSome notes about the files.\n")
    write_ids(tmp_path / "beam-temp-1", [3])
    saved = json.loads((Path(__file__).parent / "fixtures/state-with-side-files.json").read_text())
    loader = hr.Loader(hr.dataset(tmp_path, on_corrupt="skip"), 4, shuffle=hr.Shuffle(records=8), seed=1)
    with pytest.warns(UserWarning, match="now known not to be data"):
        loader.load_state_dict(saved["state"])
    assert ids_of(loader) == saved["rest"]
    assert sorted(ids_of(loader)) == list(range(24))


@on_disk_and_s3
@pytest.mark.parametrize("path", ["", "train-*", "**/*.gz"])
def test_a_missing_shard_is_told(tree, path):
    tree.add(*counted("train", range(3), 4, ".gz"))
    assert_said(tree, path, r"1 of 4 shards are missing, the first being .*top/train-00003-of-00004\.gz\.")


@on_disk
@pytest.mark.parametrize(
    ("names", "first"),
    [
        (counted("a", [1, 2], 3), "a-00000-of-00003"),
        (counted("a", [1, 3], 3), "a-00002-of-00003"),
        (["a-00000-of-00002-5f.parquet"], "a-00001-of-00002"),
        ([*counted("day=1/a", [0, 1], 2), *counted("day=2/a", [1], 2)], "day=2/a-00000-of-00002"),
        (["a_0_of_12", "a_10_of_12"], "a_1_of_12"),
        (["shard-000000.tar", "shard-000001.tar", "shard-000003.tar"], "shard-000002.tar"),
        (["part.0.parquet", "part.2.parquet"], "part.1.parquet"),
        (["c4-001.json.bz2", "c4-003.json.bz2"], "c4-002.json.bz2"),
    ],
)
def test_gaps_are_found_in_other_ways_to_number(tree, names, first):
    tree.add(*names)
    assert_said(tree, "", f"missing, the first being .*top/{first}")


@on_disk
def test_a_chosen_subset_gives_no_warning_but_a_gap_within_it_does(tree):
    shards = counted("train", [0, 1, 3], 16)
    tree.add(*shards)
    assert tree.files("train-0000[013]-*") == tree.files(shards) == tree.files("", pattern="0[013]-of") == shards
    assert_said(tree, "train-0000[0-3]-*", "1 of 16 shards are missing")


@on_disk_and_s3
@pytest.mark.parametrize("form", ["part-{:05d}-of-00005", "part-{}.jsonl"])
def test_a_shard_in_another_compression_is_not_missing_unless_it_is_of_a_second_copy(tree, form):
    names = [form.format(number) + suffix for number, suffix in enumerate([".gz", "", ".gz", ".bz2", ".gz"])]
    tree.add(*names)
    assert tree.files("") == names
    assert tree.files("*.gz") == tree.files("", pattern="gz$") == names[::2]
    tree.add(form.format(0))
    assert_said(tree, "*.gz", f"missing, the first being .*top/{form.format(1)}.gz")


@on_disk
@pytest.mark.parametrize(
    "names",
    [
        counted("a", [1, 2, 3], 3),
        ["part-0.jsonl", "part-1.jsonl.gz", "part-2.jsonl"],
        [*counted("disk1/a", [0], 2), *counted("disk2/a", [1], 2)],
        ["part-00000-7f3a-c000.snappy.parquet", "part-00002-7f3a-c000.snappy.parquet"],
        ["20240501.parquet", "20240503.parquet", "rows-000000.gz", "rows-001000.gz", "day_1", "day_3"],
        ["env=dev/a", "env=test/a", "contest/a", "training/a"],
        ["train/a", "train/train-b", "2024.05.01/a", "2024.05.02/a", "v2/a"],
    ],
)
def test_whole_sets_give_no_warning(tree, names):
    tree.add(*names)
    assert tree.files("") == sorted(names)


@on_disk
@pytest.mark.parametrize("path", ["", "*"])
@pytest.mark.parametrize(
    ("names", "message"),
    [
        ([*counted("train", [0], 1), *counted("train_extra", [0], 1)], r"2 families .*'train' \(1\), 'train_extra'"),
        ([*counted("train", [0], 1), *counted("train", [0, 1], 2)], r"'train@1' \(1\), 'train@2' \(2\)"),
        (
            [*counted("Split-train/a", [0], 1), *counted("Split-eval/a", [0], 1)],
            "2 splits.*'Split-eval'.*'Split-train'",
        ),
        (["train.parquet", "test.parquet", "validation.parquet"], "3 splits.*'test'.*'train'.*'validation'"),
        (["split=train/a", "split=val/a"], "2 splits.*'split=train'.*'split=val'"),
        (["1.0.0/a", "1.1.0/a"], r"2 runs or versions.*'1\.0\.0'.*'1\.1\.0'"),
        (["run_1/x/a", "run_2/x/a"], "2 runs or versions.*'run_1'.*'run_2'"),
        (["a.tfrecord", "a.tfrecord.gz"], r"a\.tfrecord and a\.tfrecord\.gz look like two copies"),
        (["a-00000-of-00001-5f.parquet", "a-00000-of-00001-c3.parquet"], "two copies of one shard"),
        (
            ["dataset_info.json", *counted("mnist-train.tfrecord", [0], 1), *counted("mnist-x-1.tfrecord", [0], 1)],
            r"2 TFDS splits.*'train' \(1\), 'x-1' \(1\)\. Choose one with split=",
        ),
    ],
)
def test_several_splits_or_runs_are_told_unless_they_are_listed(tree, path, names, message):
    tree.add(*names)
    assert_said(tree, path, message)
    assert tree.files(names) == names


@on_disk_and_s3
def test_an_empty_file_is_told_where_its_format_has_a_header(tree):
    cut = ["a.parquet", "b.tfrecord.gz", "c.parquet-00000-of-00001", "d.lzo"]
    tree.add(*cut, "e.tfrecord", data=b"")
    for name in cut:
        assert_said(tree, name, f"{name} is empty. Its format does not allow that")
    assert_said(tree, "", "a.parquet is empty, and so are 3 more")
    assert tree.said("e.tfrecord") == []
    assert_said(tree, "e.tfrecord", "is empty", compression="gzip")
    assert_said(tree, "e.tfrecord", "is empty", format="parquet")
