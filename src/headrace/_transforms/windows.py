"""Episodes as windows of steps."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from headrace._columns import Ragged, offsets_of
from headrace._errors import SchemaError, check_count
from headrace._features.specs import reshape
from headrace._transforms.columns import Transform, column_names, column_of, count_for_each, take_rows, wrong_column
from headrace._types import Column, Columns, Ints

Steps = int | Iterable[int] | Mapping[str, int]


def windows(columns: str | Iterable[str], past: Steps, future: Steps, *, stride: int = 1) -> Transform:
    """Returns a function for `.map` that makes a row for every `stride`-th step of each record, from its first.

    Each of `columns` holds a record's steps. In a row it holds the `past` steps before, the step itself, and the
    `future` steps after. A window that reaches past an end repeats the step there, and the bool column "{name}_mask"
    is false at those places. `past` and `future` are one number, or a list or a dict with one for each column. Other
    columns are repeated.
    """
    names = column_names(columns)
    before, after = count_for_each("past", past, names, 0), count_for_each("future", future, names, 0)
    return _Windows({name: range(-before[name], after[name] + 1) for name in names}, check_count("stride", stride, 1))


@dataclass(frozen=True)
class _Windows:
    reaches: dict[str, range]  # the places of each column's window, from its step
    stride: int

    def __call__(self, batch: Columns) -> Columns:
        episodes = {name: _as_steps(name, column_of(batch, name)) for name in self.reaches}
        lengths = _common_lengths(episodes)
        counts = -(-lengths // self.stride)
        records = np.arange(len(lengths)).repeat(counts)
        steps = (np.arange(len(records)) - offsets_of(counts)[records]) * self.stride
        rows = {name: None if name in episodes else take_rows(column, records) for name, column in batch.items()}
        for name, reach in self.reaches.items():
            if (mask := f"{name}_mask") in batch:
                raise SchemaError(f"windows gives {name!r} the mask {mask!r}, but that name is taken.", feature=mask)
            wanted = steps[:, None] + np.array(reach)
            clamped = wanted.clip(0, lengths[records, None] - 1)
            values = episodes[name].values[(episodes[name].offsets[records, None] + clamped).reshape(-1)]
            rows[name], rows[mask] = reshape(values, len(records), (len(reach),)), clamped == wanted
        return rows


def _as_steps(name: str, column: Column) -> Ragged:
    if isinstance(column, Ragged):
        return column
    if not isinstance(column, np.ndarray) or column.ndim < 2:
        raise wrong_column(name, column, "windows", "a sequence of steps for each record")
    records, steps, *shape = column.shape
    return Ragged(column.reshape(records * steps, *shape), np.arange(records + 1) * steps)


def _common_lengths(episodes: dict[str, Ragged]) -> Ints:
    (first, column), *others = episodes.items()
    lengths: Ints = column.lengths
    for name, other in others:
        if len(odd := np.flatnonzero(other.lengths != lengths)):
            raise SchemaError(
                f"windows needs the same steps in each column, but a record has {lengths[odd[0]]} in {first!r} and "
                f"{other.lengths[odd[0]]} in {name!r}. If a step has several values, give its spec that shape.",
                feature=name,
            )
    return lengths
