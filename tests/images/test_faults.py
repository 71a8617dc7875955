import struct

import pytest
from support.columns import column, decode
from support.images import encode, flat, jpeg, one, photo
from support.wire import example, frame, sequence_example, write_records

import headrace as hr
from headrace._images import spec as spec_module

JPEG, PNG, WEBP = jpeg(64, 64), encode(photo(64, 64)), encode(photo(64, 64), "WEBP")
BROKEN = {
    "empty": (b"", "is empty"),
    "GIF": (encode(photo(4, 4), "GIF"), "is not a JPEG, PNG or WebP image: it starts with b'GIF8"),
    "JPEG without a frame": (JPEG[:100], "is a broken JPEG image (its header"),
    "JPEG cut short": (JPEG[:-200], "is a broken JPEG image"),
    "progressive JPEG cut short": (jpeg(64, 64, progressive=True)[:-200], "is a broken JPEG image"),
    "PNG cut short": (PNG[:-200], "is a broken PNG image"),
    "PNG with a wrong byte": (PNG[:20] + b"\0\0\0\x41" + PNG[24:], "is a broken PNG image"),
    "WebP cut short": (WEBP[:-200], "is a broken WebP image"),
}
FEATURES = {"id": hr.Fixed("int64"), "x": hr.Image(8, fit="none")}


def claiming(height, width):
    """A small JPEG whose header gives another size."""
    at = JPEG.index(b"\xff\xc0") + 5
    return JPEG[:at] + struct.pack(">2H", height, width) + JPEG[at + 4 :]


@pytest.mark.usefixtures("either_decoder")
@pytest.mark.parametrize("kind", BROKEN)
def test_a_broken_image_names_the_file_offset_and_feature(tmp_path, capfd, kind):
    data, problem = BROKEN[kind]
    records = [{"id": 0, "x": JPEG}, {"id": 1, "x": data}]
    path = write_records(tmp_path / "shard", records)
    with pytest.raises(hr.CorruptDataError) as caught:
        list(hr.Loader(hr.dataset(path, FEATURES), 2))
    error, offset = caught.value, len(frame(example(records[0])))
    assert (error.path, error.offset, error.feature) == (str(path), offset, "x")
    assert all(part in str(error) for part in (str(path), f"feature 'x' {problem}", 'on_corrupt="skip"'))
    assert not capfd.readouterr().err


@pytest.mark.usefixtures("either_decoder")
@pytest.mark.filterwarnings("ignore:.*Passed over")
@pytest.mark.parametrize("threads", [1, 4])
def test_skipping_drops_and_counts_only_the_broken_records(tmp_path, threads):
    images = [each for data, _ in BROKEN.values() for each in (data, JPEG)] + [claiming(60_000, 60_000)]
    path = write_records(tmp_path / "shard", [{"id": id, "x": data} for id, data in enumerate(images)])
    loader = hr.Loader(hr.dataset(path, FEATURES, on_corrupt="skip"), 4, threads=threads)
    batches = list(loader)
    assert [batch["id"].tolist() for batch in batches] == [[1, 3, 5, 7], [9, 11, 13, 15]]
    assert all((batch["x"] == one(JPEG, FEATURES["x"])).all() for batch in batches)
    assert loader.stats()["skipped"] == 9


def test_a_jpeg_whose_data_runs_out_is_not_filled_with_grey():
    with pytest.raises(hr.CorruptDataError, match="premature end"):
        one(JPEG[:-900] + JPEG[-2:], hr.Image())


def test_the_error_says_which_of_several_images():
    with pytest.raises(hr.CorruptDataError, match=r"Record 1: feature 'x' \(image 2\) is empty"):
        column([[JPEG], [JPEG, JPEG, b""]], hr.Image(8, count="any"))
    with pytest.raises(hr.CorruptDataError, match=r"\(step 1\) is empty"):
        decode([sequence_example({}, {"x": [JPEG, b""]})], {"x": hr.Steps(hr.Image(8))})
    with pytest.raises(hr.CorruptDataError, match="Record 0: feature 'b' is empty"):
        decode([{"a": JPEG, "b": b""}], {"x": hr.Image(8, keys=["a", "b"])})


