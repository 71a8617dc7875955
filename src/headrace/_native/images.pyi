# Generated from native/python by `make stubs`. Do not edit.
from collections.abc import Callable, Sequence
import enum
from typing import Annotated

import numpy
from numpy.typing import NDArray


class ImageFormat(enum.IntEnum):
    UNKNOWN = 0

    JPEG = 1

    PNG = 2

    WEBP = 3

    ANIMATED_WEBP = 4

    LOSSLESS_JPEG = 5

class Colors(enum.IntEnum):
    FULL = 0

    GRAY = 1

    PALETTE = 2

class Method(enum.IntEnum):
    BILINEAR = 0

    NEAREST = 1

    BICUBIC = 2

    AREA = 3

class ColorChange(enum.IntEnum):
    NONE = 0

    BRIGHTNESS = 1

    CONTRAST = 2

class PixelType(enum.Enum):
    UINT8 = 0

    UINT16 = 3

    FLOAT32 = 1

    BFLOAT16 = 2

class Sampling(enum.Enum):
    ANTIALIASED = 0

    CENTERS = 1

    CORNERS = 2

class Codec:
    @property
    def has_own_huffman(self) -> bool: ...

    def adopt_own_huffman(self, sample: object) -> bool: ...

class Style:
    def __init__(self) -> None: ...

    @property
    def type(self) -> PixelType: ...

    @type.setter
    def type(self, arg: PixelType, /) -> None: ...

    @property
    def gray(self) -> bool: ...

    @gray.setter
    def gray(self, arg: bool, /) -> None: ...

    @property
    def channels_first(self) -> bool: ...

    @channels_first.setter
    def channels_first(self, arg: bool, /) -> None: ...

    @property
    def sampling(self) -> Sampling: ...

    @sampling.setter
    def sampling(self, arg: Sampling, /) -> None: ...

    @property
    def mean(self) -> list[float]: ...

    @mean.setter
    def mean(self, arg: Sequence[float], /) -> None: ...

    @property
    def deviation(self) -> list[float]: ...

    @deviation.setter
    def deviation(self, arg: Sequence[float], /) -> None: ...

    @property
    def pad(self) -> float: ...

    @pad.setter
    def pad(self, arg: float, /) -> None: ...

    @property
    def fast_dct(self) -> bool: ...

    @fast_dct.setter
    def fast_dct(self, arg: bool, /) -> None: ...

    @property
    def draft(self) -> bool: ...

    @draft.setter
    def draft(self, arg: bool, /) -> None: ...

    @property
    def indices(self) -> bool: ...

    @indices.setter
    def indices(self, arg: bool, /) -> None: ...

def load_codec(format: ImageFormat, address_of: Callable) -> Codec: ...

def measure(buffers: list, spans: object) -> Annotated[NDArray[numpy.int64], dict(shape=(None,))]: ...

def paint(codec: Codec | None, buffers: list, spans: object, headers: object, plans: object, style: Style, batch: object) -> list[tuple[int, str]]: ...
