"""From whatever a user holds to plain columns, with no value changed."""

import sys
from collections.abc import Mapping
from itertools import chain
from typing import Any

import numpy as np

from headrace._columns import Bytes, Ragged, frameworks, offsets_of
from headrace._columns.ragged import spread_over
from headrace._errors import SchemaError
from headrace._features.dtypes import convert
from headrace._types import Array, Column
from headrace._writing.encoder import Batch, refusal

STRINGS = (bytes, str, bytearray, memoryview)
_INTEGERS = (int, np.integer, np.bool_)
_ROWS_HINT = "If this is one record and not a batch, use Writer.write_rows."


def is_arrow(value: Any, *types: str) -> bool:
    arrow = sys.modules.get("pyarrow")
    return arrow is not None and isinstance(value, tuple(getattr(arrow, name) for name in types))


def is_single(value: Any) -> bool:
    """Whether it is one value, and so cannot be a column."""
    return isinstance(value, (*STRINGS, Mapping)) or not hasattr(value, "__len__") or getattr(value, "ndim", 1) == 0


def to_batch(given: Any) -> Batch:
    """Checks a dict of columns or an Arrow batch, and brings its tensors to the host."""
    if is_arrow(given, "RecordBatch", "Table"):
        if len(set(given.schema.names)) < given.num_columns:
            raise SchemaError(f"Two columns have the same name: {given.schema.names}. Rename one.")
        given = dict(zip(given.schema.names, given.columns, strict=True))
    if not isinstance(given, Mapping):
        raise TypeError(f"A batch must be a dict of columns or an Arrow batch, not {type(given).__name__}.")
    if not given:
        raise SchemaError("There are no features to write.")
    batch: Batch = {}
    for name, column in given.items():
        if not isinstance(name, str):
            raise TypeError(f"Feature names must be text, not {name!r}.")
        if is_single(column):
            raise refusal(name, f"is one {type(column).__name__}, not a column with an entry a record. {_ROWS_HINT}")
        batch[name] = _on_host(name, column)
        first = next(iter(batch))
        if len(batch[name]) != len(batch[first]):
            raise refusal(name, f"has {len(batch[name])} entries, but {first!r} has {len(batch[first])}. {_ROWS_HINT}")
    return batch


def _on_host(name: str, column: Any) -> Any:
    if isinstance(column, Ragged | Bytes):
        values, offsets = _on_host(name, column.values), _to_numpy(name, column.offsets)
        if isinstance(column, Bytes) and getattr(values, "dtype", None) != np.uint8:
            raise refusal(name, "is a Bytes whose values are not a uint8 array. Make it with hr.Bytes.from_list.")
        if not isinstance(values, np.ndarray | Ragged | Bytes):
            values = _whole(name, values)
        valid = offsets.ndim == 1 and len(offsets) and offsets.dtype.kind in "iu" and offsets[0] == 0
        if not valid or offsets[-1] != len(values) or (offsets[1:] < offsets[:-1]).any():
            raise refusal(name, f"has offsets that are not integers rising from 0 to its {len(values)} values.")
        return type(column)(values, np.ascontiguousarray(offsets, np.int64))
    if is_arrow(column, "Array", "ChunkedArray"):
        return column
    if isinstance(column, list | tuple | range):
        return [_plain(name, each) for each in column] if _holds_tensors(column) else list(column)
    if _is_nullable(column):
        import pyarrow as pa

        return pa.chunked_array(column) if hasattr(column, "__arrow_c_stream__") else pa.array(column)
    array = _to_numpy(name, column)
    return array.tolist() if array.dtype.kind in "OSUT" else array


def _is_nullable(column: Any) -> bool:
    """A data frame's column of a type that is not NumPy's. NumPy would make its nulls NaN, and its integers floats."""
    exports = hasattr(column, "__arrow_c_stream__") or hasattr(column, "__arrow_array__")
    return exports and not isinstance(getattr(column, "dtype", None), np.dtype | None)


def _holds_tensors(values: Any) -> bool:
    return any(map(_is_tensor, set(map(type, values))))


def _is_tensor(kind: type) -> bool:
    return hasattr(kind, "__array__") and kind is not np.ndarray and not issubclass(kind, np.generic)


def _plain(name: str, value: Any) -> Any:
    return _to_numpy(name, value)[()] if _is_tensor(type(value)) else value


def _to_numpy(name: str, array: Any) -> Array:
    if frameworks.is_torch(array):
        array = frameworks.on_host(array)
    if type(array).__module__.startswith("numpy.ma") and np.any(getattr(array, "mask", False)):
        raise refusal(name, "has masked values. Fill them, or give a list with None for a missing value.")
    if not hasattr(array, "__array__") and not isinstance(array, list | tuple):
        raise refusal(name, f"is a {type(array).__name__}. Give an array, a list, a Ragged or a Bytes.")
    found: Array = np.asarray(array)
    return found if found.dtype.isnative else found.astype(found.dtype.newbyteorder("="))


