"""TFDS folders, against what TFDS itself reads from them."""

import json
import shutil

import numpy as np
import pytest
import tensorflow_datasets as tfds
from support.tfds import write_split
from support.wire import write_records

import headrace as hr

F = tfds.features


@pytest.fixture(autouse=True)
def local_only(monkeypatch):
    monkeypatch.setattr(tfds.core.utils.gcs_utils, "_is_gcs_disabled", True)


def write_with_tfds(folder, features, rows):
    features = F.FeaturesDict(features)
    write_records(folder / "things-train.tfrecord-00000-of-00001", [features.serialize_example(row) for row in rows])
    split = tfds.core.SplitInfo(name="train", shard_lengths=[len(rows)], num_bytes=0)
    tfds.folder_dataset.write_metadata(
        data_dir=folder, features=features, split_infos=[split], version="1.0.0", check_data=False
    )


def plain(value):
    return (
        value.to_list()
        if hasattr(value, "to_list")
        else value.numpy().tolist()
        if hasattr(value.numpy(), "tolist")
        else value.numpy()
    )


def flat(row, prefix=""):
    """As we name the features. The steps of an episode become a list in each."""
    found = {}
    for name, value in row.items():
        if isinstance(value, dict):
            found |= flat(value, f"{prefix}{name}/")
        elif hasattr(value, "element_spec"):
            steps = [flat(step, f"{prefix}{name}/") for step in value]
            found |= {key: [step[key] for step in steps] for key in steps[0]}
        else:
            found[prefix + name] = plain(value)
    return found


def as_tfds_reads(folder, split="train"):
    config = tfds.ReadConfig(interleave_cycle_length=1, try_autocache=False)
    return list(map(flat, tfds.builder_from_directory(folder).as_dataset(split=split, read_config=config)))


def tensor(dtype, *shape, **options):
    return F.Tensor(shape=shape, dtype=dtype, **options)


def test_every_kind_of_feature_matches_tfds(tmp_path):
    rng = np.random.default_rng(0)

    def numbers(dtype, *shape):
        return rng.integers(200, size=shape).astype(dtype)

    kinds = {
        "label": (F.ClassLabel(names=["a", "b"]), lambda n: n % 2),
        "text": (F.Text(), lambda n: "é" * n),
        "matrix": (tensor(np.float64, 2, 3), lambda n: numbers("float64", 2, 3)),
        "flags": (tensor(np.bool_, None), lambda n: numbers("bool", n)),
        "points": (tensor(np.int32, None, 2), lambda n: numbers("int32", n, 2)),
        "hash": (F.Scalar(np.uint64), lambda n: np.uint64(2**64 - n)),
        "optional": (tensor(np.int32, optional=True), lambda n: None if n == 2 else n),
        "raw": (tensor(np.float16, None, 2, encoding="bytes"), lambda n: numbers("float16", n, 2)),
        "zipped": (tensor(np.uint8, 2, None, encoding="zlib"), lambda n: numbers("uint8", 2, n)),
        "any": (tensor(np.int16, None, None, encoding="zlib"), lambda n: numbers("int16", n, n + 1)),
        "photo": (F.Image(shape=(8, 16, 3), encoding_format="jpeg"), lambda n: numbers("uint8", 8, 16, 3)),
        "mask": (F.Image(shape=(None, None, 1), dtype=np.uint16), lambda n: numbers("uint16", n, 3, 1) * 300),
        "clip": (F.Video(shape=(None, 4, 4, 3)), lambda n: list(numbers("uint8", n, 4, 4, 3))),
        "sound": (F.Audio(), lambda n: numbers("int64", n)),
        "words": (F.Translation(["de", "en"]), lambda n: {"de": "ja", "en": "yes"}),
        "objects": (
            F.Sequence({"box": F.BBoxFeature(), "name": F.Text()}),
            lambda n: [{"box": F.BBox(0.0, 0.25, 0.5, 1.0), "name": "x"}] * n,
        ),
        "pair": (F.Sequence(tensor(np.int64, 3), length=2), lambda n: numbers("int64", 2, 3)),
        "nested": (
            F.Sequence(F.Sequence(tensor(np.int64, 2))),
            lambda n: [numbers("int64", size + 1, 2) for size in range(n)],
        ),
        "steps": (
            F.Dataset(
                {
                    "seen": {"joints": tensor(np.float32, 7)},
                    "depth": tensor(np.uint8, 2, encoding="zlib"),
                    "is_last": np.bool_,
                }
            ),
            lambda n: [
                {"seen": {"joints": numbers("float32", 7)}, "depth": numbers("uint8", 2), "is_last": False}
                for _ in range(n)
            ],
        ),
    }
    rows = [{name: make(n) for name, (_, make) in kinds.items()} for n in (1, 2, 3)]
    write_with_tfds(tmp_path, {name: feature for name, (feature, _) in kinds.items()}, rows)
    ours, theirs = list(hr.dataset(tmp_path, split="train").rows()), as_tfds_reads(tmp_path)
    assert set(ours[0]) == set(theirs[0])
    for name in theirs[0]:
        assert [row[name] for row in ours] == [row[name] for row in theirs], name
    assert list(hr.dataset(tmp_path, ["steps/seen", "label"], split="train").features) == ["steps/seen/joints", "label"]


