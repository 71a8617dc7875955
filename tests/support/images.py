"""Sample images, Pillow as a reference decoder, and records of video chunks."""

import io
import struct
import zlib

import numpy as np
import PIL.Image

from headrace._columns import Bytes
from headrace._features.base import Stored
from headrace._images.plans import make_plans
from headrace._order.keys import derive_each
from support.columns import column


def photo(height, width, seed=0, noise=12):
    """Waves, an edge and some grain, different in each channel."""
    rng = np.random.default_rng(seed)
    y, x = np.mgrid[:height, :width]
    waves = np.stack([np.sin(y / a + x / b + a) for a, b in rng.uniform(6, 30, (3, 2))], axis=2)
    edge = (x + y > (height + width) // 2)[..., None] * rng.uniform(-50, 50, 3)
    return (128 + 80 * waves + edge + rng.normal(0, noise, waves.shape)).clip(0, 255).astype(np.uint8)


def encode(pixels, format="PNG", mode=None, **options):
    image, file = PIL.Image.fromarray(pixels), io.BytesIO()
    (image.convert(mode) if mode else image).save(file, format, **options)
    return file.getvalue()


def png(pixels, color_type, bits=8, interlaced=False, before=(), after=()):
    """Of any kind, which Pillow cannot write. `before` and `after` the pixels come chunks, each a name and a body."""

    def packed(row):
        if bits >= 8:
            return row.astype(f">u{bits // 8}").tobytes()
        return np.packbits(np.unpackbits(row[:, None], axis=1)[:, -bits:]).tobytes()

    adam7 = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2), (1, 0, 2, 1)]
    passes = adam7 if interlaced else [(0, 0, 1, 1)]
    rows = b"".join(b"\0" + packed(row) for y, x, down, across in passes for row in pixels[y::down, x::across])
    header = struct.pack(">2I5B", pixels.shape[1], pixels.shape[0], bits, color_type, 0, 0, interlaced)
    chunks = [b"IHDR" + header, *before, b"IDAT" + zlib.compress(rows), *after, b"IEND"]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks
    )


def exif(orientation, order="<"):
    """A block with the image's width and then its orientation, in the byte order "<" or ">"."""
    entries = struct.pack(f"{order}HIH HHII HHIH2x I", 42, 8, 2, 0x100, 4, 1, 99, 0x112, 3, 1, orientation, 0)
    return b"Exif\0\0" + {"<": b"II", ">": b"MM"}[order] + entries


def jpeg(height, width, seed=0, **options):
    return encode(photo(height, width, seed), "JPEG", **{"quality": 90} | options)


def flat(height, width, color):
    return encode(np.full((height, width, 3), color, np.uint8))


def reference(data):
    return np.asarray(PIL.Image.open(io.BytesIO(data)).convert("RGB"))


def one(data, spec):
    return column([data], spec)[0]


def distance(first, second):
    assert first.shape == second.shape
    return np.abs(first.astype(np.float64) - second.astype(np.float64)).max()


def plans_for(spec, sizes):
    return make_plans(spec, np.array(sizes), lambda: derive_each(7, np.arange(len(sizes))))


def with_plans(images, spec):
    """Each image's pixels, with the random choices that made them."""
    count = len(images)
    stored = Stored(Bytes.from_list(images), np.arange(count + 1), np.ones(count, bool))
    pixels = spec._build("x", [stored], lambda: derive_each(7, np.arange(count)))["x"]
    return zip(pixels, plans_for(spec, [reference(image).shape[:2] for image in images]), strict=True)


def clip(frames, ends=None, first=0):
    """A record of chunks numbered from `first`, whose other features all follow from that number."""
    record = {}
    for index, frame in enumerate(frames):
        number = first + index
        chunk = {
            "image/encoded": frame,
            "youtube_id": b"video%d" % number,
            "tokenized_cleaned_asr": [1000 + number] * (number % 5),
            "tokenized_raw_asr": [5000 + number] * 40,
            "is_eoc": ends[index] if ends else 0,
            "chunk_num": number,
            "mean_time": number / 2,
        }
        record |= {f"c{index:02d}/{name}": value for name, value in chunk.items()}
    return record
