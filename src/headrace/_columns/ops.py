"""Selecting, joining and cutting NumPy-backed columns."""

from collections.abc import Sequence
from itertools import pairwise, repeat
from operator import itemgetter
from typing import Any

import numpy as np

from headrace._columns.ragged import Bytes, Ragged, offsets_of
from headrace._columns.runs import empty_array
from headrace._errors import SchemaError
from headrace._native import batches
from headrace._types import Column, Columns

__all__ = ["concat", "cut", "empty_array", "nbytes", "rows_in", "select"]

_FEW_BATCHES = 16  # up to here, slicing each batch costs less than reshaping the column


def rows_in(columns: Columns) -> int:
    return len(next(iter(columns.values()), ()))


def nbytes(column: Column) -> int:
    return int(nbytes(column.values) + column.offsets.nbytes if isinstance(column, Ragged | Bytes) else column.nbytes)


def select(columns: Columns, index: Any) -> Columns:
    if type(index) is not np.ndarray or index.dtype != np.int64 or index.ndim != 1:
        return {name: column[index] for name, column in columns.items()}
    taken = batches.take(columns, np.ascontiguousarray(index))
    return {name: columns[name][index] if column is None else column for name, column in taken.items()}


def concat(parts: Sequence[Columns]) -> Columns:
    if len(parts) == 1:
        return parts[0]
    for part in parts:
        if part.keys() != parts[0].keys():
            odd = sorted(part.keys() ^ parts[0].keys())
            raise SchemaError(f"Only some records of a batch have the columns {odd}. Give all the same features.")
    return {
        name: concat_column(name, [part[name] for part in parts]) if column is None else column
        for name, column in batches.concat(list(parts)).items()
    }


def concat_column(name: str, parts: Sequence[Column]) -> Column:
    first = parts[0]
    for part in parts[1:]:
        if _form(part) != _form(first):
            raise SchemaError(
                f"Column {name!r} is {_form(first)} in some records of a batch and {_form(part)} in others. "
                "Declare it with the same spec everywhere.",
                feature=name,
            )
    if hasattr(first, "joined"):  # a column of another library's arrays
        return first.joined(parts)
    if isinstance(first, Ragged | Bytes):
        lengths = np.concatenate([part.lengths for part in parts])
        return type(first)(concat_column(name, [part.values for part in parts]), offsets_of(lengths))
    return np.concatenate(parts, out=empty_array((sum(map(len, parts)), *first.shape[1:]), first.dtype))


def _form(column: Column) -> tuple[Any, ...]:
    return (column.dtype, *column.shape[1:]) if isinstance(column, np.ndarray) else (type(column).__name__,)


def cut(columns: Columns, start: int, size: int, count: int) -> list[Columns]:
    """`count` consecutive batches of `size` rows, as views that do not overlap."""
    stop, first = start + size * count, next(iter(columns.values()), ())
    if count == 1 and start == 0 and size == len(first):
        return [columns]
    if size and hasattr(first, "cut_all") and (tables := first.cut_all(columns, start, stop, size)):
        return list(tables)  # they are the columns of one table of another library
    if count == 1 or not size:
        return [select(columns, slice(start, stop)) for _ in range(count)]
    # This runs under the GIL for every column, so a plain array costs no call of a Python function.
    if count <= _FEW_BATCHES:
        slices = itemgetter(*map(slice, range(start, stop, size), range(start + size, stop + 1, size)))
        pieces = [
            slices(column) if type(column) is np.ndarray else _cut_column(column, start, size, count)
            for column in columns.values()
        ]
    else:
        rows, shape = slice(start, stop), (count, size)
        pieces = [
            column[rows].reshape(shape + column.shape[1:])
            if type(column) is np.ndarray
            else _cut_column(column, start, size, count)
            for column in columns.values()
        ]
    # An array ends its iteration by raising an error, so none is iterated to its end.
    return list(map(dict, map(zip, repeat(columns, count), zip(*pieces, strict=False))))


def _cut_column(column: Column, start: int, size: int, count: int) -> Any:
    stop = start + size * count
    if not isinstance(column, Ragged | Bytes):
        return [column[first : first + size] for first in range(start, stop, size)]
    bounds = column.offsets[start : stop + 1 : size]
    offsets = np.zeros((count, size + 1), np.int64)
    np.subtract(column.offsets[start + 1 : stop + 1].reshape(count, size), bounds[:-1, None], out=offsets[:, 1:])
    values = column.values
    return map(type(column), [values[low:high] for low, high in pairwise(bounds.tolist())], offsets)
