"""The contact sheet of `headrace head --images`."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from headrace._cli.options import call_with
from headrace._columns import Bytes
from headrace._dataset import Dataset
from headrace._errors import SchemaError, UsageError
from headrace._features.base import BadRows, Stored
from headrace._images.codecs import pillow
from headrace._images.encoded import Encoded
from headrace._images.spec import Image
from headrace._native.images import ImageFormat
from headrace._order.keys import derive_each
from headrace._types import Array

_THUMBNAIL = 224
_MOST_IMAGES = 256
_SHEET_WIDTH, _NARROWEST_CELL, _GAP, _CAPTION_HEIGHT = 1600, 128, 8, 28
_PAPER, _INK, _BROKEN = (40, 40, 40), (230, 230, 230), (110, 20, 20)


def write_sheet(data: Dataset, path: str, records: int, view: str | None = None) -> int:
    """Draws the images of the first records, whichever features hold them, and returns how many it drew.

    `view` holds arguments of `hr.Image`, as in "size=224, crop=random_resized". Without it each image is shown whole.
    """
    spec = _viewing_spec(view)
    if pillow().registered_extensions().get(path[path.rfind(".") :].lower()) not in ("PNG", "JPEG", "WEBP"):
        raise UsageError(f"The sheet's name must end in .png, .jpg or .webp, not {path!r}.")
    found = list(islice(_images_in(data, records), _MOST_IMAGES))
    if not found:
        raise SchemaError(f"No feature of the first {records} records holds a JPEG, PNG or WebP image.")
    cells = [_cell(spec, index, *each) for index, each in enumerate(found)]
    _arrange(cells, spec.size[::-1]).save(path)
    return len(cells)


def _viewing_spec(view: str | None) -> Image:
    if not view:
        return Image(_THUMBNAIL, fit="contain", pad=_PAPER[0])
    try:
        spec: Image = call_with(lambda size=_THUMBNAIL, **arguments: Image(size, **arguments), view)
    except UsageError:
        raise
    except (SyntaxError, ValueError, TypeError, AttributeError) as error:
        example = "size=224, crop=random_resized, flip=True"
        raise UsageError(f"The view must be arguments of hr.Image, as in {example!r}, not {view!r}: {error}") from None
    # A screen shows the pixels as they are before they are normalised.
    shown: dict[str, Any] = dict.fromkeys(["mean", "std", "count", "keys", "valid_size"])
    pad = spec.pad if spec.dtype == "uint8" else 0
    return replace(spec, size=spec.size or _THUMBNAIL, dtype="uint8", pad=pad, channels_first=False, **shown)


def _images_in(data: Dataset, records: int) -> Iterator[tuple[int, str, bytes]]:
    for number, row in enumerate(islice(data.rows(), records)):
        for name in sorted(row):
            for label, value in _strings_in(name, row[name]):
                if Encoded([Bytes.from_list([value])]).formats[0] != ImageFormat.UNKNOWN:
                    yield number, label, value


def _strings_in(label: str, value: Any) -> Iterator[tuple[str, bytes]]:
    if isinstance(value, bytes):
        yield label, value
    elif isinstance(value, dict):
        for key, each in value.items():
            yield from _strings_in(f"{label}.{key}", each)
    elif isinstance(value, list):
        for index, each in enumerate(value):
            yield from _strings_in(f"{label}[{index}]" if len(value) > 1 else label, each)


def _cell(spec: Image, index: int, record: int, label: str, image: bytes) -> tuple[Array | None, list[str]]:
    """The pixels, or None for a broken image, and the lines of the caption."""
    strings = Bytes.from_list([image])
    stored = Stored(strings, np.arange(2), np.ones(1, bool))
    try:
        pixels = spec._build(label, [stored], lambda: derive_each(0, np.array([index])))[label][0]
    except BadRows:
        return None, [label, f"record {record}: unreadable"]
    height, width = Encoded([strings]).sizes()[0]
    return np.broadcast_to(pixels, (*spec.size, 3)), [label, f"record {record}, {width} x {height}"]


def _arrange(cells: list[tuple[Array | None, list[str]]], size: tuple[int, int]) -> Any:
    zoom = max(_NARROWEST_CELL // max(size), 1)  # whole pixels, so that small images stay as they are
    width, height = size[0] * zoom, size[1] * zoom
    across, down = max(width, _NARROWEST_CELL) + _GAP, height + _CAPTION_HEIGHT + _GAP
    columns = min(max(_SHEET_WIDTH // across, 1), len(cells))
    sheet = pillow().new("RGB", (columns * across + _GAP, math.ceil(len(cells) / columns) * down + _GAP), _PAPER)
    pen = pillow("ImageDraw").Draw(sheet)
    for index, (pixels, lines) in enumerate(cells):
        left, top = _GAP + index % columns * across, _GAP + index // columns * down
        picture = _BROKEN if pixels is None else pillow().fromarray(pixels.repeat(zoom, axis=0).repeat(zoom, axis=1))
        sheet.paste(picture, (left, top, left + width, top + height))
        caption = "\n".join(_shortened(pen, ascii(line)[1:-1], across - _GAP) for line in lines)
        pen.multiline_text((left, top + height + 2), caption, fill=_INK, spacing=2)
    return sheet


def _shortened(pen: Any, line: str, room: int) -> str:
    """Keeps the end, where names differ most."""
    endings = (line if cut == 0 else f"...{line[cut:]}" for cut in range(len(line)))
    return next((ending for ending in endings if pen.textlength(ending) <= room), "")
