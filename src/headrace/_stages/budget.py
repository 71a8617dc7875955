"""`hr.Budget`: batches of as many rows as fit some limits.

Rows are taken a pool at a time, and a pool is cut into batches from its lengths alone. While some of those are still to
be delivered, the state lists the pool as unfinished.
"""

from collections.abc import Iterator, Mapping
from dataclasses import KW_ONLY, dataclass
from functools import partial
from itertools import pairwise
from typing import Literal

import numpy as np

from headrace._columns import Bytes, nbytes, select
from headrace._columns.lists import as_ragged, concat_alike
from headrace._errors import SchemaError, UsageError, check_choice, check_count
from headrace._native import packing
from headrace._order.keys import derive
from headrace._order.reads import golden_points
from headrace._order.rules import Rules
from headrace._stages.batches import Batches
from headrace._stages.rows import RowStream
from headrace._state.model import Cursors, Lanes, LaneState, Unfinished
from headrace._tally import Tally
from headrace._types import Columns, Ints

_NO_LIMIT = 1 << 62
_MOST_SKIPPED_POOLS = 32  # in a row, of data that repeats


@dataclass(frozen=True)
class Budget:
    """A batch size by length: each batch has as many rows as fit `limits`. Pass it as a loader's `batch_size`.

    Args:
        limits: For each of some ragged columns, the most values that a batch may hold in it.
        padded: A batch costs its rows times its longest, as it will once padded. Rows of like length are then batched
            together, and all ranks get like lengths at the same step.
        max_records: The most rows in a batch. By default 2**20, which only rows without values reach.
        too_big: For a row that exceeds a limit by itself: "error", give it a batch "alone", or "skip" and count it.
    """

    limits: Mapping[str, int]
    _: KW_ONLY
    padded: bool = False
    max_records: int | None = None
    too_big: Literal["error", "alone", "skip"] = "error"

    def __post_init__(self) -> None:
        if not isinstance(self.limits, Mapping) or not self.limits:
            raise UsageError(f'limits must be a dict such as {{"tokens": 8192}}, not {self.limits!r}.')
        limits = {name: check_count(f"the limit of {name!r}", self.limits[name], 1) for name in sorted(self.limits)}
        object.__setattr__(self, "limits", limits)
        object.__setattr__(self, "padded", bool(self.padded))
        if self.max_records is not None:
            object.__setattr__(self, "max_records", check_count("max_records", self.max_records, 1))
        check_choice("too_big", self.too_big, ("error", "alone", "skip"))


