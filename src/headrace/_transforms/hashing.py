"""Hashed ids."""

from collections.abc import Iterable, Mapping
from functools import partial

import numpy as np

from headrace._columns.hashing import hash_column
from headrace._errors import UsageError
from headrace._transforms.columns import Transform, column_names, column_of, count_for_each, map_values
from headrace._types import Column, Columns, Ints


def hash_ids(columns: str | Iterable[str], buckets: int | Iterable[int] | Mapping[str, int]) -> Transform:
    """Returns a transform that replaces each integer or string by an int64 from 0 to `buckets` - 1.

    That is its XXH64 with seed 0, modulo `buckets`, in every release. An integer of any width counts as its eight
    little-endian bytes, and text as its UTF-8. `buckets` is one number, or a list or a dict with one for each column.
    """
    counts = count_for_each("buckets", buckets, column_names(columns), 1)
    if max(counts.values()) > 2**63:
        raise UsageError(f"buckets must be at most 2**63, so that ids fit int64, not {max(counts.values())}.")
    return partial(_hash_ids, counts)


def _hash_ids(buckets: dict[str, int], batch: Columns) -> Columns:
    hashed = {name: map_values(column_of(batch, name), partial(_ids, name, count)) for name, count in buckets.items()}
    return batch | hashed


def _ids(name: str, buckets: int, values: Column) -> Ints:
    return hash_column(name, values, buckets=buckets).view(np.int64)
