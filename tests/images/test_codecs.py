"""How the libraries are reached, and our Huffman decoder against libjpeg-turbo's own."""

import hashlib
import random
import sys
import warnings

import cv2
import numpy as np
import PIL._imaging
import pytest
from support.columns import column
from support.images import distance, encode, jpeg, one, photo, reference
from support.scripts import ROOT, evaluate

import headrace as hr
from headrace._images import codecs
from headrace._native.images import ImageFormat


def library_codec():
    return codecs.codec_in(PIL._imaging.__file__, ImageFormat.JPEG)


def random_jpeg(rng):
    """Of any sampling and quality, with standard or fitted tables, and with or without restarts."""
    pixels = photo(rng.randint(1, 90), rng.randint(1, 150), rng.randrange(1000), noise=rng.choice([0, 5, 40, 400]))
    options = {
        cv2.IMWRITE_JPEG_QUALITY: rng.choice([5, 50, 80, 95, 100]),
        cv2.IMWRITE_JPEG_OPTIMIZE: rng.randrange(2),
        cv2.IMWRITE_JPEG_RST_INTERVAL: rng.choice([0, 0, 1, 7]),
        cv2.IMWRITE_JPEG_SAMPLING_FACTOR: rng.choice([0x411111, 0x221111, 0x211111, 0x121111, 0x111111]),
    }
    flags = [each for pair in options.items() for each in pair]
    return cv2.imencode(".jpg", pixels[..., : rng.choice([1, 3, 3, 3])], flags)[1].tobytes()


def test_pillows_wheel_exposes_all_three_libraries():
    assert all(codecs.native_codec(format) for format in (ImageFormat.JPEG, ImageFormat.PNG, ImageFormat.WEBP))


def test_the_installed_libjpeg_turbo_is_a_tested_one_and_adopts_our_huffman_decoder():
    assert codecs._bundled_turbo() in codecs._TESTED_TURBOS
    assert codecs.native_codec(ImageFormat.JPEG).has_own_huffman


def test_our_huffman_decoder_takes_every_baseline_image_and_gives_the_same_pixels():
    rng = random.Random(0)
    for data in [codecs.sample_jpeg(), jpeg(30, 40, mode="CMYK"), *(random_jpeg(rng) for _ in range(300))]:
        assert library_codec().adopt_own_huffman(data)
    assert not library_codec().adopt_own_huffman(jpeg(30, 40, progressive=True))


def test_a_crop_decoded_alone_equals_that_part_of_the_whole():
    rng = random.Random(1)
    images = [random_jpeg(rng) for _ in range(150)] + [jpeg(70, 90, seed, progressive=True) for seed in range(10)]
    lossless = [encode(reference(each), compress_level=0) for each in images]
    for size in (1, (9, 30), 40):
        spec = hr.Image(size, fit="none", crop="random")
        assert (column(images, spec) == column(lossless, spec)).all()


def outcomes(images, spec):
    found = []
    for image in images:
        try:
            found.append(one(image, spec).tobytes())
        except hr.CorruptDataError as error:
            found.append(str(error))
    return found


@pytest.mark.parametrize("spec", [hr.Image(24, fit="stretch"), hr.Image(6, crop="random_resized", draft=True)])
def test_damaged_images_fare_exactly_as_with_the_librarys_huffman_decoder(monkeypatch, spec):
    rng, images = random.Random(2), []
    for _ in range(100):
        sound = random_jpeg(rng)
        for _ in range(4):
            at = rng.randrange(rng.choice([sound.index(b"\xff\xc4"), sound.index(b"\xff\xda")]), len(sound) - 2)
            damage = rng.choice([b"", b"\xff", b"\xff\xd3", b"\xff\0" * 3, rng.randbytes(1), rng.randbytes(1)])
            images.append(sound[:at] + damage + sound[at + rng.randrange(2) :])
    ours, plain = outcomes(images, spec), library_codec()
    monkeypatch.setattr(codecs, "native_codec", lambda format: plain)
    assert ours == outcomes(images, spec)
    assert 60 < sum(isinstance(each, str) for each in ours) < 340


