"""Batches as Arrow record batches."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from headrace._columns import Bytes, Ragged
from headrace._decoders.arrow.carried import ArrowColumn, whole_batch
from headrace._errors import UsageError
from headrace._types import Column

# Types that Arrow lacks, and one of its own that holds each of their values.
_STAND_INS = {"bfloat16": "float32"}
_STAND_INS |= {f"datetime64[{unit}]": "datetime64[D]" for unit in "YMW"}
_STAND_INS |= {f"datetime64[{unit}]": "datetime64[s]" for unit in "hm"}
_STAND_INS |= {f"timedelta64[{unit}]": "timedelta64[s]" for unit in "WDhm"}


def to_array(column: Column) -> Any:
    if isinstance(column, Bytes):
        return column.to_arrow()
    if isinstance(column, Ragged):
        return pa.LargeListArray.from_arrays(pa.array(column.offsets), to_array(column.values))
    if isinstance(column, ArrowColumn):
        return column.to_arrow()
    if not isinstance(column, np.ndarray):
        return pa.array(column)
    if column.ndim > 1:
        rows, width = column.shape[:2]
        inner = to_array(column.reshape(rows * width, *column.shape[2:]))
        return pa.Array.from_buffers(pa.list_(inner.type, width), rows, [None], children=[inner])
    return pa.array(column.astype(_STAND_INS[column.dtype.name]) if column.dtype.name in _STAND_INS else column)


def to_record_batch(batch: Any) -> Any:
    if isinstance(batch, pa.RecordBatch | pa.Table):
        return batch
    if not isinstance(batch, dict):
        raise UsageError(f'to="arrow" needs each batch to be a dict of columns, not {type(batch).__name__}.')
    if (whole := whole_batch(batch)) is not None:
        return whole
    return _assembled(pa.RecordBatch, batch, list(map(to_array, batch.values())))


def to_table(columns: dict[str, Column]) -> Any:
    """Columns that are in several pieces stay so."""
    arrays = [each.chunked if isinstance(each, ArrowColumn) else to_array(each) for each in columns.values()]
    return _assembled(pa.Table, columns, arrays)


def _assembled(kind: Any, columns: dict[str, Column], arrays: list[Any]) -> Any:
    fields = (
        pa.field(name, array.type, metadata=column.metadata if isinstance(column, ArrowColumn) else None)
        for (name, column), array in zip(columns.items(), arrays, strict=True)
    )
    return kind.from_arrays(arrays, schema=pa.schema(fields))


def converter(device: None) -> Callable[[Any], Any]:
    return to_record_batch
