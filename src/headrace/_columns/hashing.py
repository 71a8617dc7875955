"""The hash of ids. Users' embedding tables and holdouts rest on it, so it must never change."""

import numpy as np

from headrace._columns.ragged import Bytes, as_flat
from headrace._errors import SchemaError
from headrace._native import hashing as kernels
from headrace._types import Column, Keys


def hash_column(name: str, column: Column, seed: int = 0, *, buckets: int = 0) -> Keys:
    """XXH64 of each integer or string, in the column's shape, and modulo `buckets` if they are given.

    An integer of any width counts as its eight little-endian bytes, and text as its UTF-8.
    """
    values, seed = as_flat(column), seed % 2**64
    if isinstance(values, Bytes):
        data, offsets = np.ascontiguousarray(values.values), np.ascontiguousarray(values.offsets, np.int64)
        return kernels.hash_strings(data, offsets, seed, buckets).reshape(getattr(column, "shape", len(values)))
    if not isinstance(values, np.ndarray) or (values.dtype.kind not in "biu" and values.size):
        found = values.dtype if isinstance(values, np.ndarray) else type(values).__name__
        raise SchemaError(
            f"Only integers and strings can be hashed, but column {name!r} is {found}. Give it a spec such as "
            'hr.Fixed("int64") or hr.Fixed("bytes").',
            feature=name,
        )
    return kernels.hash_integers(np.ascontiguousarray(values, np.int64), seed, buckets).reshape(values.shape)
