"""INT96 timestamps, as Spark and Impala write them.

They hold any day to the nanosecond, and no Arrow type does. pyarrow reads them as nanoseconds, and wraps those outside
the years 1677 to 2262 without a word. So they are also read as microseconds, which replace a column that has such days.
"""

from typing import Any

import numpy as np
import pyarrow as pa

from headrace._decoders.arrow.leaves import leaves_of
from headrace._decoders.arrow.survey import gather_leaves

_LAST_MICROSECOND = np.iinfo(np.int64).max // 1000  # that nanoseconds can count


def with_far_dates(batch: Any, coarse: Any) -> Any:
    """`coarse` has the same rows of those columns that hold INT96, in microseconds."""
    for field, column in zip(coarse.schema, coarse.columns, strict=True):
        index = batch.schema.get_field_index(field.name)
        if index < 0:  # several have that name, so none can be asked for
            continue
        micro, nano = _times(column, batch.column(index))
        if ((micro > _LAST_MICROSECOND) | (micro < -_LAST_MICROSECOND)).any():
            if (micro * 1000 != nano).any():  # both sides wrap alike
                raise pa.ArrowNotImplementedError(
                    f"column {field.name!r} has both nanoseconds and days outside the years 1677 to 2262, and no one "
                    "unit holds both"
                )
            batch = batch.set_column(index, field, column)
    return batch


def _times(coarse: Any, fine: Any) -> list[Any]:
    """The values of the leaves in which the two arrays' types differ."""
    batches = [pa.record_batch([array], [""]) for array in (coarse, fine)]
    pairs = zip(*(leaves_of(batch.schema) for batch in batches), strict=True)
    leaves = [leaf for leaf, other in pairs if leaf.type != other.type]
    return [
        np.concatenate([levels[-1][1].view(np.int64) for levels in gather_leaves(batch, leaves)]) for batch in batches
    ]
