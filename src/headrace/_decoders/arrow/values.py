"""From the gathered values of a leaf to the dtype that a spec asks for."""

from typing import Any

import numpy as np
import pyarrow as pa

from headrace._columns import Bytes
from headrace._decoders.arrow.leaves import dtype_of
from headrace._features.base import Request
from headrace._features.dtypes import convert, is_float
from headrace._types import Array, Column, Ints

_FLOAT64_DIGITS = 15  # any decimal of so many digits can be told from its float64


def carrier_of(type: Any) -> np.dtype[Any]:
    """The dtype whose memory is that of a leaf's gathered values, which are not strings."""
    if pa.types.is_decimal(type):
        return np.dtype(f"V{type.byte_width}")
    return np.dtype("int32" if pa.types.is_temporal(type) and type.bit_width == 32 else dtype_of(type))


def stored_values(type: Any, data: Array, ends: Ints | None) -> Column:
    if ends is not None:
        return Bytes(data, ends)
    values = data.view(carrier_of(type))
    return values.astype(dtype_of(type)) if values.dtype.kind == "i" and pa.types.is_temporal(type) else values


def can_become(type: Any, dtype: str) -> bool:
    """Whether values of this type are of the right kind. Each must still fit."""
    stored = dtype_of(type)
    if stored is None or stored == dtype:
        return True
    if pa.types.is_decimal(type):
        return not dtype.startswith(("datetime", "timedelta"))
    if "bytes" in (stored, dtype):
        return False
    if pa.types.is_temporal(type):
        return dtype.startswith(("int", "uint", stored.partition("[")[0]))
    return is_float(dtype) or not is_float(stored)


def to_dtype(values: Column, type: Any, request: Request) -> tuple[Column, Array | None]:
    """As `convert`. A float may round to a narrower one only if the user chose it, and the request is not strict."""
    if isinstance(values, Bytes):
        return values, None
    if pa.types.is_decimal(type):
        return _from_decimals(_as_decimals(values, type), request)
    if values.dtype.kind in "mM" and request.dtype.startswith(("int", "uint")):
        values = values.view(np.int64)
    converted, changed = convert(values, request.dtype)
    if request.strict and values.dtype.kind == "f" and converted.itemsize < values.itemsize:
        changed = (converted != values) & ~np.isnan(values)
    return converted, changed if changed is not None and changed.any() else None


def shown(values: Array, type: Any, index: int) -> object:
    return _as_decimals(values, type)[index].as_py() if pa.types.is_decimal(type) else values[index]


def _as_decimals(values: Array, type: Any) -> Any:
    return pa.Array.from_buffers(type, len(values), [None, pa.py_buffer(values.view(np.uint8))])


def _from_decimals(decimals: Any, request: Request) -> tuple[Column, Array | None]:
    type = decimals.type
    if request.dtype == "bytes":
        _, ends, data = decimals.cast(pa.large_string()).buffers()
        offsets = np.frombuffer(ends, np.int64, len(decimals) + 1).copy()
        return Bytes(np.frombuffer(data or b"", np.uint8, offsets[-1]).copy(), offsets), None
    wide = pa.decimal256(76, type.scale)
    if is_float(request.dtype):
        # Through text, since Arrow's direct cast does not always give the nearest float.
        numbers = decimals.cast(pa.large_string()).cast(pa.float64())
        checked = request.strict and type.precision > _FLOAT64_DIGITS
        back = numbers.cast(pa.large_string()).cast(wide, safe=False) if checked else None
    else:
        numbers = decimals.cast(pa.int64(), safe=False)
        back = numbers.cast(wide, safe=False)
    converted, changed = to_dtype(numbers.to_numpy().copy(), numbers.type, request)
    if back is not None:
        differ = _words(back) != _words(decimals.cast(wide))
        changed = differ.any(axis=1) if changed is None else changed | differ.any(axis=1)
    return converted, changed if changed is not None and changed.any() else None


def _words(decimals: Any) -> Array:
    return np.frombuffer(decimals.buffers()[1] or b"", np.int64, 4 * len(decimals)).reshape(-1, 4)
