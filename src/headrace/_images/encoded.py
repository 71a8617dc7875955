"""Encoded images, measured and then painted into a batch by the kernels."""

from collections.abc import Sequence

import numpy as np

from headrace._columns import Bytes
from headrace._images import codecs
from headrace._images.codecs import HEADER, LABELS
from headrace._images.options import ImageOptions
from headrace._limits import Limit
from headrace._native import images as kernels
from headrace._native.images import Colors, ImageFormat, PixelType, Sampling
from headrace._types import Array, Ints

IMAGE_PIXELS = Limit("HEADRACE_MAX_IMAGE_PIXELS", 1 << 27)
_LONGEST_SIDE = 1 << 30
_SKIP = 'To pass over such records, use on_corrupt="skip".'


class BadImages(Exception):
    """`indices` ascend, and `problem` describes the first of them."""

    def __init__(self, indices: Ints, problem: str, *, corrupt: bool = True) -> None:
        super().__init__(problem)
        self.indices, self.problem, self.corrupt = indices, problem, corrupt


class Encoded:
    """The strings of some columns of equal length, row by row."""

    def __init__(self, columns: Sequence[Bytes]) -> None:
        self._buffers = [np.ascontiguousarray(column.values) for column in columns]
        offsets = np.array([column.offsets for column in columns], np.int64).T
        spans = np.empty((len(offsets) - 1, len(columns), 3), np.int64)
        spans[..., 0], spans[..., 1], spans[..., 2] = np.arange(len(columns)), offsets[:-1], offsets[1:]
        self._spans = spans.reshape(-1, 3)
        self.headers = kernels.measure(self._buffers, self._spans).view(HEADER)

    @property
    def formats(self) -> Ints:
        return self.headers["format"]

    def sizes(self) -> Ints:
        """The stored height and width of each. Raises `BadImages` for those that must not be decoded."""
        sizes = np.stack([self.headers["height"], self.headers["width"]], axis=1)
        pixels = sizes[:, 0] * sizes[:, 1]
        too_large = (pixels > IMAGE_PIXELS.value) | (sizes > _LONGEST_SIDE).any(axis=1)
        too_deep = (self.headers["bits"] != 8) & (self.formats != ImageFormat.PNG)
        if len(refused := np.flatnonzero((pixels == 0) | too_large | too_deep)):
            raise BadImages(refused, self._refusal(int(refused[0])))
        return sizes

    def check_indices(self, dtype: str) -> None:
        """Raises `BadImages` for those that hold no single number of `dtype` for each pixel."""
        colored, too_deep = self.headers["colors"] == Colors.FULL, (self.headers["bits"] > 8) & (dtype == "uint8")
        if len(refused := np.flatnonzero(colored | too_deep)):
            problem = (
                'is a colour image, so palette="index" finds no indices in it. Store it as a palette or grey PNG.'
                if colored[refused[0]]
                else 'holds 16-bit indices, which uint8 cannot. Pass dtype="uint16".'
            )
            raise BadImages(refused, problem, corrupt=False)

    def paint(self, plans: Array, options: ImageOptions, batch: Array) -> None:
        """Raises `BadImages`."""
        octets, style, headers = batch.reshape(-1).view(np.uint8), _style(options), self.headers.copy()
        if not options.exif:
            headers["orientation"] = 1
        problems: dict[int, str] = {}
        for format in set(self.formats.tolist()):
            mine = np.flatnonzero(self.formats == format)
            codec = codecs.native_codec(ImageFormat(format))
            if codec is None:
                broken = self._paint_with_pillow(mine, headers, plans, options, octets)
            else:
                spans = self._spans[mine]
                broken = kernels.paint(codec, self._buffers, spans, headers[mine], plans[mine], style, octets)
            problems |= {int(mine[index]): reason for index, reason in broken}
        if problems:
            first = min(problems)
            raise BadImages(np.array(sorted(problems)), _broken(ImageFormat(self.formats[first]), problems[first]))

    def _paint_with_pillow(
        self, indices: Ints, headers: Array, plans: Array, options: ImageOptions, octets: Array
    ) -> list[tuple[int, str]]:
        broken, style = [], _style(options)
        for place, index in enumerate(indices.tolist()):
            data, header = self._data(index), headers[index]
            deep = header["bits"] == 16 and options.dtype != "uint8"
            try:
                pixels = codecs.decode_with_pillow(data, header, deep=deep, indices=options.palette == "index")
            except codecs.Undecodable as error:
                broken.append((place, str(error)))
            else:
                span = np.array([0, 0, pixels.nbytes])
                kernels.paint(None, [pixels], span, headers[[index]], plans[[index]], style, octets)
        return broken

    def _data(self, index: int) -> Array:
        buffer, start, stop = self._spans[index].tolist()
        data: Array = self._buffers[buffer][start:stop]
        return data

    def _refusal(self, index: int) -> str:
        (format, height, width, bits, *_), data = self.headers[index].tolist(), self._data(index)
        if not len(data):
            return f"is empty, but should be an image. {_SKIP}"
        if format == ImageFormat.UNKNOWN:
            return (
                f"is not a JPEG, PNG or WebP image: it starts with {data[:8].tobytes()!r}. For raw pixels use "
                f"hr.Buffer. {_SKIP}"
            )
        if not height * width:
            return _broken(ImageFormat(format), "its header is damaged or cut short")
        if bits != 8 and format != ImageFormat.PNG:
            return f"is a {bits}-bit JPEG image, and only 8-bit ones can be read. Store it as a 16-bit PNG."
        return f"is an image {height:,} high and {width:,} wide, which is too many pixels. {IMAGE_PIXELS.advice}"


def _style(options: ImageOptions) -> kernels.Style:
    style = kernels.Style()
    style.type, style.pad = PixelType[options.dtype.upper()], float(options.pad)
    style.gray, style.indices = options.channels == 1, options.palette == "index"
    # Without a size, channels move to the front only once a batch is padded.
    style.channels_first = bool(options.channels_first and options.size)
    style.mean, style.deviation = ((options.mean or (0.0,)) * 3)[:3], ((options.std or (1.0,)) * 3)[:3]
    style.fast_dct, style.draft = bool(options.fast_dct), bool(options.draft)
    if options.align_corners:
        style.sampling = Sampling.CORNERS
    elif options.antialias is not None and not options.antialias:
        style.sampling = Sampling.CENTERS
    return style


def _broken(format: ImageFormat, reason: str) -> str:
    return f"is a broken {LABELS[format]} image ({reason}). {_SKIP}"
