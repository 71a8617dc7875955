"""One pass over a source in file order, for everything that is not a loader."""

from collections.abc import Generator

from headrace._order.counts import Counts
from headrace._order.options import OrderOptions
from headrace._order.route import Route
from headrace._order.windows import Course
from headrace._records.source import Source
from headrace._runtime.rows import Rows, make_pools
from headrace._runtime.run import Ledger
from headrace._tally import Tally
from headrace._types import Columns
from headrace._workers.cpus import usable_cpus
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
    counts: Counts | None = None,
    bulk: bool = False,
) -> Generator[Columns, None, None]:
    """Yields a rank's rows, any number at a time, before the source's finisher. `bulk` makes that number larger."""
    ledger, tally = Ledger(), Tally()
    scope = Scope(ledger.meter)
    try:
        most_bytes, most_rows = (_BULK_BYTES, _BULK_ROWS) if bulk else (_BATCH_BYTES, _BATCH_ROWS)
        batch_size = int(min(max(most_bytes // max(source.row_bytes(), 1), 1), most_rows))
        course = Course(source, counts or Counts(source), OrderOptions(batch_size, partition=partition), 0, rank, world)
        rows = Rows(course, Route(), make_pools(scope, threads or usable_cpus(), source.remote), None, tally)
        while True:
            columns = rows.some()
            ledger.add(tally.take())
            if columns is None:
                return
            yield columns
    finally:
        scope.close()
