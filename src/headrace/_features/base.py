"""How specs and formats meet: a spec requests stored features, and builds its columns from what a format returns."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import MISSING, dataclass, fields
from typing import Any, ClassVar, NamedTuple, TypeAlias

import numpy as np

from headrace._features.survey import Survey
from headrace._limits import Limit
from headrace._types import Array, Column, Columns, Ints, Keys

# Memory that a record may take with values or rows that it counts but does not store.
IMPLIED_BYTES = Limit("HEADRACE_MAX_IMPLIED_BYTES", 16 << 20)

# One key for each entry, fixed by the seed, the epoch and the record. Random specs derive their draws from it.
DrawKeys: TypeAlias = Callable[[], Keys]


class Request(NamedTuple):
    """A stored feature, wanted as a flat list of `dtype` for each record."""

    key: str
    dtype: str
    steps: bool = False  # a feature list: one list for each step of each record
    strict: bool = False  # refuse stored integers for a float dtype, instead of converting them


class Stored(NamedTuple):
    """The answer to a `Request`. An entry is a record, or a step if steps were requested."""

    values: Column  # an array of the dtype, or Bytes
    offsets: Ints  # where each entry's values start
    present: Array  # for each record, whether it has the feature
    steps: Ints | None = None  # where each record's steps start


class DensePart(NamedTuple):
    """A request for exactly `size` numbers a record, which a format may write straight into the column."""

    request: Request
    size: int
    default: Array | None


class Dense(NamedTuple):
    """A column that is its parts side by side."""

    dtype: str
    shape: tuple[int, ...]
    parts: list[DensePart]


class BadRows(Exception):
    """Some of the rows being decoded are unusable. The source adds where they came from, or passes over them.

    `problem` describes the first of them, and says what to do.
    """

    def __init__(self, rows: Any, feature: str | None, problem: str, *, corrupt: bool = False) -> None:
        super().__init__(problem)
        self.rows: Ints = np.atleast_1d(np.asarray(rows, np.int64))
        self.feature, self.problem, self.corrupt = feature, problem, corrupt


def refuse(wrong: Array, feature: str, problem: Callable[[int], str]) -> None:
    """Raises `BadRows` for the rows that `wrong` marks, if any. `problem` describes one row."""
    if wrong.any():
        rows = np.flatnonzero(wrong)
        raise BadRows(rows, feature, problem(int(rows[0])))


def rows_holding(indices: Any, offsets: Ints) -> Ints:
    """The rows of a ragged column in which the values at the ascending `indices` lie."""
    return np.unique(np.searchsorted(offsets, indices, side="right") - 1)


class Whole:
    """Stands in place of the dict of specs, and has a decoder of its own."""


@dataclass(frozen=True, repr=False)
class Spec(ABC):
    """Describes one column. The methods are private: users only construct specs."""

    _from_data: ClassVar[bool] = False  # such specs are only made for what has been seen, so their names need no check

    @abstractmethod
    def _requests(self, name: str) -> list[Request]: ...

    @abstractmethod
    def _build(self, name: str, stored: Sequence[Stored], draw_keys: DrawKeys) -> Columns:
        """Its columns for any number of entries, from the answers to `_requests`. Raises `BadRows`."""

    def _names(self, name: str) -> list[str]:
        """The columns that it gives."""
        return [name]

    def _resolve(self, name: str, survey: Callable[[], Survey]) -> Spec:
        """The spec to decode with, for one that leaves something to be learnt from the data."""
        return self

    def _dense(self, name: str) -> Dense | None:
        """An equivalent of `_requests` and `_build` that needs no copy, if there is one."""
        return None

    def _is_required(self) -> bool:
        """True is a quick way to say that `_dense` leaves no room for filler."""
        return False

    def _finisher(self, name: str) -> Callable[[Columns], Columns] | None:
        """A last step that must see exactly one batch, such as padding to its longest row."""
        return None

    def _shares_draws(self) -> bool:
        """Whether all entries of a record get the record's own key, and so the same random draws."""
        return False

    def _extra_bytes(self) -> int:
        """Roughly how much more memory one entry takes than its stored values."""
        return 0

    def _set(self, **values: Any) -> None:
        for name, value in values.items():
            object.__setattr__(self, name, value)

    def __repr__(self) -> str:
        arguments = []
        for field in fields(self):
            value = getattr(self, field.name)
            if field.default is MISSING:
                arguments.append(repr(value))
            elif field.repr and (type(value) is not type(field.default) or value != field.default):
                endless = isinstance(value, float) and not np.isfinite(value)  # whose own repr is not Python
                arguments.append(f"{field.name}=float('{value}')" if endless else f"{field.name}={value!r}")
        return f"hr.{type(self).__name__}({', '.join(arguments)})"
