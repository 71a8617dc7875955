"""`windows`, and `decode_image` on what it gives."""

import pickle
import random

import numpy as np
import pytest
from support.columns import column, lists
from support.images import encode, flat, photo

import headrace as hr
from headrace.transforms import decode_image, windows


def ragged(rows):
    return hr.Ragged([value for row in rows for value in row], np.cumsum([0, *map(len, rows)]))


@pytest.mark.parametrize("seed", range(20))
def test_windows_equal_a_plain_loop(seed):
    rng = random.Random(seed)
    past, future, stride = rng.randrange(4), rng.randrange(4), rng.randint(1, 3)
    episodes = [[[id, step] for step in range(rng.randrange(7))] for id in range(rng.randint(1, 5))]
    expected = {"id": [], "x": [], "x_mask": []}
    for id, steps in enumerate(episodes):
        for now in range(0, len(steps), stride):
            places = range(now - past, now + future + 1)
            expected["id"].append(id)
            expected["x"].append([steps[min(max(place, 0), len(steps) - 1)] for place in places])
            expected["x_mask"].append([0 <= place < len(steps) for place in places])
    rows = windows("x", past, future, stride=stride)({"id": np.arange(len(episodes)), "x": ragged(episodes)})
    assert lists(rows) == expected
    assert rows["x"].shape[:2] == (len(expected["id"]), past + 1 + future)


def test_each_column_can_have_its_own_reach():
    batch = {"frame": ragged([[b"a", b"b"]]), "action": np.array([[1, 2]]), "task": ["stack"]}
    rows = pickle.loads(pickle.dumps(windows(["frame", "action"], [1, 0], {"frame": 0, "action": 2})))(batch)
    assert rows.pop("task") == ["stack", "stack"]
    assert lists(rows) == {
        "frame": [[b"a", b"a"], [b"a", b"b"]],
        "action": [[1, 2, 2], [2, 2, 2]],
        "frame_mask": [[False, True], [True, True]],
        "action_mask": [[True, True, False], [True, False, False]],
    }


def test_frames_are_decoded_after_they_are_put_in_windows(tmp_path):
    hr.write(tmp_path / "a.tfrecord", {"frame": [[flat(6, 6, shade) for shade in (10, 20, 30)], []]})
    (rows,) = hr.Loader(hr.dataset(tmp_path, {"frame": hr.VarLen("bytes")}).map(windows("frame", 1, 0)), 3)
    stacked, listed = (decode_image("frame", hr.Image(4, count=count))(rows)["frame"] for count in (2, None))
    assert stacked.shape == (3, 2, 4, 4, 3)
    assert stacked[:, :, 0, 0, 0].tolist() == [[10, 10], [10, 20], [20, 30]]
    assert np.array_equal(listed.to_padded(), stacked)


@pytest.mark.parametrize(
    "spec", [hr.Image(), hr.Image(8, fit="contain", dtype="float32", channels_first=True)], ids=str
)
def test_decode_image_gives_what_the_spec_gives_from_a_file(spec):
    images = [encode(photo(12, 20)), encode(photo(17, 9), "JPEG")]
    for strings in (images, hr.Bytes.from_list(images)):
        assert np.array_equal(decode_image("x", spec)({"x": strings})["x"], column(images, spec))


def test_two_views_draw_apart_and_repeat_with_the_seed():
    view = hr.Image(6, crop="random_resized", key="png", geometry="box")
    steps = [decode_image("first", view), decode_image("second", view)]
    examples = [{"png": encode(photo(30, 30))}] * 8
    (batch,), (again,) = (hr.Loader(examples, 8, transform=steps, seed=3) for _ in range(2))
    assert len({view.tobytes() for name in ("first", "second") for view in batch[name]}) == 16
    assert np.array_equal(batch["second"], again["second"])
    assert batch["box"].shape == (8, 3, 3)


def test_the_frames_of_a_row_can_share_their_draws():
    clips = {"x": ragged([[encode(photo(30, 30))] * 2] * 5)}
    spec = hr.Image(6, crop="random_resized", same_draws=True, count=2)
    frames = decode_image("x", spec)(clips, np.random.default_rng(0))["x"]
    assert np.array_equal(frames[:, 0], frames[:, 1])
    assert len({frame.tobytes() for frame in frames[:, 0]}) == 5


@pytest.mark.parametrize(
    ("call", "problem"),
    [
        (lambda: windows(["a", "b"], 1, 1)({"a": ragged([[1]]), "b": ragged([[1, 2]])}), "1 in 'a' and 2 in 'b'"),
        (lambda: windows("a", 1, 1)({"a": np.zeros(3)}), "a sequence of steps"),
        (lambda: windows("a", 1, 1)({"a": np.zeros((1, 3)), "a_mask": np.zeros(1)}), "that name is taken"),
        (lambda: windows("a", -1, 1), "past must be at least 0"),
        (lambda: decode_image("a", hr.Image())({"a": [flat(2, 2, 0), b"text"]}), "Row 1 of column 'a' is not a JPEG"),
        (lambda: decode_image("a", hr.Image())({"a": np.zeros(2)}), "needs an encoded image"),
        (lambda: decode_image("a", hr.Image(flip=True))({"a": [flat(2, 2, 0)]}), "with a generator"),
    ],
)
def test_mistakes(call, problem):
    with pytest.raises(hr.HeadraceError, match=problem):
        call()
