"""The unit of reading, and which of its records are wanted."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from headrace._order.keys import FULL, derive_each, uniform
from headrace._order.route import Cursor, Lot
from headrace._records.source import Chunk, RecordSet, Source, Span
from headrace._tally import Tally
from headrace._types import Array, Ints, Json

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # 2**64 divided by the golden ratio
EVERY = (0, FULL)
_REMOTE_STREAM_BYTES = 16 << 20  # what a long piece holds while it waits, since its store is read ahead too


class Piece(NamedTuple):
    """Some spans, and which of their records are wanted. Records are numbered from the start of the first span."""

    lot: Lot
    spans: tuple[Span, ...]
    grain: int
    share: tuple[int, int] = EVERY  # record i is wanted if (salt + i * golden ratio) mod 2**64 lies in here
    salt: int = 0
    rows: tuple[int, int] | None = None  # and i lies in here
    keep_rate: float = 1.0
    keep_key: int = 0
    warning: str | None = None


def in_share(ordinals: Ints, share: tuple[int, int], salt: int) -> Array:
    """Multiples of the golden ratio spread so evenly that every share gets its due to within a few records."""
    points = ordinals.astype(np.uint64) * _GOLDEN + np.uint64(salt)
    return (points >= np.uint64(share[0])) & (points <= np.uint64(share[1] - 1))


class Fetched(NamedTuple):
    """The wanted records of one chunk."""

    records: RecordSet
    offsets: Ints
    first: int  # row at which the unread records start
    ordinals: Ints | None  # each row's number in the piece, if they are not consecutive
    start: int  # the number of the chunk's first record
    stop: int
    mark: Json
    at_mark: int
    left: tuple[float, float]  # before and after the chunk
    tally: Tally | None
    realigns: bool

    def cursor(self, row: int) -> Cursor:
        taken = self.stop
        if row < len(self.offsets) - 1:
            taken = self.start + row if self.ordinals is None else int(self.ordinals[row])
        before, after = self.left
        left = after + (before - after) * (self.stop - taken) / max(self.stop - self.start, 1)
        return Cursor(self.mark, self.at_mark, taken, round(1000 * left))


def bytes_fetched(spans: Sequence[Span], open_bytes: int) -> int:
    """About the most that a remote piece holds before it is read. A reader of many columns holds some of each."""
    return min(sum(span.stop - span.start for span in spans), max(_REMOTE_STREAM_BYTES, open_bytes))


def fetch(source: Source, piece: Piece) -> Iterator[Fetched]:
    """Reads the piece from its cursor. As with `Source.read`, the call itself may start requests."""
    cursor = piece.lot.cursor or Cursor(None, 0, 0, 1000)
    return _wanted(source.read(piece.spans, cursor.mark, piece.grain), piece, cursor)


def _wanted(chunks: Iterator[Chunk], piece: Piece, cursor: Cursor) -> Iterator[Fetched]:
    mark, at_mark, taken, left = cursor
    low, high = piece.rows or (0, FULL)
    start, before = at_mark, left / 1000
    for chunk in chunks:
        records, stop = chunk.records, start + len(chunk.records)
        if chunk.mark is not None:
            mark, at_mark = chunk.mark, start
        tally = Tally() if chunk.damage or piece.keep_rate < 1 else None
        # Damage counts once: for whoever gets the record that follows the start of its chunk.
        if (
            tally
            and chunk.damage
            and max(taken, low) <= start
            and in_share(np.array([start]), piece.share, piece.salt)[0]
        ):
            tally.count("skipped", len(chunk.damage))
            tally.warn(chunk.damage)
        first, ordinals = min(max(taken - start, 0), len(records)), None
        if piece.share != EVERY or piece.keep_rate < 1 or low > start or high < stop:
            rows = _wanted_rows(piece, records, start, max(taken, low), high, tally)
            records, first, ordinals = records.take(rows), 0, start + rows
        if stop > taken or tally or chunk.realigns:
            lefts = (before, chunk.left)
            yield Fetched(
                records,
                records.offsets,
                first,
                ordinals,
                start,
                max(stop, taken),
                mark,
                at_mark,
                lefts,
                tally,
                chunk.realigns,
            )
        start, before = stop, chunk.left
        if start > high:
            return


def _wanted_rows(piece: Piece, records: RecordSet, start: int, low: int, high: int, tally: Tally | None) -> Ints:
    rows = np.arange(max(low - start, 0), min(high - start, len(records)))
    if piece.share != EVERY:
        rows = rows[in_share(start + rows, piece.share, piece.salt)]
    if tally and piece.keep_rate < 1:
        kept = uniform(derive_each(piece.keep_key, records.shards[rows], records.positions[rows])) < piece.keep_rate
        tally.count("sampled_out", len(rows) - int(kept.sum()))
        rows = rows[kept]
    return rows
