"""What the decoders of serialized records share: laying out dense columns, and building the other specs."""

import math
from abc import ABC, abstractmethod
from collections import defaultdict
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from headrace import _native
from headrace._columns import Bytes, nbytes
from headrace._features import problems
from headrace._features.base import BadRows, Dense, DensePart, DrawKeys, Request, Spec, Stored, rows_holding
from headrace._features.dtypes import convert, is_float, numpy_dtype
from headrace._features.survey import key_name
from headrace._types import Column, Columns, Ints

Fault = tuple[int, int, int, int]  # kind, row, field (-1 for the whole record), what was found

_NUMBERS = {number.name.lower(): number for number in _native.Number}
_CACHE_LINE = 64


def _carrier(dtype: str) -> str:
    """The dtype that the kernel writes for `dtype`."""
    if dtype in ("float16", "bfloat16", "complex64"):
        return "float32"
    return dtype if dtype in _NUMBERS else "float64" if is_float(dtype) else "int64"


class _Field(NamedTuple):
    request: Request
    dtype: str  # of the column, which for a part of a Concat is not the request's
    size: int


class _Block(NamedTuple):
    """Dense columns of one dtype and shape. They lie evenly spaced, so one array yields them all."""

    dtype: str
    shape: tuple[int, ...]
    names: list[str]
    row_bytes: int


class _Place(NamedTuple):
    """Where a block lies, for some number of rows."""

    names: list[str]
    shape: tuple[int, ...]
    carrier: np.dtype[Any]
    start: int
    strides: tuple[int, ...]
    narrower: str | None  # the dtype to convert to


class KernelDecoder(ABC):
    """With `watch`, `decode` also returns the keys that no spec reads."""

    def __init__(self, features: dict[str, Spec], *, watch: bool = False) -> None:
        self._no_columns: Columns = dict.fromkeys(features)  # only fixes their order
        self._fields: list[_Field] = []
        self._described: list[tuple[Any, ...]] = []
        self._listed: list[tuple[str, Spec, list[Request]]] = []
        grouped: defaultdict[tuple[str, tuple[int, ...]], dict[str, Dense]] = defaultdict(dict)
        for name, spec in features.items():
            dense = spec._dense(name)
            if dense is not None and dense.dtype in _NUMBERS:
                grouped[dense.dtype, dense.shape][name] = dense
            else:
                self._listed.append((name, spec, spec._requests(name)))
                for request in self._listed[-1][2]:
                    self._add_field(DensePart(request, 0, None), request.dtype)
        self._blocks: list[_Block] = []
        for (dtype, shape), columns in grouped.items():
            self._add_block(dtype, shape, columns)
        self._lay_out = lru_cache(8)(partial(_lay_out, self._blocks))
        self._kernel = self._make_kernel(self._described, watch)
        self._described.clear()

    @abstractmethod
    def _make_kernel(self, fields: list[tuple[Any, ...]], watch: bool) -> Any: ...

    @abstractmethod
    def _stored_as(self, request: Request) -> tuple[Any, ...]:
        """How the kernel's description of a field starts."""

    @abstractmethod
    def _bad_rows(self, faults: list[Fault]) -> BadRows: ...

    def _add_block(self, dtype: str, shape: tuple[int, ...], columns: dict[str, Dense]) -> None:
        width = numpy_dtype(_carrier(dtype)).itemsize
        first, row_bytes = sum(len(block.names) for block in self._blocks), math.prod(shape) * width
        for column, dense in enumerate(columns.values(), first):
            offset = 0
            for part in dense.parts:
                self._add_field(part, dtype, column, offset, row_bytes)
                offset += part.size * width
        self._blocks.append(_Block(dtype, shape, list(columns), row_bytes))

    def _add_field(self, part: DensePart, dtype: str, column: int = -1, offset: int = 0, stride: int = 0) -> None:
        request = part.request
        number = _NUMBERS[dtype if dtype in _NUMBERS else _carrier(dtype)]
        default = None if part.default is None else part.default.astype(_carrier(dtype)).tobytes()
        self._described.append((*self._stored_as(request), number, column, part.size, offset, stride, default))
        self._fields.append(_Field(request, dtype, part.size))

    def decode(
        self, chunks: list[_native.Records], refs: Ints, draw_keys: DrawKeys, *, all_faults: bool = False
    ) -> tuple[Columns, list[str]]:
        """Raises `BadRows`: for all rows that the kernel refuses if `all_faults`, else for the first."""
        columns, lists, faults, unknown = self._run(chunks, refs, all_faults)
        if faults:
            raise self._bad_rows(faults)
        if self._listed:
            answers = iter(lists)
            for name, spec, requests in self._listed:
                columns |= spec._build(name, [_stored(request, *next(answers)) for request in requests], draw_keys)
        return columns, list(map(key_name, unknown))

    def row_bytes(self, sample: _native.Records) -> float:
        """Roughly the memory that one decoded record takes, judging by `sample`."""
        size: float = sum(block.row_bytes * len(block.names) for block in self._blocks)
        if self._listed and (rows := min(len(sample), 256)):
            lists = self._run([sample], np.arange(rows), True)[1]
            size += sum(nbytes(values) + nbytes(offsets) for values, _, offsets, _, _ in lists) / rows
        return size + sum(spec._extra_bytes() for _, spec, _ in self._listed)

    def _run(self, chunks: list[_native.Records], refs: Ints, all_faults: bool) -> tuple[Columns, Any, Any, Any]:
        size, starts, places = self._lay_out(len(refs))
        memory = _native.allocate(size)
        lists, faults, unknown = self._kernel.decode(chunks, refs, memory, starts, all_faults)
        columns = self._no_columns.copy()
        for names, shape, carrier, start, strides, narrower in () if faults else places:
            arrays = np.ndarray(shape, carrier, memory, start, strides)
            columns.update(zip(names, convert(arrays, narrower)[0] if narrower else arrays, strict=True))
        return columns, lists, faults, unknown


def _lay_out(blocks: list[_Block], rows: int) -> tuple[int, Ints, list[_Place]]:
    """The bytes that all dense columns take, where each starts, and the array of each block."""
    size, starts, places = 0, list[int](), []
    for dtype, shape, names, row_bytes in blocks:
        carrier = numpy_dtype(_carrier(dtype))
        # An odd number of cache lines apart, so that one row of many columns does not crowd one cache set.
        spacing = (-(-rows * row_bytes // _CACHE_LINE) | 1) * _CACHE_LINE
        strides = (spacing, *(carrier.itemsize * math.prod(shape[axis:]) for axis in range(len(shape) + 1)))
        narrower = None if _carrier(dtype) == dtype else dtype
        places.append(_Place(names, (len(names), rows, *shape), carrier, size, strides, narrower))
        starts += range(size, size + spacing * len(names), spacing)
        size += spacing * len(names)
    return size, np.array(starts, np.int64), places


def _stored(request: Request, data: Any, ends: Ints | None, offsets: Ints, steps: Ints | None, present: Any) -> Stored:
    values: Column
    if ends is not None:
        values = Bytes(data, ends)
    else:
        carried = data.view(_carrier(request.dtype))
        values, changed = convert(carried, request.dtype)
        if changed is not None:
            entries = rows_holding(np.flatnonzero(changed), offsets)
            rows = entries if steps is None else rows_holding(entries, steps)
            raise BadRows(rows, request.key, problems.inexact(request.dtype, carried[changed][0]))
    return Stored(values, offsets, present.view(bool), steps)
