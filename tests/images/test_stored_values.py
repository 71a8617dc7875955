"""Images give the values that they store, or say why not: depth, palettes, orientation and lossless JPEG."""

import io
import struct
import warnings

import cv2
import numpy as np
import PIL.Image
import PIL.ImageOps
import pytest
from support.columns import column
from support.images import distance, encode, exif, jpeg, one, photo, png, reference

import headrace as hr

PHOTO = photo(24, 40)
DEEP = np.random.default_rng(0).integers(0, 65536, (24, 53, 4), np.uint16)
CLASSES = np.random.default_rng(1).integers(0, 4, (21, 30), np.uint8)
PALETTE = bytes([0, 0, 0, 128, 0, 0, 0, 128, 0, 128, 128, 0])

pytestmark = pytest.mark.filterwarnings("error")


def deep_png(pixels, **options):
    return png(pixels, {1: 0, 2: 4, 3: 2, 4: 6}[pixels.shape[2]], bits=16, **options)


def warnings_of(tmp_path, image, spec):
    """From two epochs of many batches, on several threads."""
    hr.write(tmp_path / "a.tfrecord", [{"x": image}] * 600)
    with warnings.catch_warnings(record=True, action="always") as caught:
        loader = hr.Loader(hr.dataset(tmp_path, {"x": spec}), 50, threads=4)
        assert sum(1 for _ in range(2) for _ in loader) == 24
    return [str(each.message) for each in caught]


@pytest.mark.parametrize("interlaced", [False, True])
@pytest.mark.parametrize("stored", [1, 2, 3, 4], ids=["grey", "grey and alpha", "RGB", "RGBA"])
def test_a_16_bit_png_keeps_its_depth(stored, interlaced):
    data, channels = deep_png(DEEP[..., :stored], interlaced=interlaced), 1 if stored < 3 else 3
    expected = DEEP[..., :channels]
    assert np.array_equal(one(data, hr.Image(channels=channels, dtype="uint16")), expected)
    assert np.array_equal(np.rint(one(data, hr.Image(channels=channels, dtype="float32")) * 65535), expected)
    planes = one(data, hr.Image((24, 53), channels=channels, dtype="uint16", flip=1, channels_first=True))
    assert np.array_equal(planes, expected[:, ::-1].transpose(2, 0, 1))


@pytest.mark.usefixtures("either_decoder")
@pytest.mark.parametrize("method", ["bilinear", "bicubic"])
def test_small_depths_survive_a_resize(method):
    depths = (photo(40, 60)[..., :1].astype(np.uint16) * 3).clip(5)
    ours = one(deep_png(depths), hr.Image((17, 25), fit="stretch", channels=1, dtype="uint16", method=method))
    theirs = PIL.Image.fromarray(depths[..., 0].astype(np.float32)).resize(
        (25, 17), PIL.Image.Resampling[method.upper()]
    )
    assert distance(ours[..., 0], np.asarray(theirs)) < 0.6


def test_16_bits_are_recoloured_normalised_and_padded_like_8():
    options = {"fit": "contain", "color": "contrast", "dtype": "float32", "mean": 0.5, "std": 0.25, "pad": -3}
    shallow, deep = (one(data, hr.Image(30, **options)) for data in (encode(PHOTO), deep_png(PHOTO * np.uint16(257))))
    assert distance(shallow, deep) < 1e-3


def test_uint16_spans_its_whole_range_for_8_bit_images_too():
    ramp = np.arange(768).astype(np.uint8).reshape(4, 64, 3)
    assert np.array_equal(one(encode(ramp), hr.Image(dtype="uint16")), ramp * np.uint16(257))


@pytest.mark.usefixtures("pillow_only")
def test_without_libpng_the_lost_depth_of_colour_is_told():
    with pytest.warns(UserWarning, match="keeps only its upper 8 bits"):
        assert np.array_equal(one(deep_png(DEEP[..., :3]), hr.Image(dtype="uint16")) >> 8, DEEP[..., :3] >> 8)


