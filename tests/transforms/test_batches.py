import pickle

import numpy as np
import pytest
from scipy import stats
from support.columns import lists
from support.images import flat
from support.scripts import evaluate
from support.wire import write_records

import headrace as hr
from headrace import transforms


def tokens(*rows):
    return {"x": hr.Ragged(np.array([t for row in rows for t in row], np.int32), np.cumsum([0, *map(len, rows)]))}


def strings(*values):
    return {"x": hr.Bytes.from_list(values)}


def recolored(transform, images):
    return transform({"x": images}, np.random.default_rng(0))["x"]


def test_brightness_and_contrast_follow_their_formulas_and_clip():
    images = np.array([[[[10], [100], [250]]]], np.uint8)
    assert recolored(transforms.brightness("x", 1.5), images).ravel().tolist() == [15, 150, 255]
    assert recolored(transforms.contrast("x", 0.5), images).ravel().tolist() == [65, 110, 185]
    assert recolored(transforms.contrast("x", 2), images / 255).ravel() == pytest.approx([0, 80 / 255, 1], abs=1e-6)
    assert images.ravel().tolist() == [10, 100, 250]


@pytest.mark.parametrize("channels_first", [False, True])
def test_factors_are_uniform_for_each_image_and_channel(channels_first):
    images = np.full((500, 4, 3, 1, 1) if channels_first else (500, 4, 1, 1, 3), 0.5, np.float32)
    factors = 2 * recolored(transforms.brightness("x", prob=0.7, channels_first=channels_first), images).reshape(-1, 3)
    changed = factors[(factors != 1).any(axis=1)]
    assert stats.binomtest(len(changed), 2000, 0.7).pvalue > 1e-4
    assert stats.kstest(changed.ravel(), stats.uniform(0.68, 0.64).cdf).pvalue > 1e-4
    assert abs(np.corrcoef(changed.T)[0, 1]) < 0.1
    same = recolored(transforms.brightness("x", per_channel=False, channels_first=channels_first), images)
    assert not np.ptp(same.reshape(-1, 3), axis=1).any()


def test_pad_tokens():
    batch = tokens([], [7], [1, 2, 3, 4, 5])
    assert transforms.pad_tokens("x", 3)(batch)["x"].tolist() == [[0, 0, 0], [7, 0, 0], [1, 2, 3]]
    padded = transforms.pad_tokens("x", 4, pad=-1, start=8, end=9, keep="last", mask="real")(batch)
    assert padded["x"].tolist() == [[8, 9, -1, -1], [8, 7, 9, -1], [8, 4, 5, 9]]
    assert padded["x"].dtype == np.int32
    assert (padded["real"] == (padded["x"] != -1)).all()
    assert transforms.pad_tokens("x", 1, start=8)(batch)["x"].tolist() == [[8]] * 3


def test_bytes_to_ints():
    ints = transforms.bytes_to_ints("x", 3)(strings(b"", b"\xff\0a", b"abcd"))["x"]
    assert (ints.tolist(), ints.dtype) == ([[0, 0, 0], [255, 0, 97], [97, 98, 99]], np.int32)


def test_split_records_cuts_some_columns_and_repeats_the_others():
    batch = tokens([1, 2], [3, 4, 5, 6]) | {"grid": np.arange(8).reshape(2, 4), "name": strings(b"a", b"b")["x"]}
    assert list(map(lists, transforms.split_records(2, ["x", "grid"])(batch))) == [
        {"x": [[1], [2]], "grid": [[0, 1], [2, 3]], "name": [b"a", b"a"]},
        {"x": [[3, 4], [5, 6]], "grid": [[4, 5], [6, 7]], "name": [b"b", b"b"]},
    ]


def test_lookup():
    words = strings(b"cat", b"ca", b"cat\0", "é".encode(), b"", b"catalogue")
    assert transforms.lookup("x", ["é", "cat", ""], default=-1)(words)["x"].tolist() == [1, -1, -1, 0, 2, -1]
    vectors = transforms.lookup("x", {5: [1, 2], -3: [3, 4]}, dtype="float32")(tokens([5, -3], []))["x"]
    assert (vectors.tolist(), vectors.values.dtype) == ([[[1, 2], [3, 4]], []], np.float32)
    assert transforms.lookup("x", {-1: 1}, default=0)({"x": np.array([2**64 - 1], np.uint64)})["x"].tolist() == [0]


