"""Decodes and filters a unit: some consecutive rows of a window."""

from collections.abc import Callable
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from headrace._columns import select
from headrace._order.keys import Use, derive
from headrace._order.windows import Window
from headrace._records.finisher import Finisher
from headrace._stages.callbacks import Callback, filter_mask
from headrace._tally import Tally
from headrace._types import Columns, Ints
from headrace._workers.meter import charge


class Unit(NamedTuple):
    columns: Columns
    rows: int
    start: int  # in the window
    stop: int
    cursor_at: Callable[[int], Any]  # what is left once the window's rows before this one are behind us
    tally: Tally
    ends_pass: bool
    kept: Ints | None = None  # each row's place in the window, if some were removed
    removed: tuple[tuple[str, Ints], ...] = ()  # the places of those, by what they are counted as

    def place_after(self, rows: int) -> int:
        return self.start + rows if self.kept is None else int(self.kept[rows - 1]) + 1


class RowFilter(NamedTuple):
    """The user's filter, which sees rows as a finished batch."""

    predicate: Callback
    finish: Finisher


def decode_unit(window: Window, unit: Unit, seen: tuple[int, int], row_filter: RowFilter | None) -> Unit:
    """Fills in a unit. A filter sees the rows `seen` of the window, which may reach beyond the unit."""
    start, stop, (first, last) = unit.start, unit.stop, seen
    if start >= stop:
        return unit
    began = perf_counter()
    key = derive(window.pass_key, Use.DECODE)
    decoded = window.source.decode(window.chunks, window.refs[first:last], key)
    charge("decode", perf_counter() - began)
    unit.tally.warn(decoded.warnings)
    if decoded.kept is None and row_filter is None:
        return Unit(decoded.columns, stop - start, *unit[2:])
    columns, places = decoded.columns, first + (np.arange(last - first) if decoded.kept is None else decoded.kept)
    wanted = (places >= start) & (places < stop)
    removed = []
    if decoded.kept is not None:
        missing = np.setdiff1d(np.arange(start, stop), places, assume_unique=True)
        unwanted = np.isin(missing - first, () if decoded.filtered is None else decoded.filtered)
        removed += [("skipped", missing[~unwanted]), ("filtered", missing[unwanted])]
    if row_filter is not None and len(places):
        passed = filter_mask(*row_filter, columns, len(places), derive(window.key, Use.FILTER, first))
        removed.append(("filtered", places[wanted & ~passed]))
        wanted &= passed
    if not wanted.all():
        columns, places = select(columns, np.flatnonzero(wanted)), places[wanted]
    return unit._replace(columns=columns, rows=len(places), kept=places, removed=tuple(removed))