MASKS = {
    "palette": png(CLASSES, 3, before=[b"PLTE" + PALETTE]),
    "2-bit palette": png(CLASSES, 3, bits=2, before=[b"PLTE" + PALETTE]),
    "interlaced, with a clear class": png(CLASSES, 3, bits=4, before=[b"PLTE" + PALETTE, b"tRNS\0"], interlaced=True),
    "grey": png(CLASSES, 0),
    "2-bit grey": png(CLASSES, 0, bits=2),
    "grey and alpha": png(np.dstack([CLASSES, CLASSES + 9]), 4),
}


@pytest.mark.usefixtures("either_decoder")
@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
def test_masks_keep_their_classes(dtype):
    masks = column(list(MASKS.values()), hr.Image(channels=1, palette="index", dtype=dtype))
    for kind, mask in zip(MASKS, masks, strict=True):
        assert np.array_equal(mask[..., 0], CLASSES), kind


@pytest.mark.usefixtures("either_decoder")
def test_resizing_a_mask_makes_up_no_class():
    ids = CLASSES.astype(np.uint16)[..., None] * 1000
    spec = hr.Image((47, 13), channels=1, palette="index", dtype="uint16", crop="random_resized")
    assert np.unique(column([deep_png(ids)] * 4, spec)).tolist() == [0, 1000, 2000, 3000]
    assert np.unique(column([png(CLASSES * 50, 0)] * 4, spec)).tolist() == [0, 50, 100, 150]


@pytest.mark.parametrize(
    ("data", "problem"),
    [(encode(PHOTO), "is a colour image"), (deep_png(DEEP[..., :1]), 'Pass dtype="uint16"')],
    ids=["RGB", "deep"],
)
def test_an_image_without_indices_that_fit_is_refused(data, problem):
    with pytest.raises(hr.SchemaError, match=f"Record 1: feature 'x' .*{problem}"):
        column([MASKS["palette"], data], hr.Image(channels=1, palette="index"))


@pytest.mark.usefixtures("either_decoder")
@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP"])
def test_every_orientation_is_turned_as_pillow_turns_it(format):
    images = [encode(PHOTO, format, exif=exif(kind, order)) for kind in range(1, 9) for order in "<>"]
    upright = [np.asarray(PIL.ImageOps.exif_transpose(PIL.Image.open(io.BytesIO(each)))) for each in images]
    assert len({each.tobytes() for each in upright}) == 8
    for options in ({}, {"size": (9, 14), "fit": "none", "crop": "random"}, {"size": 11, "crop": "random_resized"}):
        expected = column(list(map(encode, upright)), hr.Image(**options))
        assert np.array_equal(column(images, hr.Image(exif=True, **options)), expected)
    assert (column(images, hr.Image(exif=False)) == reference(images[0])).all()


def test_a_deep_image_is_turned_by_a_chunk_after_its_pixels():
    data = deep_png(DEEP[..., :3], after=[b"eXIf" + exif(6)[6:]])
    assert np.array_equal(one(data, hr.Image(exif=True, dtype="uint16")), np.rot90(DEEP[..., :3], -1))


@pytest.mark.parametrize(("stored", "drafted"), [((320, 400), True), ((322, 403), False)])
def test_a_turned_image_is_drafted_only_if_that_moves_no_pixel(stored, drafted):
    data = jpeg(*stored, exif=exif(6))
    as_stored = one(data, hr.Image(20, fit="stretch", exif=False, draft=drafted))
    assert distance(one(data, hr.Image(20, fit="stretch", exif=True, draft=True)), np.rot90(as_stored, -1)) <= 1


@pytest.mark.parametrize("block", [exif(0), exif(9), exif(6)[:20], b"Exif\0\0II*\0\xff\xff\xff\xff", b"Exif\0\0"])
def test_damaged_exif_counts_as_upright(block):
    data = encode(PHOTO, "JPEG")
    damaged = data[:2] + struct.pack(">2H", 0xFFE1, len(block) + 2) + block + data[2:]
    assert np.array_equal(one(damaged, hr.Image(exif=True)), reference(data))


