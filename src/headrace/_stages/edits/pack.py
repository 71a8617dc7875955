"""`.pack`: rows of one length that hold several records each. A window is planned from its lengths, and copied once."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import NamedTuple

import numpy as np

from headrace._columns import Ragged, empty_array, offsets_of
from headrace._columns.lists import as_ragged
from headrace._columns.runs import copy_runs, spread
from headrace._errors import SchemaError, UsageError, check_choice, check_count
from headrace._native import packing
from headrace._stages.edits.table import RowTable
from headrace._tally import Tally
from headrace._types import Array, Columns, Ints, Json

SEGMENT_IDS, POSITIONS = "segment_ids", "positions"


class _Pieces(NamedTuple):
    """Runs of the records' values, in the order of the rows that they go to."""

    starts: Ints
    lengths: Ints
    per_row: Ints  # offsets into these


@dataclass(frozen=True)
class Pack:
    columns: tuple[str, ...]
    length: int
    method: str
    too_long: str
    pad: float

    def described(self) -> Json:
        return ["pack", list(self.columns), self.length, self.method, self.too_long]

    def table(self, columns: Columns, tally: Tally) -> RowTable:
        lists = {name: self._lists(name, columns) for name in self.columns}
        (first, offsets), *others = ((name, each.offsets) for name, each in lists.items())
        for name, other in others:
            if not np.array_equal(offsets, other):
                raise SchemaError(
                    f"Columns that are packed together must have equal lengths, but {name!r} differs from {first!r}.",
                    feature=name,
                )
        tally.count("empty", int(np.count_nonzero(offsets[1:] == offsets[:-1])))
        pieces = self._end_to_end(offsets) if self.method == "concat" else self._best_fit(offsets, tally)
        rows, values = len(pieces.per_row) - 1, {name: each.values for name, each in lists.items()}
        tally.count("padding", rows * self.length - int(pieces.lengths.sum()))
        value_bytes = 8 + sum(each[:1].nbytes for each in values.values())
        return RowTable(rows, rows * self.length * value_bytes, partial(self._rows, values, pieces))

    def _lists(self, name: str, columns: Columns) -> Ragged:
        if name not in columns:
            raise SchemaError(f"pack needs column {name!r}, but the rows have only {list(columns)}.", feature=name)
        lists = as_ragged(columns[name])
        if lists is None or not isinstance(lists.values, np.ndarray) or lists.values.dtype.kind in "OSUT":
            raise SchemaError(
                f"pack needs a list of numbers in each row of column {name!r}. Declare it as hr.VarLen, or make it "
                "with .map.",
                feature=name,
            )
        with np.errstate(all="ignore"):
            if lists.values.dtype.kind in "biu" and np.array(self.pad).astype(lists.values.dtype) != self.pad:
                raise UsageError(f"pad is {self.pad}, which column {name!r}, of {lists.values.dtype}, cannot hold.")
        return Ragged(np.ascontiguousarray(lists.values), lists.offsets)

    def _end_to_end(self, offsets: Ints) -> _Pieces:
        row_starts = np.arange(0, offsets[-1], self.length)
        cuts = np.union1d(offsets, row_starts)
        return _Pieces(cuts[:-1], np.diff(cuts), np.append(np.searchsorted(cuts, row_starts), len(cuts) - 1))

    def _best_fit(self, offsets: Ints, tally: Tally) -> _Pieces:
        lengths = np.diff(offsets)
        if self.too_long == "error" and (longest := lengths.max(initial=0)) > self.length:
            raise SchemaError(
                f"A record has {longest:,} values in column {self.columns[0]!r}, and a packed row holds "
                f'{self.length:,}. Pass too_long="split" or "cut", or method="concat".',
                feature=self.columns[0],
            )
        if self.too_long == "cut":
            tally.count("cut", int(np.maximum(lengths - self.length, 0).sum()))
            lengths = np.minimum(lengths, self.length)
        counts = -(-lengths // self.length)
        before = spread(np.zeros_like(counts), counts) * self.length
        starts = np.repeat(offsets[:-1], counts) + before
        lengths = np.minimum(np.repeat(lengths, counts) - before, self.length)
        # Rows come in the order of their first records, so that an unshuffled loader stays near file order.
        _, firsts, rows = np.unique(packing.best_fit(lengths, self.length), return_index=True, return_inverse=True)
        order = np.argsort(firsts[rows], kind="stable")
        return _Pieces(starts[order], lengths[order], offsets_of(np.bincount(rows)[np.argsort(firsts)]))

    def _rows(self, values: dict[str, Array], pieces: _Pieces, rows: Ints) -> Columns:
        counts = pieces.per_row[rows + 1] - pieces.per_row[rows]
        chosen = spread(pieces.per_row[rows], counts)
        starts, lengths = pieces.starts[chosen], pieces.lengths[chosen]
        ends = offsets_of(lengths)
        targets = ends[:-1] + np.repeat(np.arange(len(rows)) * self.length - ends[offsets_of(counts)[:-1]], counts)
        used = np.diff(ends[offsets_of(counts)])
        padding = np.zeros_like(used), np.arange(len(rows)) * self.length + used, self.length - used
        packed = {}
        for name, each in values.items():
            flat = empty_array((len(rows) * self.length, *each.shape[1:]), each.dtype)
            copy_runs(np.full((self.length, *each.shape[1:]), self.pad, each.dtype), flat, *padding)
            copy_runs(each, flat, starts, targets, lengths)
            packed[name] = flat.reshape(len(rows), self.length, *each.shape[1:])
        segments, positions = (
            each.reshape(-1, self.length) for each in packing.number_segments(counts, lengths, self.length)
        )
        return packed | {SEGMENT_IDS: segments, POSITIONS: positions}


def checked_pack(columns: str | Sequence[str], length: int, method: str, too_long: str, pad: float) -> Pack:
    names = (columns,) if isinstance(columns, str) else tuple(dict.fromkeys(columns))
    if not names or not all(isinstance(name, str) and name not in (SEGMENT_IDS, POSITIONS) for name in names):
        raise UsageError(f"pack takes names of columns, other than the two that it adds, not {columns!r}.")
    check_choice("method", method, ("best_fit", "concat"))
    check_choice("too_long", too_long, ("error", "cut", "split"))
    if not isinstance(pad, Real | np.bool_):
        raise UsageError(f"pad must be a number, not {pad!r}.")
    if check_count("length", length, 1) >= 1 << 31:
        raise UsageError(f"length must be below 2**31, since positions are int32, not {length:,}.")
    return Pack(names, int(length), method, too_long, pad)
