"""Small, alike examples as rows of bytes, which cost far less than a pickle each and can be stacked without a loop.

It covers dicts and tuples of numbers and numeric arrays, and only where the same types and values come back.
"""

import json
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import chain, repeat
from operator import attrgetter
from typing import Any

import numpy as np

from headrace._types import Array, Json

_WIDEST = 16 << 10  # bytes in a row; larger arrays cross through shared memory
_DEEPEST, _MOST_FIELDS = 6, 256
_PYTHON_NUMBERS = {bool: np.bool_, int: np.int64, float: np.float64}
_NUMERIC = "?" + np.typecodes["AllInteger"] + np.typecodes["AllFloat"]
_NUMPY_NUMBERS = {np.dtype(code).type for code in _NUMERIC}


class _UnlikeError(Exception):
    pass


def to_rows(examples: Sequence[Any]) -> list[tuple[str, bytes]] | None:
    """Each example as its layout and its bytes, or None if they have no one layout."""
    columns: list[Array] = []
    try:
        tree = _split(examples, columns, _DEEPEST)
    except (_UnlikeError, OverflowError):
        return None
    layout = json.dumps([tree, [(column.dtype.char, column.shape[1:]) for column in columns]])
    rows = np.concatenate([column.reshape(len(examples), -1).view(np.uint8) for column in columns], axis=1)
    return list(zip(repeat(layout), rows.view(f"V{rows.shape[1]}").ravel().tolist()))


def _split(values: Sequence[Any], columns: list[Array], depth: int) -> Json:
    """Adds a column for each leaf, and returns how the leaves make up a value."""
    kind = _only(type, values)
    if kind is dict or kind is tuple:
        count = _only(len, values)
        if not depth or not 0 < count <= _MOST_FIELDS:
            raise _UnlikeError
        if kind is dict and (_only(type, keys := _flat(values)) is not str or keys != keys[:count] * len(values)):
            raise _UnlikeError
        fields = _flat(map(dict.values, values) if kind is dict else values)
        trees = [_split(fields[place::count], columns, depth - 1) for place in range(count)]
        return dict(zip(values[0], trees, strict=True)) if kind is dict else trees
    if kind is np.ndarray:
        first = values[0]
        plain = first.dtype.type in _NUMPY_NUMBERS and first.dtype.isnative and first.dtype.metadata is None
        if not plain or not first.ndim or not 0 < first.nbytes <= _WIDEST - _width(columns):
            raise _UnlikeError
        _only(attrgetter("shape"), values)
        columns.append(np.array(values, _only(attrgetter("dtype"), values), order="C"))
    elif kind in _PYTHON_NUMBERS or kind in _NUMPY_NUMBERS:
        columns.append(np.fromiter(values, _PYTHON_NUMBERS.get(kind, kind), len(values)))
    else:
        raise _UnlikeError
    return "python" if kind in _PYTHON_NUMBERS else "numpy"


def _only(trait: Callable[[Any], Any], values: Sequence[Any]) -> Any:
    traits = list(map(trait, values))
    if not traits or traits.count(traits[0]) < len(traits):
        raise _UnlikeError
    return traits[0]


def _flat(groups: Any) -> list[Any]:
    return list(chain.from_iterable(groups))


def _width(columns: list[Array]) -> int:
    return sum(column[0].nbytes for column in columns)


def stack_rows(layout: str, rows: Sequence[bytes]) -> Any:
    """What the default collate makes of the examples."""
    return _stacked(*_columns(layout, rows))


def from_rows(layout: str, rows: Sequence[bytes]) -> list[Any]:
    return _examples(*_columns(layout, rows))


@lru_cache(256)
def _parse(layout: str) -> tuple[Json, Any]:
    tree, leaves = json.loads(layout)
    return tree, np.dtype([("", code, tuple(shape)) for code, shape in leaves])


def _columns(layout: str, rows: Sequence[bytes]) -> tuple[Json, Iterator[Array]]:
    tree, dtype = _parse(layout)
    table = np.frombuffer(b"".join(rows), dtype)
    return tree, (table[name].copy() for name in dtype.names)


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
