"""Element types, and conversions that never change an integer."""

from functools import cache
from typing import Any

import numpy as np

from headrace._errors import UsageError
from headrace._types import Array


def dtype_name(dtype: Any) -> str:
    """The canonical name of a NumPy dtype, of "bfloat16" or of "bytes"."""
    if dtype is bytes or (isinstance(dtype, str) and dtype in ("bytes", "bfloat16")):
        return "bytes" if dtype is bytes else str(dtype)
    try:
        found = None if dtype is None else np.dtype(dtype)
    except (TypeError, ValueError):
        found = None
    if found is None or not found.isnative or (found.kind not in "biufcmM" and found.name != "bfloat16"):
        raise UsageError(f'dtype must be a NumPy number type, "bfloat16" or "bytes", not {dtype!r}.')
    if found.name in ("datetime64", "timedelta64"):
        raise UsageError(f'dtype needs a unit, as in "{found.name}[s]".')
    return str(found.name)


@cache
def numpy_dtype(name: str) -> np.dtype[Any]:
    if name == "bfloat16":
        import ml_dtypes

        dtype: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
        return dtype
    return np.dtype(name)


def is_float(name: str) -> bool:
    return name.startswith(("float", "bfloat", "complex"))


def convert(values: Array, name: str) -> tuple[Array, Array | None]:
    """`values` as `name`, and a mask of those that this changed, or None. Floats may round to a narrower float."""
    dtype = numpy_dtype(name)
    if values.dtype == dtype:
        return values, None
    with np.errstate(all="ignore"):
        try:
            converted = values.astype(dtype)
        except OverflowError:  # for a time that the finer unit cannot count; older NumPy wraps it
            furthest = np.array(2**63 - 1).astype(dtype).astype(values.dtype).astype(np.int64)
            return np.zeros(values.shape, dtype), np.abs(values.view(np.int64)) > furthest
        if is_float(values.dtype.name) and is_float(name):
            return converted, None
        wide = converted.real if dtype.kind == "c" else converted
        changed = wide.astype(values.dtype) != values
        if values.dtype.kind in "mM":
            changed &= ~np.isnat(values)
        elif values.dtype.kind in "iu" and dtype.kind in "iu":
            changed |= (values < 0) != (converted < 0)
        elif values.dtype.kind in "iu" and is_float(name):
            changed |= _outside(wide, values.dtype)
        elif is_float(values.dtype.name) and dtype.kind in "iu":
            changed |= _outside(values, dtype)
    return converted, changed if changed.any() else None


def _outside(floats: Array, integer: np.dtype[Any]) -> Array:
    """Converting these gives an integer at one end of the range, which a round trip can mistake for the right one."""
    exact, bounds = floats.astype(np.float64), np.iinfo(integer)
    outside: Array = (exact < float(bounds.min)) | (exact >= float(bounds.max + 1))
    return outside


def constant(label: str, value: Any, name: str) -> Array:
    """A user's default or padding as an array of `name`."""
    given = np.asarray(value)
    kind, wanted = given.dtype.kind, numpy_dtype(name).kind
    if kind in "OSU" or (kind in "cmM" and kind != wanted):
        times = f' or times such as np.{name.partition("[")[0]}("NaT")' if wanted in "mM" else ""
        raise UsageError(f"{label} must hold numbers{times} that fit {name}, not {value!r}.")
    if kind == "f" and wanted in "iu" and given.size > 1:
        # NumPy makes floats of a list that holds a float, or both a small integer and one of 2**63 or more.
        each = [constant(label, item, name) for item in np.array(value, object).flat]
        return np.array(each).reshape(given.shape)
    converted, changed = convert(given, name)
    if changed is not None:
        raise UsageError(f"{label} is {value!r}, which {name} cannot hold exactly.")
    return converted


def pad_value(label: str, value: Any, name: str) -> Any:
    """A user's padding, checked to be one value of `name`. For byte strings, 0 is the empty string."""
    if np.size(value) != 1:
        raise UsageError(f"{label} must be one value, not {value!r}.")
    if isinstance(value, list | tuple | np.ndarray):
        value = np.array(value, object).item()
    if name != "bytes":
        constant(label, value, name)
    elif not isinstance(value, bytes | str) and value != 0:
        raise UsageError(f"{label} must be bytes or text, not {value!r}.")
    return value
