import cv2
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.columns import column, decode
from support.images import distance, encode, flat, jpeg, one, photo, png, reference
from support.wire import sequence_example, write_records

import headrace as hr
from headrace._images import codecs

PHOTO = photo(45, 70)
RGBA = np.dstack([PHOTO, PHOTO[..., 0]])
KINDS = {
    "JPEG 4:2:0": encode(PHOTO, "JPEG"),
    "JPEG 4:2:2": encode(PHOTO, "JPEG", subsampling=1),
    "JPEG 4:4:4": encode(PHOTO, "JPEG", subsampling=0),
    "JPEG stored as RGB": encode(PHOTO, "JPEG", keep_rgb=True),
    "grey JPEG": encode(PHOTO, "JPEG", "L"),
    "CMYK JPEG": encode(PHOTO, "JPEG", "CMYK"),
    "progressive JPEG": encode(PHOTO, "JPEG", progressive=True),
    "JPEG with a thumbnail": encode(PHOTO, "JPEG", comment=jpeg(8, 8)),
    "JPEG with bytes after its end": encode(PHOTO, "JPEG") + b"more",
    "PNG": encode(PHOTO),
    "grey PNG": encode(PHOTO, mode="L"),
    "one-bit PNG": encode(PHOTO, mode="1"),
    "palette PNG": encode(PHOTO, mode="P"),
    "PNG with alpha": encode(RGBA),
    "interlaced PNG": png(PHOTO, 2, interlaced=True),
    "WebP": encode(PHOTO, "WEBP"),
    "lossless WebP": encode(PHOTO, "WEBP", lossless=True),
    "WebP with alpha": encode(RGBA, "WEBP"),
    "animated WebP": encode(PHOTO, "WEBP", save_all=True, append_images=[codecs.pillow().new("RGB", (70, 45))]),
}


@pytest.mark.usefixtures("either_decoder")
def test_one_batch_of_every_kind_equals_pillows_pixels():
    for (kind, data), pixels in zip(KINDS.items(), column(list(KINDS.values()), hr.Image()), strict=True):
        assert distance(pixels, reference(data)) <= ("CMYK" in kind), kind


@pytest.mark.usefixtures("either_decoder")
@pytest.mark.filterwarnings("ignore:.*16-bit grey")
@pytest.mark.parametrize("channels", [1, 3])
def test_as_uint8_sixteen_bits_keep_their_upper_eight(channels):
    deep = PHOTO[..., :channels].astype(np.uint16) * 256 + 77
    assert (one(cv2.imencode(".png", deep[..., ::-1])[1].tobytes(), hr.Image()) == PHOTO[..., :channels]).all()


def test_one_channel_is_pillows_grey():
    assert distance(one(KINDS["PNG"], hr.Image(channels=1)), reference(KINDS["grey PNG"])[..., :1]) <= 1
    assert distance(one(KINDS["grey JPEG"], hr.Image(channels=1)), reference(KINDS["grey JPEG"])[..., :1]) == 0


@pytest.mark.parametrize("size", [4, None])
def test_clips_of_1_7_and_24_frames_as_lists_and_as_steps(size):
    shades = [list(range(start, start + count)) for start, count in [(0, 1), (10, 7), (50, 0), (100, 24)]]
    clips = [[flat(4, 4, shade) for shade in each] for each in shades]
    listed = column(clips, hr.Image(size, count="any"))
    records = [sequence_example({}, {"x": each}) for each in clips]
    stepped = decode(records, {"x": hr.Steps(hr.Image(size, valid_size="valid"))})
    for frames in (listed, stepped["x"]):
        assert frames.lengths.tolist() == [1, 7, 0, 24]
        assert frames.values.shape == (32, 4, 4, 3)
        assert [frames[row][:, 3, 3, 2].tolist() for row in range(4)] == shades
    assert stepped["valid"].tolist() == [[[4, 4]] * len(each) for each in shades]


