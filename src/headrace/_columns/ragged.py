"""Columns whose entries differ in length."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any, get_args

import numpy as np

from headrace._columns import frameworks
from headrace._columns.runs import copy_runs, empty_array, spread
from headrace._errors import UsageError, check_choice, check_count
from headrace._types import Array, Column, Ints, Keep


def offsets_of(lengths: Any) -> Ints:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


class _Rows:
    """Flat values, and the offset at which each row starts."""

    __slots__ = ("offsets", "values")

    def __init__(self, values: Any, offsets: Any) -> None:
        self.values = values
        self.offsets = offsets

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def lengths(self) -> Any:
        """The length of each row."""
        return self.offsets[1:] - self.offsets[:-1]

    def __iter__(self) -> Iterator[Any]:
        return (self._row(start, stop) for start, stop in pairwise(self.offsets.tolist()))

    def __getitem__(self, index: Any) -> Any:
        """One row for an integer; a column of the same type for a slice, a mask or a list of indices."""
        if isinstance(index, slice):
            start, stop, step = index.indices(len(self))
            if step != 1:
                return self._take(np.arange(start, stop, step))
            offsets = self.offsets[start : max(start, stop) + 1]
            return type(self)(self.values[int(offsets[0]) : int(offsets[-1])], offsets - offsets[0])
        if isinstance(index, list) or getattr(index, "ndim", 0) > 0:
            return self._take(np.arange(len(self))[index if isinstance(index, list) else frameworks.on_host(index)])
        row = operator.index(index)
        if not -len(self) <= row < len(self):
            raise IndexError(f"row {row} is out of range for {len(self)} rows")
        row %= len(self)
        return self._row(int(self.offsets[row]), int(self.offsets[row + 1]))

    def _row(self, start: int, stop: int) -> Any:
        return self.values[start:stop]

    def _take(self, rows: Ints) -> Any:
        old = frameworks.on_host(self.offsets)
        starts = old[rows]
        counts = old[rows + 1] - starts
        offsets = offsets_of(counts)
        if isinstance(self.values, np.ndarray):
            values = empty_array((int(offsets[-1]), *self.values.shape[1:]), self.values.dtype)
            copy_runs(self.values, values, starts, offsets[:-1], counts)
        else:
            values = self.values[spread(starts, counts)]
        return type(self)(values, frameworks.like(offsets, self.offsets))


class Bytes(_Rows):
    """A column of byte strings: string i is `values[offsets[i]:offsets[i + 1]]`, in one uint8 array."""

    __slots__ = ()

    @classmethod
    def from_list(cls, strings: Iterable[bytes | bytearray | str]) -> Bytes:
        """A column of the given strings. Text is stored as UTF-8."""
        encoded = [each.encode() if isinstance(each, str) else each for each in strings]
        values, offsets = np.frombuffer(bytearray().join(encoded), np.uint8), offsets_of(list(map(len, encoded)))
        if offsets[-1] != len(values):  # the length of an array or a memoryview counts its items
            offsets = offsets_of([memoryview(each).nbytes for each in encoded])
        return cls(values, offsets)

    def _row(self, start: int, stop: int) -> bytes:
        return bytes(self.values[start:stop].data)

    def tolist(self) -> list[bytes]:
        data = self.values.tobytes()
        return [data[start:stop] for start, stop in pairwise(self.offsets.tolist())]

    def decode(self, encoding: str = "utf-8", errors: str = "strict") -> list[str]:
        """The strings as text. The arguments are those of `bytes.decode`."""
        data = self.values.tobytes()
        return [data[start:stop].decode(encoding, errors) for start, stop in pairwise(self.offsets.tolist())]

    def __eq__(self, other: object) -> Any:
        """For each row, whether it equals one string, or the same row of as many strings. Text counts as UTF-8."""
        if isinstance(other, str | bytes | bytearray):
            theirs, rows = Bytes.from_list([other]), np.zeros(len(self), np.int64)
        elif isinstance(theirs := as_flat(other), Bytes):
            if len(theirs) != len(self):
                raise UsageError(
                    f"{len(self)} strings cannot be compared row by row with {len(theirs)}. To look for any of several "
                    "strings, join one comparison for each with |."
                )
            rows = np.arange(len(self))
        else:
            return NotImplemented
        equal = self.lengths == theirs.lengths[rows]
        mine, others = self[equal], theirs[rows[equal]]
        equal[equal] = np.diff(np.searchsorted(np.flatnonzero(mine.values != others.values), mine.offsets)) == 0
        return equal

    def __ne__(self, other: object) -> Any:
        equal = self.__eq__(other)
        return equal if equal is NotImplemented else ~equal

    __hash__ = object.__hash__

    def __contains__(self, string: object) -> bool:
        return isinstance(string, str | bytes | bytearray) and bool((self == string).any())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        """An array of `bytes` objects. Left to itself, NumPy would choose a dtype that drops trailing zeros."""
        if copy is False:
            raise UsageError("Byte strings cannot become a NumPy array without a copy.")
        return np.array(self.tolist(), object if dtype is None else dtype)

    def to_arrow(self) -> Any:
        """A `pyarrow.LargeBinaryArray` over the same memory."""
        import pyarrow as pa

        buffers = [None, *(pa.py_buffer(np.ascontiguousarray(each)) for each in (self.offsets, self.values))]
        return pa.Array.from_buffers(pa.large_binary(), len(self), buffers)

    def __repr__(self) -> str:
        return f"Bytes({len(self)} strings, {len(self.values)} bytes)"


class Ragged(_Rows):
    """A column of lists: row i is `values[offsets[i]:offsets[i + 1]]`.

    `values` is an array, a `Bytes` or another `Ragged`. `offsets` is int64, starts at 0, and has one more entry than
    there are rows.
    """

    __slots__ = ()

    def __init__(self, values: Any, offsets: Any) -> None:
        # Arrays are taken unchecked: batches are cut by the thousand, and a framework may pass placeholders.
        if type(values) is list or type(offsets) is list:
            values, offsets = _from_lists(values, offsets)
        self.values = values
        self.offsets = offsets

    @property
    def row_ids(self) -> Any:
        """The row that each value belongs to."""
        return frameworks.repeat_indices(self.lengths, len(self.values))

    def tolist(self) -> list[Any]:
        values = self.values.tolist()
        return [values[start:stop] for start, stop in pairwise(self.offsets.tolist())]

    def to_padded(self, length: int | None = None, pad: Any = 0, keep: Keep = "first") -> Any:
        """An array `[rows, length, ...]`, padded on the right; `length` defaults to that of the longest row.

        A longer row keeps its "first" or its "last" values. Inner ragged levels are padded to their longest row.
        Byte strings give a `Ragged` whose rows all have that length.
        """
        check_choice("keep", keep, get_args(Keep))
        lengths = self.lengths
        length = self._longest() if length is None else check_count("length", length, 0)
        counts = lengths.clip(max=length)
        starts = self.offsets[:-1] if keep == "first" else self.offsets[1:] - counts
        values = self.values.to_padded(pad=pad) if isinstance(self.values, Ragged) else self.values
        if isinstance(values, _Rows):
            return _pad_strings(values, frameworks.on_host(starts), frameworks.on_host(counts), length, pad or b"")
        if isinstance(pad, np.generic) and pad.dtype.kind in "iuf":
            pad = pad.item()  # NumPy would wrap or cut its own scalars to fit
        if isinstance(pad, float) and not pad.is_integer() and frameworks.holds_integers(values):
            raise UsageError(f"pad is {pad}, which {values.dtype} cannot hold.")
        if isinstance(pad, int | float) and not frameworks.is_in_range(pad, values):
            raise OverflowError(f"pad is {pad}, which {values.dtype} cannot hold.")
        if not isinstance(values, np.ndarray):
            return frameworks.pad_rows(values, starts, counts, length, pad)
        padded = empty_array((len(self) * length, *values.shape[1:]), values.dtype)
        padded[...] = pad
        copy_runs(values, padded, starts, np.arange(len(self)) * length, counts)
        return padded.reshape(len(self), length, *values.shape[1:])

    def to_coo(self) -> tuple[Any, Any, tuple[int, ...]]:
        """Returns `(indices, values, shape)`: for each value its (row, position), and (rows, longest row).

        Each inner ragged level adds one more position, and one more dimension.
        """
        library, rows = frameworks.namespace(self.offsets), self.row_ids
        indices = library.stack([rows, frameworks.arange(len(self.values), rows) - self.offsets[rows]], 1)
        if not isinstance(self.values, Ragged):
            return indices, self.values, (len(self), self._longest())
        inner, values, shape = self.values.to_coo()
        return (
            library.concatenate([indices[inner[:, 0]], inner[:, 1:]], 1),
            values,
            (len(self), self._longest(), *shape[1:]),
        )

    def to(self, device: Any, *, non_blocking: bool = False) -> Ragged:
        """The same column with its tensors on `device`."""
        return self._map_tensors(lambda tensor: tensor.to(device, non_blocking=non_blocking))

    def pin_memory(self) -> Ragged:
        """The same column with its tensors in pinned memory."""
        return self._map_tensors(lambda tensor: tensor.pin_memory())

    def _map_tensors(self, function: Any) -> Ragged:
        if not frameworks.is_torch(self.offsets):
            raise UsageError('This Ragged holds no PyTorch tensors. Load it with to="torch".')
        if isinstance(self.values, Ragged):
            return Ragged(self.values._map_tensors(function), function(self.offsets))
        return Ragged(self.values if isinstance(self.values, Bytes) else function(self.values), function(self.offsets))

    def _longest(self) -> int:
        return int(self.lengths.max()) if len(self) else 0

    def __repr__(self) -> str:
        if not hasattr(self.offsets, "__len__"):  # a pytree of something other than arrays
            return f"Ragged({self.values!r}, {self.offsets!r})"
        return f"Ragged({len(self)} rows, {len(self.values)} values of {getattr(self.values, 'dtype', self.values)})"


def as_flat(column: Any) -> Any:
    """What Python datasets make of strings becomes `Bytes`, and of numbers a NumPy array. Anything else stays."""
    if isinstance(column, np.ndarray) and column.dtype.kind in "OSUT":
        column = column.reshape(-1).tolist()
    if not isinstance(column, list | tuple):
        return frameworks.on_host(column) if frameworks.is_torch(column) else column
    if all(isinstance(each, str | bytes) for each in column):
        return Bytes.from_list(column)
    return np.array(column) if all(isinstance(each, int | np.integer) for each in column) else column


def spread_over(column: Column, present: Array) -> Column:
    """`column` has an entry for each true flag. The result also has filler for each false one."""
    if isinstance(column, np.ndarray):
        filled = np.zeros((len(present), *column.shape[1:]), column.dtype)
        filled[present] = column
        return filled
    return type(column)(column.values, offsets_of(spread_over(column.lengths, present)))


def _from_lists(values: Any, offsets: Any) -> tuple[Any, Ints]:
    if isinstance(values, list):
        values = Bytes.from_list(values) if values and isinstance(values[0], bytes | str) else np.asarray(values)
    bounds = np.asarray(offsets)
    is_list = bounds.ndim == 1 and len(bounds) > 0 and bounds.dtype.kind in "iu"
    if not is_list or bounds[0] != 0 or bounds[-1] != len(values) or (bounds[1:] < bounds[:-1]).any():
        raise UsageError(f"offsets must be whole numbers that rise from 0 to the number of values, {len(values)}.")
    return values, bounds.astype(np.int64)


def _pad_strings(values: _Rows, starts: Array, counts: Array, length: int, pad: bytes | str) -> Ragged:
    places = np.arange(length)
    indices = np.where(places < counts[:, None], starts[:, None] + places, len(values)).reshape(-1)
    return Ragged(_with_filler(values, 1, pad)[indices], np.arange(len(starts) + 1) * length)


def _with_filler(values: Any, count: int, pad: bytes | str) -> Any:
    """`values`, which holds strings in rows of equal length, followed by `count` rows of `pad`."""
    if isinstance(values, Bytes):
        filler = Bytes.from_list([pad] * count)
        inner, ends = np.concatenate([values.values, filler.values]), filler.offsets[1:]
    else:
        width = values._longest()
        inner, ends = _with_filler(values.values, count * width, pad), np.arange(1, count + 1) * width
    return type(values)(inner, np.concatenate([values.offsets, ends + values.offsets[-1]]))
