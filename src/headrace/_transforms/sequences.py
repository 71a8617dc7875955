"""Transforms that give sequences a fixed shape."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, get_args

import numpy as np

from headrace._columns import Bytes, Ragged, cut
from headrace._errors import SchemaError, UsageError, check_choice, check_count
from headrace._features.dtypes import constant, dtype_name, numpy_dtype
from headrace._transforms.columns import Transform, column_of, map_values, take_rows, wrong_column
from headrace._types import Array, Column, Columns, Keep


def pad_tokens(
    column: str,
    length: int,
    *,
    pad: int = 0,
    start: int | None = None,
    end: int | None = None,
    keep: Keep = "first",
    mask: str | None = None,
) -> Transform:
    """Returns a transform that makes a column of token lists an array `[B, length]`.

    Each row is `start`, the "first" or "last" tokens that fit, `end`, and then `pad`. `mask` names an extra bool
    column that is false at the padding.
    """
    check_choice("keep", keep, get_args(Keep))
    length = check_count("length", length, max((start is not None) + (end is not None), 1))
    return partial(_pad_tokens, column, length, pad, start, end, keep, mask)


def _pad_tokens(
    name: str, length: int, pad: int, start: int | None, end: int | None, keep: Keep, mask: str | None, batch: Columns
) -> Columns:
    tokens = column_of(batch, name)
    if isinstance(tokens, np.ndarray) and tokens.ndim == 2:
        tokens = Ragged(tokens.reshape(-1), np.arange(len(tokens) + 1) * tokens.shape[1])
    if not (isinstance(tokens, Ragged) and isinstance(tokens.values, np.ndarray) and tokens.values.ndim == 1):
        raise wrong_column(name, tokens, "pad_tokens", "one list of numbers for each record")
    dtype, before, after = tokens.values.dtype, int(start is not None), int(end is not None)
    room, filler = length - before - after, constant("pad", pad, dtype.name)
    padded = np.full((len(tokens), length), filler, dtype)
    padded[:, before : before + room] = tokens.to_padded(room, filler, keep)
    ends = before + tokens.lengths.clip(max=room)
    if start is not None:
        padded[:, 0] = constant("start", start, dtype.name)
    if end is not None:
        padded[np.arange(len(padded)), ends] = constant("end", end, dtype.name)
    return batch | {name: padded} | ({} if mask is None else {mask: np.arange(length) < ends[:, None] + after})


def bytes_to_ints(column: str, width: int, *, dtype: Any = "int32") -> Transform:
    """Returns a transform that makes byte strings an array `[B, width]` of their bytes, cut or padded with zeros."""
    name = dtype_name(dtype)
    if name == "bytes" or not np.can_cast(np.uint8, numpy_dtype(name)):
        raise UsageError(f"dtype must be able to hold 0 to 255, not {dtype!r}.")
    return partial(_bytes_to_ints, column, check_count("width", width, 1), name)


def _bytes_to_ints(name: str, width: int, dtype: str, batch: Columns) -> Columns:
    def convert(strings: Any) -> Array:
        if not isinstance(strings, Bytes):
            raise wrong_column(name, strings, "bytes_to_ints", "byte strings")
        return np.asarray(Ragged(strings.values, strings.offsets).to_padded(width), numpy_dtype(dtype))

    return batch | {name: map_values(column_of(batch, name), convert)}


def split_records(parts: int, columns: Sequence[str]) -> Transform:
    """Returns a transform that cuts each record into `parts` records, and so yields `parts` batches of the same size.

    Each of `columns` is `[B, N, ...]`, or a `Ragged` whose lengths `parts` divides, and is cut into consecutive runs.
    Other columns are repeated. A record's parts follow each other.
    """
    names = [columns] if isinstance(columns, str) else list(columns)
    return partial(_split_records, check_count("parts", parts, 1), names)


def _split_records(parts: int, names: list[str], batch: Columns) -> Iterator[Columns]:
    split = {name: _split(name, column_of(batch, name), parts) for name in names}
    rows = len(next(iter(batch.values())))
    repeats = np.arange(rows).repeat(parts)
    columns = {name: split[name] if name in split else take_rows(batch[name], repeats) for name in batch}
    yield from cut(columns, 0, rows, parts)


def _split(name: str, column: Column, parts: int) -> Column:
    if not isinstance(column, Ragged) and getattr(column, "ndim", 0) < 2:
        raise wrong_column(name, column, "split_records", "a sequence for each record")
    lengths = column.lengths if isinstance(column, Ragged) else np.array(column.shape[1:2])
    if len(odd := lengths[lengths % parts != 0]):
        raise SchemaError(f"Column {name!r} has a record of {odd[0]} entries, not {parts} equal parts.", feature=name)
    if isinstance(column, Ragged):
        return Ragged(column.values, np.append(0, (lengths // parts).repeat(parts).cumsum()))
    return column.reshape(len(column) * parts, column.shape[1] // parts, *column.shape[2:])
