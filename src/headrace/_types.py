"""Type aliases shared across the package."""

from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Ints: TypeAlias = NDArray[np.int64]
Keys: TypeAlias = NDArray[np.uint64]
Json: TypeAlias = Any

# An array, a Ragged or a Bytes, with one entry per record.
Column: TypeAlias = Any
Columns: TypeAlias = dict[str, Column]

# The choices of options that several functions take.
Framework: TypeAlias = Literal["numpy", "torch", "jax", "arrow"]
Partition: TypeAlias = Literal["bytes", "records", "files"]
Uneven: TypeAlias = Literal["allow", "drop", "pad", "share"]
Keep: TypeAlias = Literal["first", "last"]
WrittenFormat: TypeAlias = Literal["tfrecord", "parquet", "block"]
ReadFormat: TypeAlias = Literal[WrittenFormat, "jsonl", "csv", "arrow", "tar"]
