"""From paths to files. One set of rules holds on a disk and in stores."""

import os
import re
import warnings

import fsspec
import pytest
from pyarrow import fs
from support.proxy import Fault
from support.wire import ids_of, write_ids, write_records

import headrace as hr

SIDE_FILES = [
    *("_SUCCESS", ".part-0.crc", "part-0.crc", ".hidden", "part-0.idx", "part-0.tfindex", "dataset_info.json"),
    *("schema.pbtxt", "_temporary/0/part-9", ".cache/part-9", "day=1/_SUCCESS"),
]
DATA_FILES = ["_id=7/part-0", "day=1/part-0", "day=1/part-1", "day=2/deep/part-0", "part-0", "part-1", "part-10"]


def test_folders_globs_lists_and_patterns(tree):
    tree.add(*reversed(DATA_FILES), *SIDE_FILES)
    expected = {
        "": DATA_FILES,
        "day=1": DATA_FILES[1:3],
        "day=1/": DATA_FILES[1:3],
        "part-1": ["part-1"],
        "dataset_info.json": ["dataset_info.json"],
        "part-*": DATA_FILES[4:],
        "part-?": ["part-0", "part-1"],
        "part-[1-9]*": ["part-1", "part-10"],
        "day=*": DATA_FILES[1:4],
        "*/part-0": DATA_FILES[:2],
        "*/deep/*": ["day=2/deep/part-0"],
        "**/part-1": ["day=1/part-1", "part-1"],
        "*": DATA_FILES,
        "*/": DATA_FILES[:4],
    }
    assert {path: tree.files(path) for path in expected} == expected
    assert tree.files(["part-10", "day=1", "part-0"]) == ["part-10", *DATA_FILES[1:3], "part-0"]
    assert tree.files("", pattern=r"^day=\d/part") == DATA_FILES[1:3]
    assert tree.files("day=*", pattern=re.compile("deep")) == ["day=2/deep/part-0"]
    assert tree.files("", pattern="top", allow_empty=True) == []


def test_a_name_with_brackets_is_taken_as_it_is_where_it_exists(tree):
    tree.add("run[1]/part", "run1/part", "a b%20+é")
    assert tree.files("run[1]") == ["run[1]/part"]
    assert tree.files("run[0-9]") == ["run1/part"]
    assert tree.files("a b%20+é") == ["a b%20+é"]


def test_a_shard_spec_needs_every_shard(tree):
    shards = [f"train-{index:05d}-of-00003.gz" for index in range(3)]
    tree.add(*shards[:2], "user@2")
    with pytest.raises(FileNotFoundError, match=rf"1 of 3 shards are missing, the first being .*{shards[2]}"):
        tree.files("train@3.gz", allow_empty=True)
    tree.add(shards[2])
    assert tree.files("train@3.gz") == shards
    assert tree.files("user@2") == ["user@2"]
    with pytest.raises(ValueError, match="at most 1,000,000 shards"):
        tree.files("train@99999999999")


def test_shards_in_a_folder_whose_name_looks_like_a_glob(tree):
    shards = [f"run[1]/train-0000{index}-of-00002" for index in range(2)]
    tree.add(shards[0])
    with pytest.raises(FileNotFoundError, match="1 of 2 shards are missing"):
        tree.files("run[1]/train@2")
    tree.add(shards[1])
    assert tree.files("run[1]/train@2") == shards
    assert tree.files("run[2]/train@2", allow_empty=True) == []


def test_braces_stand_for_several_paths(tree):
    shards = [f"shard-{index:03d}.tar" for index in range(8, 12)]
    tree.add(*shards, "b/x1", "b/x2", "a/x1", "a/y", "c/x1", "odd{1,2}", "one{1}")
    assert tree.files("shard-{008..011}.tar") == shards
    assert tree.files("shard-0{11,0{8..9}}.tar") == [shards[3], *shards[:2]]
    assert tree.files("{b,a}/x*") == ["b/x1", "b/x2", "a/x1"]
    assert tree.files("{c,a}", pattern="1") == ["c/x1", "a/x1"]
    assert tree.files(["odd{1,2}", "one{1}"]) == ["odd{1,2}", "one{1}"]
    with pytest.raises(FileNotFoundError, match=r"2 of 6 shards are missing, the first being .*shard-007\.tar"):
        tree.files("shard-{007..012}.tar", allow_empty=True)
    with pytest.raises(ValueError, match="at most 1,000,000 files"):
        tree.files("shard-{0..99999999999}.tar")


