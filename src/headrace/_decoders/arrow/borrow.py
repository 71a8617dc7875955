"""Consecutive rows need no gathering: where a column has no nulls, its values are used where Arrow decoded them."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from headrace._native.arrow import writable
from headrace._records.refs import ROW_MASK
from headrace._types import Array, Ints

_OFFSETS = {
    **dict.fromkeys((pa.list_(pa.null()).id, pa.binary().id, pa.string().id), np.int32),
    **dict.fromkeys((pa.large_list(pa.null()).id, pa.large_binary().id, pa.large_string().id), np.int64),
}


class ValueRun(NamedTuple):
    """Consecutive rows of one table."""

    table: int
    start: int
    stop: int


def single_run(refs: Ints) -> ValueRun | None:
    first, count = refs.item(0), len(refs)
    if refs.item(-1) - first != count - 1 or np.count_nonzero(refs[1:] <= refs[:-1]):
        return None
    return ValueRun(first >> 32, first & ROW_MASK, (first & ROW_MASK) + count)


def numbers_of(array: Any, dtype: np.dtype[Any], *, owned: bool) -> Array | None:
    """The memory of an array of numbers, if it is fit to hand out. See `Table` for `owned`."""
    data = array.buffers()[1]
    if array.null_count or data is None or not (owned or data.is_mutable) or data.address % dtype.itemsize:
        return None
    return np.frombuffer(writable(data), dtype, len(array), array.offset * dtype.itemsize)


def levels_of(array: Any, start: int, stop: int, *, owned: bool) -> list[Any] | None:
    """What the kernel would gather of some rows of a column without structs, or None if only the kernel can."""
    type = array.type
    if array.null_count or start == stop:
        return None
    start, stop, offsets = start + array.offset, stop + array.offset, None
    if pa.types.is_fixed_size_list(type):
        offsets = np.arange(stop - start + 1) * type.list_size
        start, stop = start * type.list_size, stop * type.list_size
    elif type.id in _OFFSETS:
        stored = np.frombuffer(array.buffers()[1], _OFFSETS[type.id], stop + 1)[start:]
        start, stop = stored.item(0), stored.item(-1)
        offsets = np.subtract(stored, start, dtype=np.int64)
    elif pa.types.is_integer(type) or pa.types.is_floating(type):
        start, stop = start * type.byte_width, stop * type.byte_width
    else:
        return None
    if type.num_fields:
        inner = levels_of(array.values, start, stop, owned=owned)
        return inner and [(offsets, None, None), *inner]
    data = array.buffers()[-1]
    if data is None or not (owned or data.is_mutable):
        return None
    return [(offsets, writable(data)[start:stop], None)]