@pytest.mark.parametrize(("value", "found"), [(..., "is missing"), ([JPEG, JPEG], "holds 2")], ids=["none", "two"])
def test_a_wrong_number_of_images(value, found):
    with pytest.raises(hr.SchemaError, match=f'should hold 1 image but {found}.*count="any"'):
        column([JPEG, value], hr.Image(8))


@pytest.mark.parametrize("size", [None, 8])
@pytest.mark.parametrize(
    "data", [claiming(60_000, 60_000), PNG[:16] + struct.pack(">2I", 60_000, 60_000) + PNG[24:]], ids=["JPEG", "PNG"]
)
def test_too_many_pixels_are_refused_before_anything_is_allocated(monkeypatch, data, size):
    monkeypatch.setattr(spec_module, "empty_array", pytest.fail)
    with pytest.raises(hr.CorruptDataError, match=r"60,000 high and 60,000 wide.*134,217,728.*MAX_IMAGE_PIXELS"):
        one(data, hr.Image(size))


@pytest.mark.parametrize("data", [JPEG, PNG, WEBP], ids=["JPEG", "PNG", "WebP"])
def test_the_limit_is_adjustable_and_pillows_does_not_apply(monkeypatch, data):
    monkeypatch.setattr("PIL.Image.MAX_IMAGE_PIXELS", 10)
    monkeypatch.setenv("HEADRACE_MAX_IMAGE_PIXELS", str(64 * 64))
    assert one(data, hr.Image()).shape == (64, 64, 3)
    monkeypatch.setenv("HEADRACE_MAX_IMAGE_PIXELS", str(64 * 64 - 1))
    with pytest.raises(hr.CorruptDataError, match="too many pixels"):
        one(data, hr.Image())


def test_padding_a_tall_and_a_wide_image_is_limited_too():
    with pytest.raises(hr.SchemaError, match="20,000 by 20,000 pixels"):
        column([flat(1, 20_000, 0), flat(20_000, 1, 0)], hr.Image())


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"size": (1, 2, 3)}, "size must be"),
        ({"size": 0}, "size"),
        ({"fit": "fill"}, "fit"),
        ({"scale": (2, 1)}, "scale must be"),
        ({"method": []}, "method must name"),
        ({"method": "lanczos"}, "method"),
        ({"flip": 2}, "flip must be a chance"),
        ({"dtype": "int32"}, "dtype"),
        ({"mean": 0.5}, "no effect without dtype"),
        ({"dtype": "float32", "std": (1, 0, 1)}, "std must be above 0"),
        ({"dtype": "float32", "mean": (1, 2)}, "mean must be"),
        ({"pad": 256}, "pad"),
        ({"area": (0.5, 1)}, "no effect without crop"),
        ({"crop": "random_resized", "scale": (0.5, 1)}, "no effect with crop"),
        ({"size": None, "crop": "random"}, "no effect without a size"),
        ({"size": None, "method": "area"}, "no effect without a size"),
        ({"color_prob": 0.5}, "no effect without color"),
        ({"antialias": True, "align_corners": True}, "Leave out one"),
        ({"draft": True, "antialias": False}, "no effect without anti-aliasing"),
        ({"keys": "a"}, "keys must be a list"),
        ({"keys": ["a"], "count": 1}, "no effect with keys"),
        ({"valid_size": "x"}, "'x'"),
        ({"geometry": "x"}, "'x'"),
        ({"exif": "apply"}, "exif"),
        ({"palette": "indices"}, "palette"),
        ({"palette": "index", "method": "bilinear"}, "would blend"),
        ({"palette": "index", "dtype": "float32"}, "gives integers"),
        ({"palette": "index", "color": "contrast"}, "no effect with palette"),
        ({"dtype": "uint16", "std": 2}, "no effect without dtype"),
    ],
)
def test_bad_options(options, problem):
    with pytest.raises(ValueError, match=problem):
        one(JPEG, hr.Image(**{"size": 8} | options))
