"""One pass over a source in file order, for everything that is not a loader."""

from collections.abc import Callable, Generator, Iterator, Sequence
from itertools import starmap
from typing import Any, NamedTuple

from headrace._columns import rows_in
from headrace._errors import SchemaError
from headrace._order.cursor import Cursor
from headrace._order.options import OrderOptions
from headrace._order.plan import Counted, Schedule
from headrace._records.source import Source
from headrace._sources.counts import RecordCounts
from headrace._sources.python.base import PythonSource
from headrace._stages.edits.editor import Editor
from headrace._stages.edits.feed import EditedFeed
from headrace._stages.feed import Feed, PlanFeed, make_pools
from headrace._stages.rows import Rows
from headrace._tally import Tally, Totals
from headrace._types import Column, Columns
from headrace._workers.cpus import usable_cpus
from headrace._workers.meter import Meter
from headrace._workers.threads import Scope

_BATCH_BYTES, _BATCH_ROWS = 1 << 20, 256
_BULK_BYTES, _BULK_ROWS = 2 << 20, 1 << 16


class Part(NamedTuple):
    """One of a mix's datasets, or the only one."""

    source: Source
    counts: RecordCounts
    editor: Editor | None = None

    def finisher(self) -> Callable[[Columns], Any] | None:
        return None if self.editor is not None and self.editor.rewrites else self.source.finisher()


def scan(
    source: Source,
    *,
    rank: int = 0,
    world: int = 1,
    partition: str = "bytes",
    threads: int | None = None,
    counts: RecordCounts | None = None,
    editor: Editor | None = None,
    bulk: bool = False,
) -> Generator[Columns, None, None]:
    """Yields a rank's rows, any number at a time, before the source's finisher. `bulk` makes that number larger."""
    totals, tally, scope = Totals(), Tally(), Scope(Meter())
    try:
        most_bytes, most_rows = (_BULK_BYTES, _BULK_ROWS) if bulk else (_BATCH_BYTES, _BATCH_ROWS)
        size = int(min(max(most_bytes // max(source.row_bytes(), 1), 1), most_rows))
        counted = Counted(source, counts or RecordCounts(source), editor is not None and editor.rewrites)
        schedule = Schedule(counted, OrderOptions(size, partition=partition), 0)
        pools = make_pools(scope, threads or (1 if isinstance(source, PythonSource) else usable_cpus()), source.remote)
        feed: Feed = PlanFeed(schedule, rank, world, Cursor(), pools)
        feed = feed if editor is None else EditedFeed(feed, editor, schedule.plan(0).layout, pools)
        rows = Rows(feed, Cursor(), size, None, pools, tally)
        while True:
            taken = rows.take(rows.in_hand())
            totals.add(tally.take())
            if not taken.rows:
                return
            yield taken.columns
    finally:
        scope.close()


def python_rows(parts: Sequence[Part]) -> Iterator[dict[str, Any]]:
    for part in parts:
        batches: Iterator[Columns] = scan(part.source, counts=part.counts, editor=part.editor)
        if (finish := part.finisher()) is not None:  # it pads to the longest row, so it sees each row alone
            batches = (
                finish({name: column[row : row + 1] for name, column in columns.items()})
                for columns in batches
                for row in range(rows_in(columns))
            )
        for columns in batches:
            for values in zip(*starmap(_python_values, columns.items()), strict=True):
                yield dict(zip(columns, values, strict=True))


def _python_values(name: str, column: Column) -> Any:
    try:
        return column.tolist()
    except (OverflowError, ValueError) as error:  # such as a date after the year 9999
        raise SchemaError(
            f"Column {name!r} holds a value that Python's own types cannot ({error}). Give the column a spec in "
            'features=, leave it out, or read it with to="arrow".',
            feature=name,
        ) from None
