"""Columns as Arrow arrays."""

from typing import Any

import numpy as np
import pyarrow as pa

from headrace._columns import Bytes, Ragged
from headrace._decoders.arrow.carried import ArrowColumn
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
