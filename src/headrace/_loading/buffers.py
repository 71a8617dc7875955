"""Columns that grow to any length without ever being held twice."""

import math
import mmap
from contextlib import suppress
from typing import Any

import numpy as np

from headrace._columns import Bytes, Ragged
from headrace._columns.ops import concat_column
from headrace._types import Array, Column

_SMALLEST = 64 << 10
_PIECE = 8 << 20  # moved at a time
_HUGE_FROM = 8 << 20  # huge pages fault far faster, but each of many small columns could waste most of one


class _Pages:
    """Anonymous memory, of which only the pages written take room."""

    def __init__(self, size: int) -> None:
        self.map = mmap.mmap(-1, max(size, _SMALLEST), flags=mmap.MAP_PRIVATE)

    def grow(self, size: int, used: int) -> None:
        try:
            self.map.resize(size)
        except (SystemError, OSError, AttributeError):  # only Linux can move pages
            larger = _Pages(size)
            self.drain_into(larger.octets(0, used))
            self.map = larger.map
        if size >= _HUGE_FROM:
            with suppress(AttributeError, OSError):
                self.map.madvise(mmap.MADV_HUGEPAGE)

    def octets(self, start: int, size: int) -> Array:
        return np.frombuffer(self.map, np.uint8, size, start)

    def drain_into(self, to: Array) -> None:
        for start in range(0, len(to), _PIECE):
            size = min(_PIECE, len(to) - start)
            to[start : start + size] = self.octets(start, size)
            self.map.madvise(mmap.MADV_DONTNEED, start, size)


class ArrayBuffer:
    def __init__(self, dtype: Any, inner: tuple[int, ...] = ()) -> None:
        self.dtype, self.inner, self.rows = np.dtype(dtype), inner, 0
        self._row_bytes = math.prod(inner) * self.dtype.itemsize
        self._pages = _Pages(0)

    def _room(self, rows: int) -> Array:
        used, size = self.rows * self._row_bytes, rows * self._row_bytes
        if used + size > len(self._pages.map):
            # Doubling wastes only addresses, but a system that counts those would refuse the largest tables.
            wanted = used + size + min(max(used, size), max(used // 8, 256 << 20))
            self._pages.grow(wanted + -wanted % _SMALLEST, used)
        self.rows += rows
        return self._pages.octets(used, size)

    def add(self, column: Array) -> None:
        self._room(len(column)).view(self.dtype).reshape(column.shape)[...] = column

    def absorb(self, other: "ArrayBuffer") -> None:
        """Moves the rows of `other`, which is alike, to the end."""
        other.drain_into(self._room(other.rows))

    def drain_into(self, octets: Array) -> None:
        """Moves the rows to memory of exactly their size."""
        self._pages.drain_into(octets)
        self.rows = 0

    def finish(self) -> Array:
        values: Array = self._pages.octets(0, self.rows * self._row_bytes).view(self.dtype)
        return values.reshape((self.rows, *self.inner))


class _RowsBuffer:
    def __init__(self, example: Ragged | Bytes) -> None:
        self._type, self._values, self._offsets = type(example), buffer_for(example.values), ArrayBuffer(np.int64)
        self._offsets.add(np.zeros(1, np.int64))
        self._end = 0

    def add(self, column: Ragged | Bytes) -> None:
        self._offsets.add(column.offsets[1:] + self._end)
        self._values.add(column.values)
        self._end += len(column.values)

    def finish(self) -> Column:
        return self._type(self._values.finish(), self._offsets.finish())


class _PartsBuffer:
    """For Python objects, and for columns that are joined without a copy."""

    def __init__(self) -> None:
        self._parts: list[Column] = []

    def add(self, column: Column) -> None:
        self._parts.append(column)

    def finish(self) -> Column:
        return concat_column("", self._parts)


def buffer_for(example: Column) -> Any:
    """An empty buffer for columns like this one. `add` each, then call `finish` once."""
    if isinstance(example, np.ndarray) and not example.dtype.hasobject:
        return ArrayBuffer(example.dtype, example.shape[1:])
    return _RowsBuffer(example) if isinstance(example, Ragged | Bytes) else _PartsBuffer()
