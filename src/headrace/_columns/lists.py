"""Turns Python lists into columns."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np

from headrace._columns import frameworks
from headrace._columns.ops import concat
from headrace._columns.ragged import Bytes, Ragged, offsets_of
from headrace._types import Column, Columns

_NUMBERS = (int, float, complex, np.generic)


def as_column(values: Any) -> Column:
    """A list of lists or of arrays becomes `Ragged`, one of strings `Bytes`, and one of other things an array."""
    if frameworks.is_torch(values):
        return frameworks.on_host(values)
    values = list(values) if isinstance(values, range) else values
    if not isinstance(values, list | tuple):
        return values
    if not values:
        return np.zeros(0, np.int64)
    if isinstance(first := values[0], str | bytes):
        return Bytes.from_list(values)
    if isinstance(first, _NUMBERS) or getattr(first, "ndim", None) == 0:
        return np.array(values)
    if isinstance(first, np.ndarray) or frameworks.is_torch(first):
        arrays = [each if isinstance(each, np.ndarray) else np.asarray(as_column(each)) for each in values]
        filled = [each for each in arrays if len(each)] or arrays  # an empty one has a dtype of no meaning
        return Ragged(np.concatenate(filled), offsets_of(list(map(len, arrays))))
    if isinstance(first, list | tuple | range):
        return Ragged(as_column(list(chain.from_iterable(values))), offsets_of(list(map(len, values))))
    return np.fromiter(values, object, len(values))


def as_ragged(column: Column) -> Ragged | None:
    """An array's rows count as lists. None for a column of single values."""
    if isinstance(column, np.ndarray) and column.ndim > 1:
        values = column.reshape(column.shape[0] * column.shape[1], *column.shape[2:])
        return Ragged(values, np.arange(len(column) + 1) * column.shape[1])
    return column if isinstance(column, Ragged) else None


def concat_alike(parts: Sequence[Columns]) -> Columns:
    """Like `concat`, for parts that Python code made: lists may have had one length by chance, or no values."""
    if len(parts) == 1 or any(part.keys() != parts[0].keys() for part in parts):
        return concat(parts)
    columns = {name: _alike([part[name] for part in parts]) for name in parts[0]}
    return concat([dict(zip(columns, each, strict=True)) for each in zip(*columns.values(), strict=True)])


def _alike(parts: list[Column]) -> list[Column]:
    if all(isinstance(part, np.ndarray) and part.shape[1:] == parts[0].shape[1:] for part in parts):
        kinds = {part.dtype.kind for part in parts}
        dtype = np.result_type(*parts) if len(kinds) == 1 and kinds <= set("SU") else None
        return parts if dtype is None else [part.astype(dtype) for part in parts]
    lists = [each for part in parts if (each := as_ragged(part)) is not None]
    if len(lists) < len(parts):
        return parts
    nothing = next((each.values for each in lists if len(each.values)), lists[0].values)[:0]
    return [each if len(each.values) else Ragged(nothing, each.offsets) for each in lists]
