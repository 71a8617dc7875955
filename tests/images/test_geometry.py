"""Which images share their random draws, and boxes that follow them."""

import numpy as np
import pytest
from support.columns import decode
from support.images import encode, exif, photo, png
from support.wire import sequence_example

import headrace as hr

PNG = encode(photo(30, 44))
CROP = {"size": 8, "crop": "random_resized", "flip": True}


def alike(first, second):
    return [np.array_equal(one, other) for one, other in zip(first, second, strict=True)]


def test_specs_draw_alike_unless_their_draws_differ():
    names = {"plain": {}, "zero": {"draws": 0}, "a": {"draws": 1}, "b": {"draws": 1}, "c": {"draws": "teacher"}}
    batch = decode([{"x": PNG}] * 20, {name: hr.Image(key="x", **CROP, **options) for name, options in names.items()})
    assert all(alike(batch["plain"], batch["zero"]) + alike(batch["a"], batch["b"]))
    assert not any(alike(batch["plain"], batch["a"]) + alike(batch["a"], batch["c"]))


def test_a_mask_stays_on_its_image():
    classes = np.random.default_rng(0).integers(0, 200, (30, 44), np.uint8)
    record = {"image": png(classes, 0), "mask": png(classes, 3, before=[b"PLTE" + bytes(600)])}
    features = {"image": hr.Image(**CROP, method="nearest"), "mask": hr.Image(**CROP, palette="index")}
    batch = decode([record] * 20, features)
    assert np.array_equal(batch["image"], batch["mask"])


@pytest.mark.parametrize("same", [False, True])
def test_the_frames_of_a_clip_share_their_draws_on_request(same):
    options = CROP | {"color": "brightness", "same_draws": same}
    features = {
        "one": hr.Image(**options),
        "count": hr.Image(key="clip", count=3, **options),
        "keys": hr.Image(keys=["one"] * 3, **options),
        "steps": hr.Steps(hr.Image(**options)),
    }
    batch = decode([sequence_example({"one": PNG, "clip": [PNG] * 3}, {"steps": [PNG] * 3})] * 10, features)
    for clips in (batch["count"], batch["keys"], batch["steps"].to_padded()):
        assert {*alike(clips[:, 0], clips[:, 2]), *alike(clips[:, 1], batch["one"])} == {same}
        assert not any(alike(clips[1:], clips[:-1]))


@pytest.mark.parametrize(
    "options",
    [
        {"flip": True},
        {"size": (50, 70), "crop": "random_resized", "area": (0.5, 1), "flip": True},
        {"size": 64, "scale": (1, 1.4), "crop": "random", "flip": True},
        {"size": (90, 120), "fit": "contain", "flip": True},
        {"size": (200, 150), "fit": "stretch", "align_corners": True},
    ],
    ids=str,
)
def test_a_box_follows_its_object_through_a_turn_a_crop_and_a_flip(options):
    left, top, right, bottom = 17, 14, 30, 22
    pixels = np.zeros((40, 56), np.uint8)
    pixels[top:bottom, left:right] = 255
    records = [{"x": encode(pixels, exif=exif(kind))} for kind in range(1, 9)] * 4
    spec = hr.Image(**options, exif=True, channels=1, dtype="float32", geometry="to_output", valid_size="valid")
    batch = decode(records, {"x": spec})
    assert (batch["to_output"].shape, batch["to_output"].dtype) == ((32, 3, 3), np.float32)
    for image, matrix, valid in zip(batch["x"][..., 0], batch["to_output"], batch["valid"], strict=True):
        corners = np.sort((matrix @ [[left, right], [top, bottom], [1, 1]])[:2])
        for axis, (low, high) in enumerate(corners.clip(0, valid[::-1, None])):
            inside = np.flatnonzero(image.max(axis=axis) > 0.5)
            assert (inside[0], inside[-1] + 1) == pytest.approx((low, high), abs=0.6)


def test_each_image_of_a_list_has_its_matrix():
    features = {
        "clip": hr.Image((15, 22), count=2, geometry="clip_map"),
        "steps": hr.Steps(hr.Image(flip=1, geometry="step_map")),
    }
    batch = decode([sequence_example({"clip": [PNG] * 2}, {"steps": [PNG] * 3})], features)
    assert batch["clip_map"].tolist() == [[[[0.5, 0, 0], [0, 0.5, 0], [0, 0, 1]]] * 2]
    assert batch["step_map"].tolist() == [[[[-1, 0, 44], [0, 1, 0], [0, 0, 1]]] * 3]