@pytest.fixture
def folder(tmp_path):
    return write_split(write_split(tmp_path / "ids" / "1.0.0", "train", [7, 0, 13, 5]), "test", [10], first=100)


@pytest.mark.parametrize(
    "split",
    [
        "train",
        "all",
        "train[:90%]",
        "train[10%:50%]",
        "train[-10%:]",
        "train[3:21]",
        "train[:-4]",
        "train[2shard]",
        "train[:3shard]",
        "test[:25%]+train[12.5%:]+test[8:]",
    ],
)
def test_splits_choose_the_records_that_tfds_does(folder, split):
    lengths = {"train": [7, 0, 13, 5], "test": [10]}
    template = tfds.core.ShardedFileTemplate(data_dir=folder, dataset_name="ids", filetype_suffix="tfrecord")
    infos = [tfds.core.SplitInfo(name, each, 0, template.replace(split=name)) for name, each in lengths.items()]
    expected = [
        id
        for each in tfds.core.SplitDict(infos)[split].file_instructions
        for id in hr.dataset(each.filename).load()["id"][each.skip :][: each.take if each.take >= 0 else None].tolist()
    ]
    data = hr.dataset(folder.parent, split=split)
    assert (data.load()["id"].tolist(), data.count()) == (expected, len(expected))


def test_counts_need_no_reading(folder):
    for path in folder.glob("*train*"):
        path.write_bytes(bytes(path.stat().st_size))
    assert hr.dataset(folder, split="train[2:]").count() == 23


@pytest.mark.parametrize(
    ("split", "problem"),
    [("valid", "It has 'train', 'test'"), ("train[:26]", "25 records"), ("train[:101%]", "100%"), ("train[5]", "like")],
)
def test_a_split_that_is_not_there_is_refused(folder, split, problem):
    with pytest.raises(ValueError, match=problem):
        hr.dataset(folder, split=split)


def test_a_short_or_missing_shard_is_told(folder):
    path = write_records(folder / "ids-train.tfrecord-00002-of-00004", [{"id": 7}])
    with pytest.warns(UserWarning, match="may be cut short"):
        assert hr.dataset(folder, split="train").count() == 13
    with pytest.raises(hr.CorruptDataError, match="holds 1 records, but its folder says 13"):
        hr.dataset(folder, split="train[8:12]").load()
    path.unlink()
    with pytest.raises(FileNotFoundError, match="00002-of"):
        hr.dataset(folder, split="train")


def test_a_state_of_one_half_does_not_fit_the_other(folder):
    first, second = (hr.Loader(hr.dataset(folder, split=split), 2) for split in ("test[:50%]", "test[50%:]"))
    with pytest.raises(hr.StateError):
        second.load_state_dict(first.state_dict())


def test_without_a_split_all_are_read_with_a_warning_that_names_them(folder):
    with pytest.warns(UserWarning, match=r"test.*train.*split="):
        assert hr.dataset(folder).count() == 35


def test_another_file_format_is_named(folder):
    path = folder / "dataset_info.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"fileFormat": "array_record"}))
    with pytest.raises(ValueError, match="array_record"):
        hr.dataset(folder, split="train")


@pytest.mark.parametrize(
    ("name", "split", "shards", "row"),
    [
        (
            "AI-Hypercomputer_maxtext",
            "validation",
            {"__local_c4_builder-validation.tfrecord-%05d-of-00002": [100, 100]},
            {"text": b"a"},
        ),
        ("google_nitroml", "test[:200]", {"fashion_mnist-test.tfrecord-%05d-of-00001": [200]}, {"label": 3}),
    ],
)
@pytest.mark.filterwarnings("ignore:.*may be cut short")  # the shards are made up
def test_the_metadata_of_the_corpus(corpus, tmp_path, name, split, shards, row):
    shutil.copytree(corpus / "tfds" / name, tmp_path, dirs_exist_ok=True)
    ((template, lengths),) = shards.items()
    for shard, length in enumerate(lengths):
        write_records(tmp_path / (template % shard), [row] * length)
    assert list(hr.dataset(tmp_path, split=split).rows()) == [row] * 200
