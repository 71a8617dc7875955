"""The checked arguments of `hr.Image`."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any, Literal

from headrace._errors import UsageError, check_choice, check_count
from headrace._features.base import Spec
from headrace._features.dtypes import constant, dtype_name

METHODS = ("bilinear", "nearest", "bicubic", "area")
COLOR_CHANGES = ("brightness", "contrast")
DTYPES = ("uint8", "uint16", "float32", "bfloat16")

AREA, RATIO, COLOR_RANGE = (0.08, 1.0), (3 / 4, 4 / 3), (0.68, 1.32)
_LARGEST_FACTOR = 1e6


def check_chance(name: str, value: Any) -> float:
    if not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise UsageError(f"{name} must be a chance from 0 to 1, not {value!r}.")
    return float(value)


def check_range(name: str, value: Any, *, most: float = _LARGEST_FACTOR, zero: bool = False) -> tuple[float, float]:
    """From one number, or a lowest and a highest."""
    bounds = _numbers(name, value, 2)
    if not (0 <= bounds[0] <= bounds[1] <= most and (zero or bounds[0] > 0)):
        raise UsageError(
            f"{name} must be a number or (lowest, highest), {'from' if zero else 'above'} 0 and up to {most:g}, "
            f"not {value!r}."
        )
    return bounds[0], bounds[1]


def _numbers(name: str, value: Any, count: int) -> tuple[float, ...]:
    given = value.tolist() if hasattr(value, "tolist") else value
    values = list(given) if isinstance(given, Sequence) else [given] * count
    if len(values) != count or not all(isinstance(each, Real) and math.isfinite(each) for each in values):
        raise UsageError(f"{name} must be one finite number or {count} of them, not {value!r}.")
    return tuple(map(float, values))


def _choices(name: str, value: Any, choices: Sequence[str]) -> tuple[str, ...]:
    chosen = (value,) if isinstance(value, str) else tuple(value)
    for each in chosen:
        check_choice(name, each, choices)
    # A set's own order differs between processes, and so would the draws.
    return tuple(sorted(chosen)) if isinstance(value, set | frozenset) else chosen


@dataclass(frozen=True, repr=False)
class ImageOptions(Spec):
    size: Any = None
    _: KW_ONLY
    fit: Literal["cover", "contain", "stretch", "none"] = "cover"
    scale: Any = (1.0, 1.0)
    min_side: int = 1
    crop: Literal["center", "random", "random_resized"] = "center"
    area: Any = AREA
    ratio: Any = RATIO
    method: Any = ("bilinear",)
    antialias: bool | None = None
    align_corners: bool = False
    flip: Any = 0.0
    color: Any = ()
    color_prob: float = 1.0
    color_range: Any = COLOR_RANGE
    dtype: Any = "uint8"
    mean: Any = None
    std: Any = None
    pad: Any = 0
    channels: int = 3
    channels_first: bool = False
    fast_dct: bool = False
    draft: bool = False
    count: Any = None
    valid_size: str | None = None
    key: str | None = None
    keys: Any = None
    exif: bool | None = None
    palette: Literal["index", "color"] | None = None
    draws: int | str = 0
    same_draws: bool = False
    geometry: str | None = None

    def __post_init__(self) -> None:
        if self.palette == "index" and self.size is not None and self.method is ImageOptions.method:
            self._set(method="nearest")
        self._check_geometry()
        self._check_values()
        self._check_reading()
        self._check_storage()

    def _check_geometry(self) -> None:
        if self.size is not None:
            sides = tuple(self.size) if hasattr(self.size, "__len__") else (self.size, self.size)
            if len(sides) != 2:
                raise UsageError(f"size must be one number or (height, width), not {self.size!r}.")
            self._set(size=tuple(check_count("size", side, 1) for side in sides))
        check_choice("fit", self.fit, ("cover", "contain", "stretch", "none"))
        check_choice("crop", self.crop, ("center", "random", "random_resized"))
        self._set(
            scale=check_range("scale", self.scale, most=1000),
            min_side=check_count("min_side", self.min_side, 1),
            area=check_range("area", self.area, most=1),
            ratio=check_range("ratio", self.ratio),
            method=_choices("method", self.method, METHODS),
            flip=0.5 if self.flip is True else check_chance("flip", self.flip),
        )
        if not self.method:
            raise UsageError(f"method must name at least one of {', '.join(METHODS)}.")
        if self.antialias and self.align_corners:
            raise UsageError("align_corners=True resizes without anti-aliasing. Leave out one of the two.")
        if self.align_corners or not (self.antialias is None or self.antialias):
            self._refuse(["draft"], "without anti-aliasing")
        if self.size is None:
            resizing = ["fit", "scale", "min_side", "crop", "method", "antialias", "align_corners", "draft"]
            self._refuse(resizing, "without a size")
        if self.crop == "random_resized":
            self._refuse(["fit", "scale", "min_side"], 'with crop="random_resized"')
        else:
            self._refuse(["area", "ratio"], 'without crop="random_resized"')
        if self.fit == "stretch":
            self._refuse(["min_side"], 'with fit="stretch"')

    def _check_values(self) -> None:
        check_choice("channels", self.channels, (1, 3))
        self._set(
            dtype=dtype_name(self.dtype),
            channels=int(self.channels),
            color=_choices("color", self.color, COLOR_CHANGES),
            color_prob=check_chance("color_prob", self.color_prob),
            color_range=check_range("color_range", self.color_range, zero=True),
            mean=None if self.mean is None else _numbers("mean", self.mean, self.channels),
            std=None if self.std is None else _numbers("std", self.std, self.channels),
        )
        check_choice("dtype", self.dtype, DTYPES)
        if self.std is not None and min(self.std) < 1 / _LARGEST_FACTOR:
            raise UsageError(f"std must be above 0, not {self.std}.")
        if not self.color:
            self._refuse(["color_prob", "color_range"], "without color")
        if self.dtype in ("uint8", "uint16"):
            self._refuse(["mean", "std"], 'without dtype="float32" or "bfloat16"')
        constant("pad", _numbers("pad", self.pad, 1), self.dtype)

    def _check_reading(self) -> None:
        check_choice("exif", self.exif, (None, True, False))
        check_choice("palette", self.palette, (None, "index", "color"))
        if not isinstance(self.draws, str):
            self._set(draws=check_count("draws, unless it is a name,", self.draws, 0))
        if self.geometry is not None and not isinstance(self.geometry, str):
            raise TypeError(f"geometry must be the name of the extra column, not {self.geometry!r}.")
        if self.palette != "index":
            return
        if self.dtype not in ("uint8", "uint16"):
            raise UsageError(f'palette="index" gives integers. Use dtype="uint8" or "uint16", not {self.dtype!r}.')
        if self.size is not None and set(self.method) != {"nearest"}:
            raise UsageError(f'method={self.method} would blend the indices of palette="index". Use "nearest".')
        self._refuse(["color"], 'with palette="index"')

    def _check_storage(self) -> None:
        if self.count not in (None, "any"):
            self._set(count=check_count('count, unless it is None or "any",', self.count, 1))
        if self.keys is not None:
            names = () if isinstance(self.keys, str | set | frozenset) else tuple(self.keys)
            if not names or not all(isinstance(each, str) for each in names):
                raise UsageError(f"keys must be a list of names, not {self.keys!r}.")
            self._set(keys=names)
            self._refuse(["count", "key"], "with keys")

    def _refuse(self, names: list[str], circumstance: str) -> None:
        for name in names:
            if getattr(self, name) != getattr(ImageOptions, name):
                raise UsageError(f"{name}={getattr(self, name)!r} has no effect {circumstance}. Change one of them.")
