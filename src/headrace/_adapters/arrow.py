"""Batches as Arrow record batches."""

from collections.abc import Callable
from typing import Any

import pyarrow as pa

from headrace._decoders.arrow.arrays import to_array
from headrace._decoders.arrow.carried import ArrowColumn, whole_batch
from headrace._errors import UsageError
from headrace._types import Column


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
