"""What one reader is asked for, and which of its records are kept."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from headrace._order.cursor import Offset
from headrace._order.keys import FULL, derive_each, uniform
from headrace._records.source import Chunk, RecordSet, Span
from headrace._tally import Tally
from headrace._types import Array, Ints, Json

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # 2**64 divided by the golden ratio
EVERY = (0, FULL)


class Read(NamedTuple):
    """Some spans, and which of their records are kept. Records are numbered from the start of the first span."""

    spans: tuple[Span, ...]
    grain: int
    keep_rate: float
    keep_key: int
    share: tuple[int, int] = EVERY  # record i is kept if (salt + i * golden ratio) mod 2**64 lies in here
    salt: int = 0
    rows: tuple[int, int] = EVERY  # and i lies in here
    offset: Offset = Offset()
    warning: str | None = None


def golden_points(ordinals: Ints, salt: int) -> Array:
    """Multiples of the golden ratio spread so evenly that any range gets its due of them to within a few."""
    return ordinals.astype(np.uint64) * _GOLDEN + np.uint64(salt)


def in_share(ordinals: Ints, share: tuple[int, int], salt: int) -> Array:
    points = golden_points(ordinals, salt)
    return (points >= np.uint64(share[0])) & (points <= np.uint64(share[1] - 1))


class KeptChunk(NamedTuple):
    """The records of one chunk that its read keeps."""

    records: RecordSet
    offsets: Ints
    first: int  # row at which the unread records start
    ordinals: Ints | None  # each row's number in the read, if they are not consecutive
    start: int  # the number of the chunk's first record
    stop: int
    mark: tuple[Json, int]  # the latest, and the records before it
    left: float  # roughly the share of the read that lies after the chunk
    tally: Tally | None
    realigns: bool

    def offset(self, row: int, read: Read, weight: int) -> Offset:
        taken = self.stop
        if row < len(self.offsets) - 1:
            taken = self.start + row if self.ordinals is None else int(self.ordinals[row])
        if self.left >= 1:
            return Offset(*self.mark, taken)
        low, high = read.rows[0], min(read.rows[1], self.stop / (1 - self.left))
        records = max(high - low, 1)
        kept = records * read.keep_rate * (read.share[1] - read.share[0]) / FULL
        left = min(max(high - taken, 0) / records, 1)
        return Offset(*self.mark, taken, round(1000 * left), float(f"{kept / weight:.3g}"))


def kept_chunks(chunks: Iterator[Chunk], read: Read) -> Iterator[KeptChunk]:
    """`chunks` are those of the read's spans, from the mark of its offset."""
    mark, taken = read.offset[:2], read.offset.taken
    start, (low, high) = read.offset.at_mark, read.rows
    for chunk in chunks:
        records, stop = chunk.records, start + len(chunk.records)
        if chunk.mark is not None:
            mark = chunk.mark, start
        tally = Tally() if chunk.damage or read.keep_rate < 1 else None
        # Damage counts once: for whoever gets the record that follows the start of its chunk.
        if tally and chunk.damage and max(taken, low) <= start and in_share(np.array([start]), read.share, read.salt):
            tally.count("skipped", len(chunk.damage))
            tally.warn(chunk.damage)
        first, ordinals = min(max(taken - start, 0), len(records)), None
        if read.share != EVERY or read.keep_rate < 1 or low > start or high < stop:
            rows = _kept_rows(read, records, start, max(taken, low), tally)
            records, first, ordinals = records.take(rows), 0, start + rows
        if stop > taken or tally or chunk.realigns:
            bounds = start, max(stop, taken)
            yield KeptChunk(records, records.offsets, first, ordinals, *bounds, mark, chunk.left, tally, chunk.realigns)
        start = stop
        if start > high:
            return


def _kept_rows(read: Read, records: RecordSet, start: int, low: int, tally: Tally | None) -> Ints:
    rows = np.arange(max(low - start, 0), min(read.rows[1] - start, len(records)))
    if read.share != EVERY:
        rows = rows[in_share(start + rows, read.share, read.salt)]
    if tally and read.keep_rate < 1:
        kept = uniform(derive_each(read.keep_key, records.shards[rows], records.positions[rows])) < read.keep_rate
        tally.count("sampled_out", len(rows) - int(kept.sum()))
        rows = rows[kept]
    return rows