@pytest.mark.parametrize(
    ("call", "problem"),
    [
        (lambda: transforms.lookup("x", ["a"])(strings(b"b")), "holds b'b', which is not in the lookup table"),
        (lambda: transforms.lookup("x", [1])(strings(b"b")), "needs integers"),
        (lambda: transforms.lookup("x", ["a", "b", "a"]), "'a' more than once"),
        (lambda: transforms.lookup("x", "vocabulary.txt"), "pass its lines"),
        (lambda: transforms.pad_tokens("y", 3)(tokens([1])), "needs the column 'y'"),
        (lambda: transforms.pad_tokens("x", 3, pad=2**40)(tokens([1])), "pad"),
        (lambda: transforms.bytes_to_ints("x", 3, dtype="int8"), "0 to 255"),
        (lambda: list(transforms.split_records(2, ["x"])(tokens([1, 2, 3]))), "3 entries, not 2 equal parts"),
        (lambda: recolored(transforms.contrast("x"), np.zeros((2, 2))), "images with a channel axis"),
    ],
)
def test_mistakes(call, problem):
    with pytest.raises(hr.HeadraceError, match=problem):
        call()


def test_pickled_in_a_loader_they_resume_exactly(tmp_path):
    records = [{"x": [flat(2, 2, 100)] * 2, "ids": [n] * n, "name": b"ab"} for n in range(6)]
    features = {"x": hr.Image(2, count=2), "ids": hr.VarLen("int64"), "name": hr.Fixed("bytes")}
    data = hr.dataset(write_records(tmp_path / "a", records), features)
    steps = [transforms.lookup("ids", range(9, -1, -1)), transforms.pad_tokens("ids", 4)]
    steps += [transforms.bytes_to_ints("name", 2), transforms.split_records(2, ["x"]), transforms.brightness("x")]
    loader = hr.Loader(data, 2, transform=steps)
    trail = [(lists(batch), loader.state_dict()) for batch in loader]
    assert len({str(batch["x"]) for batch, _ in trail}) == 6
    for done, (_, state) in enumerate(trail[:-1], start=1):
        resumed = hr.Loader(data, 2, transform=pickle.loads(pickle.dumps(steps)))
        resumed.load_state_dict(state)
        assert list(map(lists, resumed)) == [batch for batch, _ in trail[done:]]


def test_transforms_take_the_strings_of_a_python_dataset():
    examples = [{"city": "Oslo", "code": "ab", "name": "first", "samples": [1, 2]}]
    steps = [
        transforms.split_records(2, ["samples"]),
        transforms.lookup("city", ["Cairo", "Oslo"]),
        transforms.bytes_to_ints("code", 2),
    ]
    _, batch = hr.Loader(examples, 1, transform=steps)
    assert batch.pop("name") == ["first"]
    assert {name: each.tolist() for name, each in batch.items()} == {"city": [1], "code": [[97, 98]], "samples": [[2]]}
    with pytest.raises(hr.SchemaError, match="needs a dict with the column 'samples', not a tuple"):
        list(hr.Loader([(1, 2)] * 2, 2, transform=steps))


def test_lookup_takes_the_rows_of_an_array(tmp_path):
    table = np.lib.format.open_memmap(tmp_path / "table.npy", "w+", np.float32, (4, 2))
    step = transforms.lookup("x", table, default=-1)
    table[:] = np.arange(8).reshape(4, 2)  # after the transform is made, which shows that it holds no copy
    assert step(tokens([3, 0], [4, -1]))["x"].tolist() == [[[6, 7], [0, 1]], [[-1, -1], [-1, -1]]]
    assert transforms.lookup("x", np.array([0.5, 0.25]))(tokens([1, 1, 0]))["x"].tolist() == [[0.25, 0.25, 0.5]]
    with pytest.raises(hr.SchemaError, match="holds -1, which is not in the lookup table"):
        transforms.lookup("x", table)(tokens([-1]))


def test_a_flat_array_of_integers_or_strings_is_a_vocabulary():
    assert transforms.lookup("x", np.array([30, 10, 20]))(tokens([10, 30]))["x"].tolist() == [[1, 0]]
    assert transforms.lookup("x", np.array(["b", "a"]))(strings(b"a"))["x"].tolist() == [1]


def test_transforms_need_no_import_of_their_own():
    code = "import headrace as hr; print(json.dumps(['headrace.transforms' in sys.modules, hr.transforms.__name__]))"
    assert evaluate(code) == [False, "headrace.transforms"]
