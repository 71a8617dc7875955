"""One pass over a source in file order, for everything that is not a loader."""

from collections.abc import Generator

from headrace._order.cursor import Cursor
from headrace._order.options import OrderOptions
from headrace._order.plan import Counted, Schedule
from headrace._records.source import Source
from headrace._sources.counts import RecordCounts
from headrace._stages.feed import PlanFeed, make_pools
from headrace._stages.rows import Rows
from headrace._tally import Tally, Totals
from headrace._types import Columns
from headrace._workers.cpus import usable_cpus
from headrace._workers.meter import Meter
from headrace._workers.threads import Scope

_BATCH_BYTES, _BATCH_ROWS = 1 << 20, 256
_BULK_BYTES, _BULK_ROWS = 2 << 20, 1 << 16


def scan(
    source: Source,
    *,
    rank: int = 0,
    world: int = 1,
    partition: str = "bytes",
    threads: int | None = None,
    counts: RecordCounts | None = None,
    bulk: bool = False,
) -> Generator[Columns, None, None]:
    """Yields a rank's rows, any number at a time, before the source's finisher. `bulk` makes that number larger."""
    totals, tally, scope = Totals(), Tally(), Scope(Meter())
    try:
        most_bytes, most_rows = (_BULK_BYTES, _BULK_ROWS) if bulk else (_BATCH_BYTES, _BATCH_ROWS)
        size = int(min(max(most_bytes // max(source.row_bytes(), 1), 1), most_rows))
        schedule = Schedule(Counted(source, counts or RecordCounts(source)), OrderOptions(size, partition=partition), 0)
        pools = make_pools(scope, threads or usable_cpus(), source.remote)
        rows = Rows(PlanFeed(schedule, rank, world, Cursor(), pools), Cursor(), size, None, pools, tally)
        while True:
            taken = rows.take(rows.in_hand())
            totals.add(tally.take())
            if not taken.rows:
                return
            yield taken.columns
    finally:
        scope.close()