class WithinBudget:
    size = Rules.POOL_STEP

    def __init__(self, budget: Budget, key: int, repeat: bool) -> None:
        """`key` is the same on all ranks."""
        self._budget, self._key, self._repeat = budget, key, repeat
        self._most_rows, self._skipped_pools = budget.max_records or Rules.MOST_BUDGET_ROWS, 0
        self._limits = np.array([min(limit, _NO_LIMIT) for limit in budget.limits.values()], np.int64)

    def skip(self, rows: RowStream, number: int, batches: int) -> int:
        return 0

    def cut(self, rows: RowStream, lane: int, start: Unfinished, tally: Tally) -> Batches | None:
        if not (parts := self._pool(rows, start)):
            return None
        if not self._budget.padded:
            self._fill_last_batch(rows, parts)
        columns = concat_alike(parts)
        del parts
        lengths = self._lengths(columns)
        order, ends = self._plan(lengths)
        tally.count("skipped", len(lengths) - len(order))
        self._skipped_pools = 0 if len(order) else self._skipped_pools + 1
        if self._repeat and self._skipped_pools == _MOST_SKIPPED_POOLS:
            raise SchemaError("The budget skips every row as too big, so repeating would never give a batch. Raise it.")
        bounds = list(pairwise([0, *ends.tolist()]))
        if self._budget.padded and bounds:
            longest = np.maximum.reduceat(lengths[order], [low for low, _ in bounds])
            tally.count("padding", int((longest.T * np.diff(ends, prepend=0)).sum() - lengths[order].sum()))
            # Steps aim at places in the order of length, which spread evenly and are the same on all ranks.
            aims = golden_points(start.number + np.arange(len(bounds)), self._key)
            bounds = [bounds[place] for place in np.argsort(np.argsort(aims)).tolist()]
        items = [select(columns, order[low:high]) for low, high in bounds]
        after = partial(_state_after, lane, start, len(items), rows.cursors())
        return Batches(items, [high - low for low, high in bounds], after, lambda i: start._replace(batches=(i, i + 1)))

    def _pool(self, rows: RowStream, start: Unfinished) -> list[Columns]:
        """Enough rows that a pool's last batch, which may not be full, and its padding are a small part of it."""
        parts: list[Columns] = []
        count, size, step, totals = 0, 0, 1, np.zeros(len(self._limits))
        while (taken := rows.take(step, derive(start.number, len(parts)))).rows:
            parts.append(taken.columns)
            count, size = count + taken.rows, size + sum(map(nbytes, taken.columns.values()))
            totals += np.minimum(self._lengths(taken.columns), self._limits).sum(axis=0)
            batches = max(*(totals / self._limits), count / self._most_rows)
            large = any(size >= most and batches >= fewest for most, fewest in Rules.POOL_FILLED)
            if large or (count >= Rules.POOL_ROWS and batches >= Rules.POOL_BATCHES):
                break
            # Steps grow from one row, since any may be huge.
            fitting = Rules.POOL_FILLED[0][0] * count // max(size, 1)
            step = max(min(start.size - count % start.size, 3 * count, fitting), 1)
        return parts

    def _fill_last_batch(self, rows: RowStream, parts: list[Columns]) -> None:
        """Takes any following rows that still fit. A mix cannot show its next rows, and adds none."""
        lengths = np.concatenate(list(map(self._lengths, parts)))
        while (following := rows.peek(self.size)) is not None:
            order, ends = self._plan(lengths)
            if not len(ends):
                return
            lengths = lengths[order[ends[-2] if len(ends) > 1 else 0 :]]
            known, lengths = len(lengths), np.concatenate([lengths, self._lengths(following)])
            order, ends = self._plan(lengths)
            fitting = int(order[ends[0]] if len(ends) > 1 else len(lengths)) - known
            parts += [rows.take(fitting, 0).columns] if fitting else []
            if len(ends) > 1:
                return

    def _plan(self, lengths: Ints) -> tuple[Ints, Ints]:
        """The rows that are kept, in the order that they are batched in, and where each batch ends among them."""
        budget, order, excess = self._budget, np.arange(len(lengths)), lengths > self._limits
        if budget.too_big == "error" and excess.any():
            row, column = np.argwhere(excess)[0]
            name, limit = list(budget.limits.items())[column]
            raise SchemaError(
                f"A row has {lengths[row, column]:,} values in column {name!r}, and the budget for a whole batch is "
                f'{limit:,}. Raise the limit, or pass too_big="alone" or "skip".',
                feature=name,
            )
        if budget.too_big == "skip":
            order = order[~excess.any(axis=1)]
        if budget.padded:
            order = order[np.argsort((lengths[order] / self._limits).max(axis=1), kind="stable")]
        return order, packing.cut_batches(lengths[order], self._limits, self._most_rows, budget.padded)

    def _lengths(self, columns: Columns) -> Ints:
        lengths = []
        for name in self._budget.limits:
            column = columns.get(name)
            if (lists := column if isinstance(column, Bytes) else as_ragged(column)) is None:
                problem = "has a single value in each row" if name in columns else f"is not among {list(columns)}"
                raise SchemaError(f"A budget limits ragged columns, but {name!r} {problem}.", feature=name)
            lengths.append(lists.lengths)
        return np.stack(lengths, axis=1).astype(np.int64, copy=False)


def large_ones_apart(groups: Iterator[Batches]) -> Iterator[Batches]:
    """What is made ahead is counted in groups, and a pool of large batches is too much for one."""
    for group in groups:
        while len(group.items) > 1 and sum(map(nbytes, group.items[0].values())) > Rules.UNIT_BYTES:
            yield group.split(1)
        yield group


def _state_after(lane: int, start: Unfinished, total: int, after: Cursors, count: int) -> Lanes:
    if not count:
        return {lane: LaneState(start.cursors, start.number)}
    rest = (start._replace(batches=(count, total)),) if count < total else ()
    return {lane: LaneState(after, start.number + total, rest)}
