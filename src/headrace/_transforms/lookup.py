"""Lookup tables."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from headrace._columns import Bytes, Ragged, frameworks
from headrace._errors import SchemaError, UsageError
from headrace._features.dtypes import constant, dtype_name, is_float, numpy_dtype
from headrace._transforms.columns import Transform, column_of, map_values, wrong_column
from headrace._types import Array, Columns


def lookup(
    column: str, table: Mapping[Any, Any] | Iterable[Any], *, default: Any = None, dtype: Any = None
) -> Transform:
    """Returns a transform that replaces each integer or string of a column by its value in `table`.

    `table` is a dict whose values are numbers or arrays of one shape; a vocabulary, whose values are the positions in
    it; or an array whose row i is the value of id i, which is not copied. A flat array of integers or strings is a
    vocabulary. A key that the table lacks gives `default`, and is an error if there is none.
    """
    if isinstance(table, str | bytes | set | frozenset):
        raise UsageError("table must be a dict or an ordered list of keys. To use a file, pass its lines.")
    keys, values = _entries(table)
    if not len(values) or not (values.dtype.kind in "biu" or is_float(values.dtype.name)):
        raise UsageError("table must have at least one entry, and its values must be numbers.")
    if dtype is not None:
        values = constant("table", values, dtype_name(dtype)).astype(numpy_dtype(dtype_name(dtype)))
    return _Lookup(column, keys, values, None if default is None else constant("default", default, values.dtype.name))


def _entries(table: Any) -> tuple[list[Any] | None, Array]:
    """The keys, or None if they are the numbers of the rows, and the values."""
    if isinstance(table, Mapping):
        return list(table), np.array(list(table.values()))
    if hasattr(table, "ndim"):
        array = table if isinstance(table, np.ndarray) else frameworks.on_host(table)
        if array.ndim > 1 or array.dtype.kind == "b" or is_float(array.dtype.name):
            return None, array
        table = array.tolist()
    keys = list(table)
    return keys, np.arange(len(keys))


class _Lookup:
    def __init__(self, column: str, keys: list[Any] | None, values: Array, default: Array | None) -> None:
        self._column, self._default = column, default
        self._width = 0  # of the keys, if they are strings
        self._keys: Array | None = None
        self._values = values
        if keys is not None:
            self._keys, self._values = self._sorted(keys, values)

    def _sorted(self, keys: list[Any], values: Array) -> tuple[Array, Array]:
        if all(isinstance(key, str | bytes) for key in keys):
            strings = Bytes.from_list(keys)
            self._width = int(strings.lengths.max()) + 2
            comparable = self._fixed_width(strings)
        elif all(hasattr(key, "__index__") and -(2**63) <= key < 2**63 for key in keys):
            comparable = np.array(keys, np.int64)
        else:
            raise UsageError("The keys of table must all be strings, or all be integers that fit int64.")
        unique, first, counts = np.unique(comparable, return_index=True, return_counts=True)
        if len(unique) < len(keys):
            advice = "" if self._width else " If it holds the value of each id, pass it as an array of shape [ids, 1]."
            raise UsageError(f"table holds {keys[first[counts.argmax()]]!r} more than once.{advice}")
        return unique, values[first]

    def _fixed_width(self, strings: Bytes) -> Array:
        """NumPy ignores zeros at the end, so a 1 closes each string. One longer than all keys stays longer."""
        padded = Ragged(strings.values, strings.offsets).to_padded(self._width)
        padded[np.arange(len(padded)), strings.lengths.clip(max=self._width - 1)] = 1
        fixed: Array = padded.view(f"S{self._width}")[:, 0]
        return fixed

    def __call__(self, batch: Columns) -> Columns:
        return batch | {self._column: map_values(column_of(batch, self._column), self._translate)}

    def _translate(self, column: Any) -> Array:
        if self._width and isinstance(column, Bytes):
            wanted, possible = self._fixed_width(column), True
        elif not self._width and isinstance(column, np.ndarray) and column.dtype.kind in "iu":
            wanted = column.astype(np.int64)
            possible = (wanted < 0) == (column < 0)
        else:
            raise wrong_column(self._column, column, "This lookup", "byte strings" if self._width else "integers")
        places = (wanted if self._keys is None else np.searchsorted(self._keys, wanted)).clip(0, len(self._values) - 1)
        values = np.asarray(self._values[places])
        unknown = ~(((places if self._keys is None else self._keys[places]) == wanted) & possible)
        if self._default is not None:
            values[unknown] = self._default
        elif unknown.any():
            raise SchemaError(
                f"Column {self._column!r} holds {column[unknown].tolist()[0]!r}, which is not in the lookup table. "
                "Add it, or give the lookup a default.",
                feature=self._column,
            )
        return values
