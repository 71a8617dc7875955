"""Rows that are decoded only once their lanes are joined, which spares a copy and most of the Python for each lane."""

from collections.abc import Sequence
from dataclasses import dataclass
from time import perf_counter
from typing import Any

import numpy as np

from headrace._order.windows import Window
from headrace._records.refs import decode_by_owner
from headrace._records.source import Decoded, Source
from headrace._stages.feed import Feed
from headrace._tally import Tally
from headrace._types import Columns, Ints
from headrace._workers.meter import charge

_NAME = ""


@dataclass(frozen=True, slots=True)
class Undecoded:
    """A column of references to records."""

    chunks: list[Any]
    owners: list[Any]  # for each chunk: its source, and the key of its pass's draws
    refs: Ints

    def __len__(self) -> int:
        return len(self.refs)

    def __getitem__(self, index: Any) -> "Undecoded":
        return Undecoded(self.chunks, self.owners, self.refs[index])

    def joined(self, parts: Sequence["Undecoded"]) -> "Undecoded":
        chunks: list[Any] = []
        owners, refs = [], []
        for part in parts:
            refs.append(part.refs + (len(chunks) << 32))
            chunks += part.chunks
            owners += part.owners
        return Undecoded(chunks, owners, np.concatenate(refs))


class _Later:
    """Stands in for a window's source, which keeps every record."""

    skips, only_picks = False, True

    def __init__(self, source: Source) -> None:
        self._source = source

    def row_bytes(self) -> float:
        return 8

    def decode(self, chunks: list[Any], refs: Ints, key: int) -> Decoded:
        return Decoded({_NAME: Undecoded(chunks, [(self._source, key)] * len(chunks), refs)})


class UndecodedFeed:
    def __init__(self, feed: Feed) -> None:
        self._feed, self.note, self.refill = feed, feed.note, feed.refill

    @property
    def ready(self) -> bool:
        return self._feed.ready

    def get(self) -> Window | None:
        window = self._feed.get()
        later: Any = window and _Later(window.source)
        return window and window._replace(source=later)


def decoded(columns: Columns, tally: Tally) -> Columns:
    """Any other columns pass as they are."""
    if not isinstance(rows := columns.get(_NAME), Undecoded):
        return columns

    def decode(owner: Any, chunks: list[Any], refs: Ints, _: object) -> tuple[Columns, list[str]]:
        result = owner[0].decode(chunks, refs, owner[1])
        return result.columns, list(result.warnings)

    began = perf_counter()
    columns, warnings = decode_by_owner(rows.owners, rows.chunks, rows.refs, decode)
    charge("decode", perf_counter() - began)
    tally.warn(warnings)
    return columns