@pytest.mark.parametrize(
    ("image", "options", "told", "answers"),
    [
        (jpeg(8, 12, exif=exif(6)), {}, "EXIF orientation", [{"exif": True}, {"exif": False}]),
        (encode(PHOTO, "WEBP", exif=exif(2)), {}, "EXIF orientation", [{"exif": True}]),
        (MASKS["palette"], {"channels": 1}, "palette", [{"palette": "index"}, {"palette": "color"}, {"channels": 3}]),
        (deep_png(DEEP[:4, :4, :1]), {}, "16-bit", [{"dtype": "uint16"}, {"dtype": "float32"}]),
    ],
    ids=["turned JPEG", "mirrored WebP", "palette", "depth"],
)
def test_a_loss_is_told_once_until_an_option_settles_it(tmp_path, image, options, told, answers):
    spec = hr.Image(96, **options)
    for _ in range(2):  # each dataset tells its own
        (message,) = warnings_of(tmp_path, image, spec)
        assert message.startswith("Feature 'x' holds")
        assert told in message
    assert not any(warnings_of(tmp_path, image, hr.Image(4, **options | answer)) for answer in answers)


def lossless_jpeg(pixels, bits=8):
    """Pillow cannot write one. Each pixel is predicted from its left, or in the first column from above."""

    def segment(marker, body):
        return struct.pack(">BBH", 0xFF, marker, len(body) + 2) + body

    predicted = np.roll(pixels, 1, axis=1)
    predicted[1:, 0], predicted[0, 0] = pixels[:-1, 0], 1 << bits - 1
    codes = ""
    for difference in (pixels - predicted).ravel().tolist():
        size = abs(difference).bit_length()
        codes += f"{(size << size) + (difference if difference >= 0 else difference + (1 << size) - 1):0{4 + size}b}"
    codes += "1" * (-len(codes) % 8)
    scan = int(codes, 2).to_bytes(len(codes) // 8).replace(b"\xff", b"\xff\0")
    names = [b"R", b"G", b"B"][: pixels.shape[2]]
    frame = segment(0xC3, struct.pack(">BHHB", bits, *pixels.shape) + b"".join(name + b"\x11\0" for name in names))
    table = segment(0xC4, bytes([0, 0, 0, 0, 13, *[0] * 12, *range(13)]))  # four bits for each size
    start = segment(0xDA, bytes([len(names)]) + b"".join(name + b"\0" for name in names) + b"\1\0\0")
    return b"\xff\xd8" + frame + table + start + scan + b"\xff\xd9"


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize(
    "spec", [hr.Image(), hr.Image(16, fit="none"), hr.Image(4, draft=True), hr.Image(9, crop="random_resized")], ids=str
)
def test_a_lossless_jpeg_is_read_like_a_png(channels, spec):
    pixels = np.random.default_rng(0).integers(0, 256, (32, 48, channels))
    same = cv2.imencode(".png", pixels[..., ::-1].astype(np.uint8))[1].tobytes()
    other = jpeg(32, 48)
    assert np.array_equal(column([lossless_jpeg(pixels), other], spec), column([same, other], spec))


def test_a_lossless_jpeg_that_is_cut_short_is_broken():
    with pytest.raises(hr.CorruptDataError, match="is a broken JPEG"):
        one(lossless_jpeg(PHOTO.astype(int))[:-300], hr.Image(4))


def test_a_12_bit_jpeg_is_named_and_not_called_broken():
    with pytest.raises(hr.HeadraceError, match="is a 12-bit JPEG") as caught:
        one(lossless_jpeg(PHOTO[..., :1].astype(int) * 16, bits=12), hr.Image())
    assert not any(word in str(caught.value) for word in ("broken", "skip"))
