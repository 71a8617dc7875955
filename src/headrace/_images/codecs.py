"""Reaches the decoders: the libraries that Pillow ships are called natively, and Pillow itself is the fallback."""

import contextlib
import ctypes
import importlib
import io
import warnings
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from headrace._extras import require
from headrace._native import images as kernels
from headrace._native.images import ImageFormat
from headrace._types import Array

LABELS = {ImageFormat.PNG: "PNG", ImageFormat.JPEG: "JPEG", ImageFormat.LOSSLESS_JPEG: "JPEG"}
LABELS |= {ImageFormat.WEBP: "WebP", ImageFormat.ANIMATED_WEBP: "WebP"}

# The kernel's ImageHeader.
HEADER = np.dtype([(name, np.int64) for name in ("format", "height", "width", "bits", "colors", "orientation")])


# The extension module of Pillow that is linked to each format's library. It needs libpng only for fonts. Pillow
# itself decodes the other formats: libjpeg-turbo cannot crop or scale a lossless JPEG.
_LINKED_BY = {ImageFormat.JPEG: "PIL._imaging", ImageFormat.PNG: "PIL._imagingft", ImageFormat.WEBP: "PIL._webp"}

# Our Huffman decoder takes a place inside libjpeg-turbo that it does not document. In a version that has moved that
# place, even trying would overwrite memory. So add a version only once tests/images passes with it.
_TESTED_TURBOS = ("3.2.0",)

_REINSTALL = "Pillow's own wheels do expose it: pip install --force-reinstall --only-binary=:all: pillow"


class Undecodable(Exception):
    pass


def pillow(module: str = "Image") -> Any:
    return require(f"PIL.{module}", extra="images", purpose="Decoding images")


@cache
def native_codec(format: ImageFormat) -> kernels.Codec | None:
    """None if this build of Pillow does not expose a library that fits."""
    pillow()
    codec = None
    with contextlib.suppress(ImportError, KeyError, OSError, AttributeError):
        codec = codec_in(importlib.import_module(_LINKED_BY[format]).__file__, format)
    if format == ImageFormat.JPEG and codec is None:
        warnings.warn(
            "This build of Pillow does not expose libjpeg-turbo, so JPEG images are decoded whole, which is several "
            f"times slower. {_REINSTALL}",
            stacklevel=1,
        )
    elif codec is not None and format == ImageFormat.JPEG and _bundled_turbo() in _TESTED_TURBOS:
        codec.adopt_own_huffman(sample_jpeg())
    return codec


def codec_in(path: str | None, format: ImageFormat) -> kernels.Codec | None:
    # A handle finds symbols in its module and what that is linked to, never in another package's copy.
    return kernels.load_codec(format, partial(_address_in, ctypes.CDLL(path)))


def _bundled_turbo() -> str | None:
    """The version in Pillow's wheel. Pillow reports what it was compiled with, which a system's library may not be."""
    package = Path(pillow().__file__).parent
    bundled = any(any(folder.glob("libjpeg*")) for folder in (package.with_name("pillow.libs"), package / ".dylibs"))
    return pillow("features").version_feature("libjpeg_turbo") if bundled else None


def sample_jpeg() -> bytes:
    """Busy enough to have every coefficient."""
    pixels, file = (np.arange(24 * 40 * 3) ** 2 % 251).astype(np.uint8).reshape(24, 40, 3), io.BytesIO()
    pillow().fromarray(pixels).save(file, "JPEG", quality=95)
    return file.getvalue()


def _address_in(library: ctypes.CDLL, name: str) -> int:
    return ctypes.cast(getattr(library, name, 0), ctypes.c_void_p).value or 0


def decode_with_pillow(data: Array, header: Any, *, deep: bool, indices: bool) -> Array:
    """The whole image with three channels, as a kernel's codec would give it: uint16 if `deep`, and else uint8.

    Its size has passed our own limit, so Pillow's is avoided where it can be.
    """
    name = LABELS[header["format"]].replace("JPEG", "Jpeg").replace("PNG", "Png")
    reader = getattr(pillow(f"{name}ImagePlugin"), f"{name}ImageFile")
    try:
        with reader(io.BytesIO(data.tobytes())) as image:
            if image.size != (header["width"], header["height"]):
                raise Undecodable("its headers disagree about its size")
            if image.mode.startswith("I"):  # 16-bit grey, which Pillow's conversion would clip
                values = np.asarray(image)
                return np.dstack([values.astype(np.uint16) if deep else (values >> 8).astype(np.uint8)] * 3)
            if indices and image.mode == "P":
                return np.dstack([np.asarray(image)] * 3)
            image.load()
            image.info.pop("transparency", None)
            pixels: Array = np.asarray(image.convert("RGB"))
    except (OSError, SyntaxError, ValueError, EOFError, pillow().DecompressionBombError) as error:
        raise Undecodable(str(error)) from None
    if deep:
        warnings.warn(
            "This build of Pillow does not expose libpng, so a 16-bit PNG with several channels keeps only its upper 8 "
            f"bits. {_REINSTALL}",
            stacklevel=1,
        )
        return pixels * np.uint16(257)
    # Pillow stretches grey values of fewer than 8 bits.
    return pixels // np.uint8(255 // (2 ** header["bits"] - 1)) if indices and header["bits"] < 8 else pixels
