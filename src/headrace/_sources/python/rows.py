"""Small, alike examples as rows of bytes, which cost far less than a pickle each and can be stacked without a loop.

It covers dicts and tuples of numbers and numeric arrays, and only where the same types and values come back. A row is
the bytes of an example's leaves, one after another.
"""

import json
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from headrace._native import samples
from headrace._types import Array, Json

_WIDEST = 16 << 10  # bytes in a row; larger arrays cross through shared memory
_DEEPEST, _MOST_FIELDS = 6, 256
_PYTHON_NUMBERS = {bool: np.dtype(np.bool_), int: np.dtype(np.int64), float: np.dtype(np.float64)}
_NUMERIC = "?" + np.typecodes["AllInteger"] + np.typecodes["AllFloat"]
_NUMPY_NUMBERS = {np.dtype(code).type for code in _NUMERIC}

_Leaf = tuple[str, tuple[int, ...], int]  # its dtype's code, its shape and its bytes


class _UnlikeError(Exception):
    pass


class ByteRows(NamedTuple):
    layout: str
    table: Array  # uint8, with a row for each example

    def each(self) -> list[tuple[str, bytes]]:
        """Each example as its layout and its bytes."""
        return list(zip(repeat(self.layout), self.table.view(f"V{self.table.shape[1]}").ravel().tolist()))

    def stacked(self) -> Any:
        """What the default collate makes of the examples."""
        return _stacked(*self._columns())

    def examples(self) -> list[Any]:
        return _examples(*self._columns())

    def _columns(self) -> tuple[Json, Iterator[Array]]:
        (tree, leaves), count = _parse(self.layout), len(self.table)
        columns = [np.empty((count, *shape), code) for code, shape, _ in leaves]
        samples.split_rows(self.table, count, columns)
        return tree, iter(columns)


def to_rows(examples: list[Any]) -> ByteRows | None:
    """None if they have no one layout."""
    leaves: list[_Leaf] = []
    try:
        tree = _describe(examples[0] if examples else None, leaves, _DEEPEST)
    except _UnlikeError:
        return None
    if (width := sum(size for _, _, size in leaves)) > _WIDEST:
        return None
    table = np.empty((len(examples), width), np.uint8)
    return ByteRows(json.dumps([tree, leaves]), table) if samples.fill_rows(examples, table) else None


def joined_rows(layout: str, rows: Sequence[bytes]) -> ByteRows:
    return ByteRows(layout, np.frombuffer(b"".join(rows), np.uint8).reshape(len(rows), -1))


def _describe(value: Any, leaves: list[_Leaf], depth: int) -> Json:
    """Adds each leaf, and returns how the leaves make up the value."""
    kind = type(value)
    if kind is dict or kind is tuple:
        if not depth or not 0 < len(value) <= _MOST_FIELDS:
            raise _UnlikeError
        if kind is tuple:
            return [_describe(field, leaves, depth - 1) for field in value]
        if set(map(type, value)) != {str}:
            raise _UnlikeError
        return {key: _describe(field, leaves, depth - 1) for key, field in value.items()}
    if (dtype := _PYTHON_NUMBERS.get(kind)) is not None:
        leaves.append((dtype.char, (), dtype.itemsize))
        return "python"
    if kind not in _NUMPY_NUMBERS and not (kind is np.ndarray and _is_plain(value)):
        raise _UnlikeError
    leaves.append((value.dtype.char, value.shape, value.nbytes))
    return "numpy"


def _is_plain(array: Array) -> bool:
    dtype = array.dtype
    return dtype.type in _NUMPY_NUMBERS and dtype.isnative and dtype.metadata is None and array.ndim * array.size > 0


@lru_cache(256)
def _parse(layout: str) -> Any:
    return json.loads(layout)


def _stacked(tree: Json, columns: Iterator[Array]) -> Any:
    if isinstance(tree, dict):
        return {key: _stacked(field, columns) for key, field in tree.items()}
    return tuple(_stacked(field, columns) for field in tree) if isinstance(tree, list) else next(columns)


def _examples(tree: Json, columns: Iterator[Array]) -> list[Any]:
    if isinstance(tree, dict):
        return list(map(dict, map(zip, repeat(tree), _examples(list(tree.values()), columns))))
    if isinstance(tree, list):
        return list(zip(*(_examples(field, columns) for field in tree), strict=True))
    column = next(columns)
    return list(column.tolist() if tree == "python" else column)
