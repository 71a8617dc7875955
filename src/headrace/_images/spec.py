"""`hr.Image`."""

import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from headrace._columns import Ragged, empty_array, offsets_of
from headrace._errors import SchemaError
from headrace._features.base import BadRows, DrawKeys, Request, Stored, rows_holding
from headrace._features.dtypes import numpy_dtype
from headrace._features.survey import Survey
from headrace._images.encoded import IMAGE_PIXELS, BadImages, Encoded
from headrace._images.geometry import matrices, upright_sizes
from headrace._images.losses import losses
from headrace._images.options import ImageOptions
from headrace._images.plans import make_plans
from headrace._order.keys import derive_each
from headrace._types import Array, Column, Columns, Ints, Keys

_TYPICAL_SIZE = (256, 256)


@dataclass(frozen=True, repr=False)
class Image(ImageOptions):
    """A JPEG, PNG or WebP image in a bytes feature, as pixels `[B, H, W, C]`.

    Each image is resized, cropped, flipped, changed in colour, normalised and padded, in that order. Its random
    draws depend only on the seed, the epoch and the record.

    Args:
        size: One number or (H, W). None keeps the stored sizes, and pads to the largest of each batch.
        fit: Resize to "cover" the size or so that it can "contain" the image, "stretch" to it, or "none".
        scale: A factor on the size that is fitted, or a (lowest, highest) to draw from. With fit="none", on the image.
        min_side: Enlarge further until the shorter side is this long.
        crop: Cut what exceeds the size at the "center" or at "random". "random_resized" stretches a random box.
        area, ratio: That box's share of the image, and its width over its height, each as (lowest, highest).
        method: "bilinear", "nearest", "bicubic" or "area", or a list to draw from.
        antialias: Widen the filter when shrinking, as Pillow does. On unless corners are aligned.
        align_corners: Sample as TensorFlow 1 does with that option.
        flip: The chance of mirroring left and right. True is 0.5.
        color: "brightness" or "contrast", or a list to draw one from.
        color_prob, color_range: The chance of that change, and the range of its factor, drawn for each channel.
        dtype: "uint8", "uint16" (up to 65535), or "float32" or "bfloat16" (up to 1). Only "uint8" cuts 16-bit PNG.
        mean, std: Floats become (value - mean) / std. One number, or one for each channel.
        pad: The value to the right of and below an image that is smaller than the size.
        channels: 3 for RGB or 1 for grey, whatever is stored.
        channels_first: Give `[B, C, H, W]`.
        fast_dct: Decode JPEG as TensorFlow does, which is faster and a few levels less accurate than as Pillow does.
        draft: Let the JPEG decoder do part of any shrinking by 3 or more, which is faster and about a level off.
        count: For a list of images: its length N, which gives `[B, N, H, W, C]`, or "any", which gives a `Ragged`.
        valid_size: Names an extra int32 column with each image's height and width before padding.
        key: The stored name, if it differs.
        keys: N stored names, with one image each, which give `[B, N, H, W, C]`.
        exif: Whether to turn images upright by their EXIF orientation. None does not, and warns of one that needs it.
        palette: "index" gives the numbers that a palette or grey image stores, as a mask needs, and "color" what they
            look like. None is "color", and warns of a palette that is read with one channel.
        draws: A number or a name. Specs with the same one make the same random draws for a record, which keeps a mask
            on its image. Specs with different ones draw independently.
        same_draws: Give all images of a record's list the same draws, as the frames of a clip need.
        geometry: Names an extra float32 column of 3 x 3 matrices. Each takes a point (x, y, 1) of the stored image to
            its place in the output. Points count in pixels from the top left corner.
    """

    def _resolve(self, name: str, survey: Callable[[], Survey]) -> "Image":
        return replace(self)  # so that each dataset gives its own warnings

    @cached_property
    def _warned(self) -> dict[str, object]:
        return {}

    @cached_property
    def _for_lists(self) -> "Image":
        return replace(self, count="any")

    def _shares_draws(self) -> bool:
        return self.same_draws

    def _requests(self, name: str) -> list[Request]:
        return [Request(key, "bytes") for key in self.keys or [name if self.key is None else self.key]]

    def _names(self, name: str) -> list[str]:
        return [each for each in (name, self.valid_size, self.geometry) if each is not None]

    @property
    def _listed(self) -> bool:
        return self.count is not None or self.keys is not None

    @property
    def _per_row(self) -> int | None:
        """The number of images in each entry, if it is a list of fixed length."""
        return len(self.keys) if self.keys else None if self.count == "any" else self.count

    def _build(self, name: str, stored: Sequence[Stored], draw_keys: DrawKeys) -> Columns:
        requests = self._requests(name)
        self._check_counts(requests, stored)
        offsets = stored[0].offsets * len(stored)
        keys = partial(self._image_keys, draw_keys, offsets) if self._listed else draw_keys
        try:
            columns = self._decode(name, Encoded([each.values for each in stored]), keys)
        except BadImages as bad:
            rows = rows_holding(bad.indices, offsets)
            index = int(bad.indices[0] - offsets[rows[0]])
            problem = bad.problem if self.count is None else f"(image {index}) {bad.problem}"
            raise BadRows(rows, requests[index % len(requests)].key, problem, corrupt=bad.corrupt) from None
        return {each: self._group(column, offsets) for each, column in columns.items()} if self._listed else columns

    def _image_keys(self, draw_keys: DrawKeys, offsets: Ints) -> Keys:
        rows = np.arange(len(offsets) - 1).repeat(np.diff(offsets))
        keys = draw_keys()[rows]
        return keys if self.same_draws else derive_each(0, keys.view(np.int64), np.arange(len(rows)) - offsets[rows])

    def _check_counts(self, requests: list[Request], stored: Sequence[Stored]) -> None:
        if self.count == "any":
            return
        expected = self.count or 1
        counts = np.diff(np.array([each.offsets for each in stored]).T, axis=0)
        rows, parts = np.nonzero(counts != expected)
        if not len(rows):
            return
        advice = "" if len(stored) > 1 else ' If their number varies, use hr.Image(..., count="any").'
        images = "1 image" if expected == 1 else f"{expected} images"
        found = f"holds {counts[rows[0], parts[0]]}" if stored[parts[0]].present[rows[0]] else "is missing"
        raise BadRows(np.unique(rows), requests[parts[0]].key, f"should hold {images} but {found}.{advice}")

    def _decode(self, name: str, encoded: Encoded, draw_keys: DrawKeys) -> Columns:
        """Without a size, the pixels stay ragged until `_finisher` sees the whole batch."""
        stored, dtype = encoded.sizes(), numpy_dtype(self.dtype)
        if self.palette == "index":
            encoded.check_indices(self.dtype)
        self._warn_once(name, encoded.headers)
        orientations = encoded.headers["orientation"] if self.exif else np.ones(len(stored), np.int64)
        sizes = upright_sizes(stored, orientations)
        plans = make_plans(self, sizes, draw_keys)
        pixels: Column
        if self.size is None:
            heights, widths = sizes.T
            values = empty_array((int(heights @ widths), self.channels), dtype)
            encoded.paint(plans, self, values)
            pixels = Ragged(Ragged(values, offsets_of(widths.repeat(heights))), offsets_of(heights))
        else:
            shape = (self.channels, *self.size) if self.channels_first else (*self.size, self.channels)
            pixels = empty_array((len(sizes), *shape), dtype)
            encoded.paint(plans, self, pixels)
        columns = {name: pixels}
        if self.valid_size is not None:
            columns[self.valid_size] = plans["axes"]["kept"].astype(np.int32)
        if self.geometry is not None:
            columns[self.geometry] = matrices(plans, sizes, orientations, align_corners=self.align_corners)
        return columns

    def _warn_once(self, name: str, headers: Array) -> None:
        for loss in losses(self, headers):
            message, mine = f"Feature {name!r} holds {loss}", object()
            if self._warned.setdefault(message, mine) is mine:  # of several threads, only one gets its own back
                warnings.warn(message, stacklevel=1)

    def _group(self, images: Column, offsets: Ints) -> Column:
        if self._per_row is None or isinstance(images, Ragged):
            return Ragged(images, offsets.copy())
        return images.reshape(len(offsets) - 1, self._per_row, *images.shape[1:])

    def _finisher(self, name: str) -> Callable[[Columns], Columns] | None:
        return partial(self._pad_to_largest, name) if self.size is None else None

    def _pad_to_largest(self, name: str, columns: Columns) -> Columns:
        column = columns[name]
        images = column.values if self._listed else column
        rows, flat = images.values, images.values.values
        height, width = int(images.lengths.max(initial=0)), int(rows.lengths.max(initial=0))
        if height * width > IMAGE_PIXELS.value:
            raise SchemaError(
                f"Padding the images of {name!r} to the tallest and the widest of their batch would make each "
                f"{height:,} by {width:,} pixels. Give hr.Image a size. {IMAGE_PIXELS.advice}",
                feature=name,
            )
        shape = (len(images), height, width, self.channels)
        pixels = flat.reshape(shape) if flat.size == math.prod(shape) else images.to_padded(pad=self.pad)
        if self.channels_first:
            planes, pixels = pixels.transpose(0, 3, 1, 2), empty_array((shape[0], shape[3], height, width), flat.dtype)
            pixels[...] = planes
        return {name: self._group(pixels, column.offsets) if self._listed else pixels}

    def _extra_bytes(self) -> int:
        values: int = math.prod(self.size or _TYPICAL_SIZE) * self.channels * (self._per_row or 1)
        return values * numpy_dtype(self.dtype).itemsize