def test_a_fixed_count_and_several_keys_add_an_axis():
    records = [{"a": flat(4, 4, n), "b": flat(4, 4, n + 1), "ab": [flat(4, 4, n), flat(4, 4, n + 1)]} for n in (0, 9)]
    batch = decode(records, {"keys": hr.Image(4, keys=["a", "b"]), "count": hr.Image(4, count=2, key="ab")})
    for name in ("keys", "count"):
        assert batch[name].shape == (2, 2, 4, 4, 3)
        assert batch[name][:, :, 0, 0, 0].tolist() == [[0, 1], [9, 10]]


@pytest.mark.parametrize("channels_first", [False, True])
def test_without_a_size_each_batch_is_padded_to_its_largest(tmp_path, channels_first):
    sizes = [(3, 9), (5, 2), (4, 4), (1, 1)]
    path = write_records(tmp_path / "a", [{"x": flat(*size, 200)} for size in sizes])
    spec = hr.Image(pad=7, valid_size="valid", channels_first=channels_first)
    first, second = hr.Loader(hr.dataset(path, {"x": spec}), 2)
    images = [np.moveaxis(batch["x"], 1, 3) if channels_first else batch["x"] for batch in (first, second)]
    assert [each.shape for each in images] == [(2, 5, 9, 3), (2, 4, 4, 3)]
    assert first["valid"].tolist() == [[3, 9], [5, 2]]
    assert (images[0][0, :3] == 200).all()
    assert (images[0][0, 3:] == 7).all()
    assert (images[0][1, :, 2:] == 7).all()


def test_parquet_binary_lists_and_structs(tmp_path):
    images = [jpeg(20, 30, seed) for seed in range(5)]
    table = {
        "plain": images,
        "large": pa.array(images, pa.large_binary()),
        "list": [images[:count] for count in range(5)],
        "image": [{"bytes": each, "path": "a.jpg"} for each in images],  # as Hugging Face stores them
    }
    pq.write_table(pa.table(table), tmp_path / "a.parquet", row_group_size=2)
    features = {"plain": hr.Image(), "large": hr.Image(), "list": hr.Image(count="any")}
    (batch,) = hr.Loader(hr.dataset(tmp_path, features | {"nested": hr.Image(key="image.bytes")}), 5)
    expected = np.stack([reference(each) for each in images])
    for name in ("plain", "large", "nested"):
        assert (batch[name] == expected).all()
    assert batch["list"].lengths.tolist() == [0, 1, 2, 3, 4]
    assert (batch["list"][4] == expected[:4]).all()


@pytest.mark.parametrize("format", ["tfrecord", "parquet", "block"])
def test_each_format_decodes_draws_and_skips(tmp_path, format):
    good = jpeg(20, 30)
    hr.write(tmp_path / "a", {"x": hr.Bytes.from_list([good] * 20 + [good[:700]])}, format=format)
    features = {"x": hr.Image(flip=True)}
    with pytest.raises(hr.CorruptDataError, match="'x' is a broken JPEG"):
        list(hr.Loader(hr.dataset(tmp_path / "a", features), 21))
    with pytest.warns(UserWarning, match="broken JPEG"):
        (batch,) = hr.Loader(hr.dataset(tmp_path / "a", features, on_corrupt="skip"), 21)
    kept, flipped = ((batch["x"] == reference(good)[:, ::step]).all(axis=(1, 2, 3)).sum() for step in (1, -1))
    assert kept + flipped == 20
    assert min(kept, flipped) > 2


@pytest.mark.parametrize(
    ("path", "name", "count"),
    [
        ("tensorflow_tfx/cifar10_test.tfrecord", "image", 128),
        ("openvinotoolkit_datumaro/train.tfrecord", "image/encoded", 1),
        *(("octo-models_octo/*/*/*-train.*", f"steps/observation/image_{view}", 250) for view in range(4)),
    ],
)
def test_the_corpus(corpus, path, name, count):
    features = {"pixels": hr.Image(count="any", key=name), name: hr.VarLen("bytes")}
    (batch,) = hr.Loader(hr.dataset(f"{corpus}/tfrecord/{path}", features), 128)
    assert len(batch["pixels"].values) == count
    assert (batch["pixels"].values == [reference(each) for each in batch[name].values.tolist()]).all()
