"""Random keys. Every draw is keyed by where it is used, never by how many draws came before."""

from enum import IntEnum

import numpy as np

from headrace import _native
from headrace._types import Array, Ints, Keys

FULL = 1 << 64


class Use(IntEnum):
    """Stored states rest on these numbers."""

    FILE_ORDER = 1
    RANGE_ORDER = 2
    WINDOW = 3
    BATCH_ORDER = 4
    SHARE = 5
    KEEP_RECORD = 6
    KEEP_FILE = 7
    DECODE = 8
    FILTER = 9
    TRANSFORM = 10
    MIX = 11
    MAP = 12
    HOLDOUT = 13
    BUDGET = 14
    STREAM = 20
    WORKER = 21


def derive(key: int, *values: int) -> int:
    key %= FULL
    for value in values:
        key = _native.derive(key, value % FULL)
    return key


def permutation(count: int, key: int) -> Ints:
    order = np.arange(count)
    _native.shuffle(order, key, max(count, 1))
    return order


def derive_each(key: int, first: Array, second: Array | None = None) -> Keys:
    second = np.zeros(len(first), np.int64) if second is None else second
    return _native.derive_each(key, np.ascontiguousarray(first, np.int64), np.ascontiguousarray(second, np.int64))


def uniform(keys: Keys) -> Array:
    """A float in [0, 1) for each key."""
    return (keys >> np.uint64(11)) * 2.0**-53