@pytest.mark.usefixtures("fresh_codecs")
@pytest.mark.parametrize("fault", ["module is missing", "module is built in", "other library", "one symbol is missing"])
def test_without_libjpeg_turbo_pillow_decodes_and_a_warning_comes_once(monkeypatch, fault):
    modules = {"module is missing": "PIL._absent", "module is built in": "sys", "other library": "PIL._imagingmath"}
    if fault in modules:
        monkeypatch.setitem(codecs._LINKED_BY, ImageFormat.JPEG, modules[fault])
    else:  # as in the Independent JPEG Group's library
        find = codecs._address_in
        monkeypatch.setattr(codecs, "_address_in", lambda library, name: 0 if "crop" in name else find(library, name))
    data = jpeg(40, 50)
    with warnings.catch_warnings(record=True, action="always") as caught:
        assert all((one(data, hr.Image()) == reference(data)).all() for _ in range(2))
    assert ["does not expose libjpeg-turbo" in str(each.message) for each in caught] == [True]


@pytest.mark.usefixtures("fresh_codecs")
@pytest.mark.parametrize("version", ["2.1.5", "3.2.1", "3.2.0.1", "4.0.0", None])
def test_an_untested_libjpeg_turbo_keeps_its_own_huffman_decoder(monkeypatch, version):
    monkeypatch.setattr("PIL.features.version_feature", lambda name: version)
    monkeypatch.setattr(codecs, "sample_jpeg", pytest.fail)
    data = jpeg(40, 50)
    assert (one(data, hr.Image()) == reference(data)).all()
    assert not codecs.native_codec(ImageFormat.JPEG).has_own_huffman


@pytest.mark.usefixtures("fresh_codecs")
def test_a_pillow_that_uses_the_systems_library_is_not_trusted_about_its_version(monkeypatch, tmp_path):
    monkeypatch.setattr("PIL.Image.__file__", str(tmp_path / "PIL" / "Image.py"))
    assert not codecs.native_codec(ImageFormat.JPEG).has_own_huffman


def test_the_fallback_gives_the_same_augmented_pixels(request):
    images = [jpeg(60, 80, seed) for seed in range(12)]
    spec = hr.Image(32, crop="random_resized", flip=True, color="contrast", dtype="float32")
    native = column(images, spec)
    request.getfixturevalue("pillow_only")
    assert distance(native, column(images, spec)) == 0


@pytest.mark.usefixtures("fresh_codecs")
def test_without_pillow_the_error_names_the_extra(monkeypatch):
    data = jpeg(8, 8)
    for name in [name for name in sys.modules if name.partition(".")[0] == "PIL"]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setattr(sys, "path", [])
    with pytest.raises(ImportError, match="needs the extra 'images'"):
        one(data, hr.Image(4))


def digest_of_all_kernels():
    rng, digest = random.Random(3), hashlib.sha256()
    images = [random_jpeg(rng) for _ in range(24)]
    for dtype in ("uint8", "float32", "bfloat16", "uint16"):
        for sampling in ({}, {"antialias": False}, {"align_corners": True, "channels_first": True}):
            methods, colors = ["bilinear", "nearest", "bicubic", "area"], ["brightness", "contrast"]
            spec = hr.Image((21, 37), crop="random_resized", method=methods, color=colors, dtype=dtype, **sampling)
            digest.update(column(images, spec).view(np.uint8))
    return digest.hexdigest()


def test_portable_kernels_give_the_same_bits():
    code = """
        sys.path.append(sys.argv[1])
        from images.test_codecs import digest_of_all_kernels
        print(json.dumps(digest_of_all_kernels()))
    """
    assert evaluate(code, ROOT / "tests", env={"HEADRACE_PORTABLE": "1"}) == digest_of_all_kernels()
