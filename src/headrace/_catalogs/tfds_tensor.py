"""The ways in which TFDS stores a tensor that no public spec reads."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from zlib_ng import zlib_ng

from headrace._columns import Bytes, Ragged, offsets_of
from headrace._features.base import BadRows, DrawKeys, Request, Spec, Stored, refuse, rows_holding
from headrace._features.composite import Partition, Partitioned
from headrace._features.dtypes import numpy_dtype
from headrace._features.specs import Fixed
from headrace._features.tensor import Tensor
from headrace._limits import RECORD_BYTES
from headrace._types import Column, Columns, Ints


@dataclass(frozen=True, repr=False)
class TfdsTensor(Spec):
    """A tensor of `shape` in sequences of `lengths`. The column has a `Ragged` level for each size that varies."""

    dtype: str
    shape: tuple[int | None, ...]
    lengths: tuple[int | None, ...]
    encoding: str  # "none" for numbers in a list; "bytes" or "zlib" for a string that holds the array

    def __repr__(self) -> str:
        return f"<TFDS tensor of {self.dtype}, shape {(*self.lengths, *self.shape)}>"

    def _stored(self, key: str, dtype: str, shape: tuple[int | None, ...]) -> Spec:
        """Reads a list of numbers or strings that has `shape` in each step of the sequences."""
        whole, nested = (*self.lengths, *shape), len(self.lengths) > 1
        if None not in whole:
            return Fixed(dtype, whole, key=key)
        rows = [Partition("RowLengths", f"{key}/ragged_row_lengths_{level}") for level in range(len(self.lengths) - 1)]
        inner = [Partition("UniformRowLength", size) for size in (shape if nested else whole[1:]) if size]
        return Partitioned(dtype, f"{key}/ragged_flat_values" if nested else key, (*rows, *inner))

    def _parts(self, name: str) -> list[Spec]:
        if self.encoding == "none":
            return [self._stored(name, "int64" if self.dtype == "uint64" else self.dtype, self.shape)]
        if self.shape.count(None) < 2:
            return [self._stored(name, "bytes", ())]
        return [self._stored(f"{name}/value", "bytes", ()), self._stored(f"{name}/shape", "int64", (len(self.shape),))]

    def _requests(self, name: str) -> list[Request]:
        return [request for part in self._parts(name) for request in part._requests(name)]

    def _build(self, name: str, stored: Sequence[Stored], draw_keys: DrawKeys) -> Columns:
        answers = iter(stored)
        built = [
            part._build(name, [next(answers) for _ in part._requests(name)], draw_keys) for part in self._parts(name)
        ]
        column, levels = _unnested(built[0][name])
        if self.encoding == "none":
            column = column.view(np.uint64) if self.dtype == "uint64" else column  # which is stored as its bits
        else:
            try:
                column = self._arrays(name, column, _unnested(built[1][name])[0] if built[1:] else None)
            except BadRows as bad:
                for offsets in reversed(levels):
                    bad.rows = rows_holding(bad.rows, offsets)
                raise
        for offsets in reversed(levels):
            column = Ragged(column, offsets)
        return {name: column}

    def _arrays(self, name: str, strings: Bytes, shapes: Ints | None) -> Column:
        if self.encoding == "zlib":
            strings = Bytes.from_list([_inflated(name, row, each) for row, each in enumerate(strings.tolist())])
        dtype, sizes = numpy_dtype(self.dtype), strings.lengths
        if shapes is None:
            unit = dtype.itemsize * math.prod(size for size in self.shape if size is not None)
            shapes = np.empty((len(sizes), len(self.shape)), np.int64)
            for axis, size in enumerate(self.shape):
                shapes[:, axis] = sizes // max(unit, 1) if size is None else size
        shapes = shapes.reshape(len(sizes), len(self.shape))
        wrong = (shapes < 0).any(axis=1) | (shapes.prod(axis=1, dtype=float) * dtype.itemsize != sizes)
        refuse(wrong, name, lambda row: f"holds {sizes[row]} bytes, which do not make a {self!r}.")
        flat = strings.values != 0 if self.dtype == "bool" else np.require(strings.values.view(dtype), None, ("A", "W"))
        listed = Ragged(shapes.reshape(-1), offsets_of(np.full(len(sizes), len(self.shape))))
        return Tensor(self.dtype, self.shape)._arrange(name, flat, listed)[name]


def _unnested(column: Column) -> tuple[Column, list[Ints]]:
    levels = []
    while isinstance(column, Ragged):
        levels.append(column.offsets)
        column = column.values
    return column, levels


def _inflated(name: str, row: int, data: bytes) -> bytes:
    stream = zlib_ng.decompressobj()
    try:
        inflated = stream.decompress(data, RECORD_BYTES.value)
    except zlib_ng.error as error:  # type: ignore[misc]  # mistyped in its stub
        raise BadRows(row, name, f"is not a zlib stream ({error}).", corrupt=True) from None
    if not stream.eof:
        raise BadRows(row, name, f"is cut short, or inflates to too many bytes. {RECORD_BYTES.advice}", corrupt=True)
    return inflated
