"""Shards whose lengths a catalog states, and of which only some records may be wanted."""

import hashlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from headrace._errors import CorruptDataError
from headrace._records.source import Chunk, Extent, ShardTable


class ShardPart(NamedTuple):
    """Less than a whole shard is one extent, which is read from the shard's start and weighs its share of the bytes."""

    records: range
    total: int  # in the shard
    trusted: bool = True  # the shard is known to be the one that was counted

    def is_whole(self, size: int) -> bool:
        return len(self.records) == self.total and size > 0

    def weight(self, size: int) -> int:
        return max(size * len(self.records) // self.total, 1)  # an empty file is read, and so found to be short

    def extents(self, stored: list[Extent], *, skip: bool) -> list[Extent]:
        """`stored` is the one extent of the whole shard."""
        (_, size, cuttable, _), count = stored[0], len(self.records) if self.trusted and not skip else None
        return [Extent(0, self.weight(size), cuttable and self.is_whole(size), count)]

    def cut(self, chunks: Iterator[Chunk], path: str, *, skip: bool) -> Iterator[Chunk]:
        """`chunks` are all of the shard's."""
        done, (start, stop) = 0, (self.records.start, self.records.stop)
        for chunk in chunks:
            rows = np.arange(max(start - done, 0), min(stop - done, len(chunk.records)))
            done += len(chunk.records)
            if len(rows) or chunk.damage:
                records = chunk.records if len(rows) == len(chunk.records) else chunk.records.take(rows)
                yield Chunk(records, left=min(max(stop - done, 0) / len(self.records), 1), damage=chunk.damage)
            if done >= stop:
                return
        if not skip:
            problem = f"the file is truncated: it holds {done:,} records, but its folder says {self.total:,}"
            raise CorruptDataError(f"{path}: {problem}. Restore it.", path=path)


def narrowed(table: ShardTable, parts: Sequence[ShardPart], *, skip: bool) -> ShardTable:
    weights = np.array([part.weight(size) for part, size in zip(parts, table.weights.tolist(), strict=True)], np.int64)
    known = not skip and all(part.trusted for part in parts)
    counts = np.array([len(part.records) for part in parts], np.int64) if known else None
    versions = [f"{version} {part}" for version, part in zip(table.versions or (), parts, strict=True)]
    return ShardTable(table.names, weights, counts, versions)


def digest_of(parts: Sequence[ShardPart]) -> str:
    """Tells apart slices of the same weights, such as the two halves of a shard. Whole shards add nothing."""
    cut = [(part.records.start, part.records.stop) for part in parts if len(part.records) < part.total]
    return hashlib.blake2b(repr(cut).encode(), digest_size=4).hexdigest() if cut else ""
