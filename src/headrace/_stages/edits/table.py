"""The rows that a window has become."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from headrace._columns import nbytes, rows_in, select
from headrace._records.source import Decoded
from headrace._types import Columns, Ints


@dataclass(frozen=True)
class RowTable:
    """It takes the place of a window's source, with row numbers as refs. Its rows may be made only when asked for."""

    rows: int
    size: int  # bytes, once all are made
    take: Callable[[Ints], Columns]
    skips = False

    def decode(self, chunks: list[Any], refs: Ints, key: int) -> Decoded:
        return Decoded(self.take(refs))

    def row_bytes(self) -> float:
        return self.size / max(self.rows, 1)


def table_of(columns: Columns) -> RowTable:
    return RowTable(rows_in(columns), sum(map(nbytes, columns.values())), partial(select, columns))