def to_column(name: str, column: Any) -> tuple[Column, Array | None]:
    """A column of a `Batch` as an array, Ragged or Bytes, and a mask of the records that have it (None if all do).

    A missing entry holds filler. Where there is no value to tell the type by, the innermost array has dtype object.
    """
    if isinstance(column, np.ndarray | Ragged | Bytes):
        return column, None
    if not isinstance(column, list):
        from headrace._writing.arrow import from_arrow

        return from_arrow(name, column)
    if type(None) not in set(map(type, column)):
        return _from_list(name, column), None
    present = np.array([each is not None for each in column])
    return spread_over(_from_list(name, [each for each in column if each is not None]), present), present


class TimeUnits:
    """For formats that store a time as a bare count, whose unit must then never change."""

    def __init__(self) -> None:
        self._dtypes: dict[str, np.dtype[Any]] = {}

    def check(self, name: str, values: Column) -> None:
        if not (isinstance(values, np.ndarray) and values.dtype.kind in "mM") or np.isnat(values).all():
            return
        if (known := self._dtypes.setdefault(name, values.dtype)) != values.dtype:
            raise refusal(name, f"is {values.dtype} here and {known} in earlier records. Give it one unit throughout.")


def _whole(name: str, values: Any) -> Column:
    column, present = to_column(name, values)
    if present is not None:
        raise refusal(name, "has a missing value inside a list, which this format cannot hold. Fill or remove it.")
    return column


def _from_list(name: str, values: list[Any]) -> Column:
    types = set(map(type, values))
    if not types:
        return np.empty(0, object)
    if any(map(_is_tensor, types)):
        return _from_list(name, [_plain(name, each) for each in values])
    if all(issubclass(kind, STRINGS) for kind in types):
        try:
            return Bytes.from_list(values)
        except UnicodeEncodeError as error:
            raise refusal(name, f"holds text that UTF-8 cannot encode ({error.reason}). Give it as bytes.") from None
    if all(issubclass(kind, (*_INTEGERS, float, np.generic)) and not issubclass(kind, STRINGS) for kind in types):
        return _from_numbers(name, values, types)
    if all(issubclass(kind, np.ndarray) for kind in types) and (joined := _from_arrays(values)) is not None:
        return joined
    if any(issubclass(kind, np.ndarray | Ragged | Bytes) for kind in types):
        return _whole(name, [each.tolist() if hasattr(each, "tolist") else each for each in values])
    if all(issubclass(kind, list | tuple | range) for kind in types):
        return Ragged(_whole(name, list(chain.from_iterable(values))), offsets_of(list(map(len, values))))
    found = " and ".join(sorted(kind.__name__ for kind in types))
    raise refusal(name, f"holds {found}. Give numbers, or strings, or lists of one of those.")


def _from_numbers(name: str, values: list[Any], types: set[type]) -> Array:
    if len(types) > 1 and types & {np.datetime64, np.timedelta64}:
        raise refusal(name, "mixes times with other values. Give it one type throughout.")
    integers = [kind for kind in types if issubclass(kind, _INTEGERS) and not issubclass(kind, np.timedelta64)]
    if not integers or (len(types) == 1 and int not in types):
        return np.array(values)
    # NumPy would turn large integers, or a mix of signed and unsigned ones, into floats.
    whole = values if types == {int} else [int(each) for each in values if isinstance(each, _INTEGERS)]
    try:
        exact = np.array(whole, np.int64 if max(whole) < 2**63 or min(whole) < 0 else np.uint64)
    except OverflowError:
        raise refusal(name, f"holds {max(whole, key=abs)}, which int64 cannot hold. Give it as bytes.") from None
    if len(integers) == len(types):
        return exact
    if (changed := convert(exact, "float32")[1]) is not None:
        raise refusal(name, f"mixes floats with the integer {exact[changed][0]}, which a float might round.")
    return np.array(values)


def _from_arrays(arrays: list[Array]) -> Column | None:
    """One array a record becomes a Ragged, if they are alike enough to be joined as they are."""
    first = arrays[0]
    alike = all(
        type(each) is np.ndarray
        and (each.dtype, each.ndim, each.shape[1:]) == (first.dtype, first.ndim, first.shape[1:])
        for each in arrays
    )
    if not alike or first.dtype.kind in "OSUT":
        return None
    return Ragged(np.concatenate(arrays), offsets_of(list(map(len, arrays)))) if first.ndim else np.array(arrays)
