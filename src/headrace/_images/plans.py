"""Decides, for all images at once, what the kernel does to each: every size, offset and random draw."""

import hashlib
from enum import IntEnum

import numpy as np

from headrace._features.base import DrawKeys
from headrace._images.options import ImageOptions
from headrace._native.images import ColorChange, Method
from headrace._order.keys import derive_each, uniform
from headrace._types import Array, Ints, Keys

# The kernel's AxisPlan and ImagePlan.
_AXIS = np.dtype([(name, np.int64) for name in ("start", "size", "resized", "offset", "kept")])
PLAN = np.dtype(
    [
        ("axes", _AXIS, 2),
        ("method", np.int64),
        ("flip", np.int64),
        ("color", np.int64),
        ("factors", np.float64, 3),
        ("frame", np.int64, 2),
        ("place", np.int64),
    ]
)

_CROP_ATTEMPTS = 10


class _Draw(IntEnum):
    """A resumed run repeats its draws only while these numbers stay."""

    SCALE = 1
    OFFSET = 2
    AREA = 3
    RATIO = 4
    METHOD = 5
    FLIP = 6
    COLOR = 7
    FACTORS = 8


class _Draws:
    def __init__(self, draw_keys: DrawKeys, name: int | str) -> None:
        self._draw_keys, self._name = draw_keys, name
        self._keys: Keys | None = None

    def __call__(self, use: _Draw, count: int = 1, bounds: tuple[float, float] = (0, 1)) -> Array:
        """`[images, count]` uniform numbers. Each use has its own, so one option never changes another's draws."""
        if self._keys is None:
            self._keys = self._draw_keys()
            if self._name != 0:
                digest = hashlib.blake2b(repr(self._name).encode(), digest_size=8).digest()
                self._keys = derive_each(int.from_bytes(digest), self._keys.view(np.int64))
        keys = derive_each(use, self._keys.view(np.int64).repeat(count), np.arange(len(self._keys) * count) % count)
        return bounds[0] + (bounds[1] - bounds[0]) * uniform(keys).reshape(-1, count)


def make_plans(options: ImageOptions, sizes: Ints, draw_keys: DrawKeys) -> Array:
    """`sizes` holds each image's height and width, once it is turned. Their places lie one after another."""
    plans, draws = np.zeros(len(sizes), PLAN), _Draws(draw_keys, options.draws)
    frames = plans["frame"]
    frames[:] = sizes if options.size is None else options.size
    values = frames[:, 0] * frames[:, 1] * options.channels
    plans["place"] = values.cumsum() - values

    axes = plans["axes"]
    if options.crop == "random_resized":
        axes["size"] = _random_boxes(options, sizes, draws)
        axes["start"] = (sizes - axes["size"] + 1) * draws(_Draw.OFFSET, 2)
        axes["resized"] = axes["kept"] = frames
    else:
        axes["size"] = sizes
        axes["resized"] = sizes if options.size is None else _resized(options, sizes, draws)
        axes["kept"] = np.minimum(axes["resized"], frames)
        spare = axes["resized"] - axes["kept"]
        axes["offset"] = spare // 2 if options.crop == "center" else spare * draws(_Draw.OFFSET, 2)

    methods = np.array([Method[method.upper()] for method in options.method])
    plans["method"] = methods[_pick(draws(_Draw.METHOD)[:, 0], len(methods)) if len(methods) > 1 else 0]
    if options.flip:
        plans["flip"] = draws(_Draw.FLIP)[:, 0] < options.flip
    if options.color and options.color_prob:
        changes = np.array([ColorChange[change.upper()] for change in options.color])
        whether, which = draws(_Draw.COLOR, 2).T
        plans["color"] = changes[_pick(which, len(changes))] * (whether < options.color_prob)
        plans["factors"] = draws(_Draw.FACTORS, 3, options.color_range)
    return plans


def _pick(draws: Array, count: int) -> Ints:
    return (draws * count).astype(np.int64)


def _resized(options: ImageOptions, sizes: Ints, draws: _Draws) -> Array:
    """In float32 and truncating, so that the sizes are those of a TensorFlow pipeline."""
    low, high = options.scale
    scale = (draws(_Draw.SCALE, 1, options.scale) if low < high else np.full((len(sizes), 1), low)).astype(np.float32)
    stored = sizes.astype(np.float32)
    target = np.trunc(scale * np.array(options.size, np.float32)).clip(min=1)
    if options.fit == "stretch":
        return target
    if options.fit != "none":
        scale = (np.max if options.fit == "cover" else np.min)(target / stored, axis=1, keepdims=True)
    if options.min_side > 1:
        scale = np.maximum(scale, np.float32(options.min_side) / stored.min(axis=1, keepdims=True))
    resized: Array = np.maximum(np.trunc(stored * scale), target if options.fit == "cover" else 1)
    return resized


def _random_boxes(options: ImageOptions, sizes: Ints, draws: _Draws) -> Array:
    """The first of several tries that fits, or else the largest box of an allowed shape."""
    (narrowest, widest), (heights, widths) = options.ratio, sizes.T
    areas = (heights * widths)[:, None] * draws(_Draw.AREA, _CROP_ATTEMPTS, options.area)
    ratios = np.exp(draws(_Draw.RATIO, _CROP_ATTEMPTS, (np.log(narrowest), np.log(widest))))
    tries = np.sqrt(np.stack([areas / ratios, areas * ratios], axis=2))
    largest = np.minimum(sizes, np.stack([widths / narrowest, heights * widest], axis=1))
    boxes = np.rint(np.concatenate([tries, largest[:, None]], axis=1)).clip(min=1)
    chosen: Array = boxes[np.arange(len(sizes)), (boxes <= sizes[:, None]).all(axis=2).argmax(axis=1)]
    return chosen
