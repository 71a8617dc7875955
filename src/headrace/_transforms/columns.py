"""What the transforms share."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np

from headrace._columns import Bytes, Ragged, offsets_of
from headrace._errors import SchemaError, UsageError, check_count
from headrace._types import Array, Column, Columns

Transform: TypeAlias = Callable[..., Any]


def column_of(batch: Columns, name: str) -> Column:
    if not isinstance(batch, Mapping):
        raise SchemaError(f"A transform needs a dict with the column {name!r}, not a {type(batch).__name__}.")
    if name not in batch:
        raise SchemaError(f"A transform needs the column {name!r}, but the batch has {list(batch)}.", feature=name)
    return batch[name]


def column_names(columns: str | Iterable[str]) -> list[str]:
    """From one name or several."""
    names = [columns] if isinstance(columns, str) else list(columns)
    if not names or len(set(names)) < len(names):
        raise UsageError(f"columns must be a name or a list of different names, not {columns!r}.")
    return names


def count_for_each(argument: str, value: Any, names: list[str], least: int) -> dict[str, int]:
    """From one whole number for all the columns, or a list or a dict with one for each."""
    if not isinstance(value, Mapping):
        values = list(value) if np.ndim(value) else [value] * len(names)
        if len(values) != len(names):
            raise UsageError(f"{argument} has {len(values)} entries for {len(names)} columns. Give one for each.")
        value = dict(zip(names, values, strict=True))
    if value.keys() != set(names):
        raise UsageError(f"{argument} must have an entry for each of {names} and no other, but it has {list(value)}.")
    return {name: check_count(argument, value[name], least) for name in names}


def take_rows(column: Column, rows: Array) -> Column:
    return [column[row] for row in rows] if isinstance(column, list) else column[rows]


def map_values(column: Column, function: Callable[[Any], Any]) -> Column:
    """Applies `function` to the flat values under any ragged levels. A Python dataset's strings become `Bytes`."""
    if isinstance(column, list) and all(isinstance(each, str | bytes) for each in column):
        return function(Bytes.from_list(column))
    if isinstance(column, list) and all(isinstance(each, list) for each in column):
        values = map_values([value for row in column for value in row], function)
        return Ragged(values, offsets_of(list(map(len, column))))
    return (
        Ragged(map_values(column.values, function), column.offsets) if isinstance(column, Ragged) else function(column)
    )


def wrong_column(name: str, column: Column, transform: str, needed: str) -> SchemaError:
    found = f"{column.dtype} of shape {column.shape}" if isinstance(column, np.ndarray) else type(column).__name__
    return SchemaError(f"{transform} needs {needed}, but column {name!r} is {found}.", feature=name)