@pytest.mark.parametrize("remote", ["http"], indirect=True)
def test_braces_list_the_files_of_a_web_server(remote, tmp_path):
    remote.upload(write_ids(tmp_path, [2, 3, 4]))
    assert ids_of(hr.Loader(remote.dataset("part-{00000..00002}?mark={a,b}"), 4)) == list(range(9))


def test_several_families_in_a_folder_are_named_once(tree):
    tree.add("train-00000-of-00002", "train-00001-of-00002", "test.tfrecord-00000-of-00001")
    with pytest.warns(UserWarning, match=r"2 families .*'test.tfrecord' \(1\), 'train' \(2\)") as caught:
        assert len(tree.files("")) == 3
    assert len(caught) == 1
    with warnings.catch_warnings(action="error"):
        assert len(tree.files("", pattern="train")) == len(tree.files("train*")) == len(tree.files("train@2")) == 2


@pytest.mark.parametrize("tree", ["disk"], indirect=True)
def test_shards_of_two_runs_side_by_side_are_two_families(tree):
    tree.add("day=1/part-00000-of-00001", "day=2/part-00000-of-00002", "day=2/part-00001-of-00002")
    with warnings.catch_warnings(action="error"):
        tree.files("")
    tree.add("day=2/part-00000-of-00001")
    with pytest.warns(UserWarning, match=r"'part@1' \(1\), 'part@2' \(2\)"):
        tree.files("")


def test_no_data_is_an_error_unless_it_is_allowed(tree):
    tree.add("done/_SUCCESS", "done/.part.crc", "part")
    for path, options in [("done", {}), ("*.tfrecord", {}), ("", {"pattern": "train"})]:
        with pytest.raises(FileNotFoundError, match=r"no data files.*allow_empty") as raised:
            tree.files(path, **options)
        assert isinstance(raised.value, hr.HeadraceError)
        assert tree.files(path, **options, allow_empty=True) == []
    for paths in ("absent", "par", ["part", "absent"]):
        with pytest.raises(FileNotFoundError, match="no such file or folder"):
            tree.files(paths, allow_empty=True)


def test_a_listing_of_many_pages_is_whole_though_pages_fail(remote):
    keys = [f"part-{index:03d}" for index in range(70)]
    for key in keys:
        remote.bucket.put(key, b"x")
    faults = iter([Fault(status=503), None, Fault(drop=True), None, Fault(cut=100)])
    remote.proxy.fault = lambda request: next(faults, None) if "continuation-token" in request.target else None
    assert remote.dataset("").files == [f"s3://{remote.bucket.name}/{key}" for key in keys]
    assert next(faults, "all were used") == "all were used"


def test_objects_that_only_mark_folders_are_not_data(remote):
    for key, data in {"top": b"", "top/": b"", "top/day_$folder$": b"", "top/day/": b"", "top/day/part": b"x"}.items():
        remote.bucket.put(key, data)
    assert remote.dataset("top").files == [f"s3://{remote.bucket.name}/top/day/part"]


def test_only_the_shards_of_a_jobs_output_are_read(tmp_path):
    write_ids(tmp_path, [3, 4])
    for name in SIDE_FILES:
        write_records(tmp_path / name, [{"id": -1}])
    assert ids_of(hr.Loader(hr.dataset(tmp_path), 5)) == list(range(7))


def test_any_other_file_is_an_error_that_says_how_to_leave_it_out(tmp_path):
    (write_ids(tmp_path, [3]) / "remarks").write_text("These are the shards of the first run.")
    with pytest.raises(hr.CorruptDataError, match=r"remarks.*pattern="):
        list(hr.Loader(hr.dataset(tmp_path), 5))
    assert ids_of(hr.Loader(hr.dataset(tmp_path, pattern="^part"), 5)) == [0, 1, 2]


def test_every_way_to_name_a_local_file(tmp_path, monkeypatch):
    path = write_records(tmp_path / "my data/part", [b"a"])
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    for given in (path, str(path), bytes(path), path.as_uri(), "my data", "~/my data/*", iter([path]), "./*/part"):
        assert hr.dataset(given).files == [str(path)]
    subtree = fs.SubTreeFileSystem(str(tmp_path), fs.LocalFileSystem())
    for filesystem in (fs.LocalFileSystem(), subtree, fsspec.filesystem("file")):
        assert hr.dataset("my data", filesystem=filesystem).files == [str(path)]


def test_links_are_followed_but_not_in_circles(tmp_path):
    write_ids(tmp_path / "elsewhere", [1])
    (tmp_path / "top").mkdir()
    (tmp_path / "top/linked").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "top/again").symlink_to(tmp_path / "top")
    assert hr.dataset(tmp_path / "top").files == [f"{tmp_path}/top/linked/part-00000"]
    assert hr.dataset(tmp_path / "top/**/part-*").files == [f"{tmp_path}/top/linked/part-00000"]
    (tmp_path / "top/dangling").symlink_to(tmp_path / "gone")
    with pytest.raises(FileNotFoundError, match="dangling"):
        hr.dataset(tmp_path / "top")


@pytest.mark.parametrize("path", ["", "*", "*/part-*"])
def test_a_folder_that_a_link_brings_in_twice_is_named(tmp_path, path):
    write_ids(tmp_path / "v3", [1])
    (tmp_path / "latest").symlink_to("v3")
    with pytest.warns(UserWarning, match="latest and .*v3 are the same folder") as caught:
        assert len(hr.dataset(tmp_path / path).files) == 2
    assert [warning.filename for warning in caught] == [__file__]
    with warnings.catch_warnings(action="error"):
        assert len(hr.dataset(tmp_path / path, pattern="latest").files) == 1


def test_two_dots_after_a_link_mean_what_they_do_to_the_system(tmp_path):
    (tmp_path / "real/code").mkdir(parents=True)
    (tmp_path / "link").symlink_to(tmp_path / "real/code")
    hr.write(tmp_path / "link/../data/part", [b"a"])
    for name in ("data", "data/*", "data/part"):
        assert hr.dataset(tmp_path / "link/.." / name).files == [f"{tmp_path}/real/data/part"]
    (tmp_path / "alias").symlink_to(tmp_path / "real")
    assert hr.dataset(tmp_path / "alias/code/../data").files == [f"{tmp_path}/alias/data/part"]


def test_a_pipe_is_refused_at_once(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(ValueError, match="pipe is not a regular file"):
        hr.dataset(tmp_path)
    with pytest.raises(ValueError, match="pipe is not a regular file"):
        hr.write(tmp_path / "pipe", [b"a"])
    assert (tmp_path / "pipe").is_fifo()


@pytest.mark.parametrize(
    ("paths", "options", "message"),
    [
        ([], {}, "list of paths is empty"),
        ("", {}, "path is empty"),
        (".", {"pattern": "*.gz"}, "not a regular expression"),
        (".", {"filesystem": "s3"}, "pyarrow or fsspec file system"),
        (".", {"retry": 3}, "must be an hr.Retry"),
        ("s3://", {}, "names no bucket"),
        ("file://data/train", {}, "three slashes"),
        ("nosuchscheme://data", {}, "cannot be opened"),
    ],
)
def test_bad_arguments_are_explained(paths, options, message):
    with pytest.raises((ValueError, TypeError, FileNotFoundError), match=message):
        hr.dataset(paths, **options)


@pytest.mark.parametrize("compression", ["none", "gzip"])
@pytest.mark.parametrize("change", ["same size", "longer", "removed"])
def test_a_local_file_that_changes_after_it_was_listed_is_an_error(tmp_path, compression, change):
    path = write_ids(tmp_path, [10], compression) / "part-00000"
    data, old = hr.dataset(tmp_path, on_corrupt="skip"), path.read_bytes()
    assert ids_of(hr.Loader(data, 4)) == list(range(10))
    path.unlink()
    if change != "removed":
        path.write_bytes(old[::-1] if change == "same size" else old * 2)
        os.utime(path, (1, 1))
    with pytest.raises(OSError, match="part-00000" if change == "removed" else "changed after .*part-00000"):
        list(hr.Loader(data, 4))


def test_a_set_of_paths_has_the_same_order_in_every_process(tmp_path):
    files = hr.dataset(write_ids(tmp_path, [1] * 20)).files
    assert hr.dataset(set(files)).files == files
