"""The interface between the loader and everything that it can read."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from headrace._types import Array, Columns, Ints, Json


@dataclass(frozen=True)
class ShardTable:
    """A source's shards: its files, or the streams of a Python dataset. Making it opens none of them."""

    names: Sequence[str]
    weights: Ints  # bytes, for files. Positions within a shard count in the same unit.
    counts: Ints | None = None  # records in each, if known without reading
    versions: Sequence[str] | None = None  # if given, counts may be cached for as long as these stay the same


class Profile(NamedTuple):
    """What a small sample says of the data. Orders rest on it, so it depends on the content alone."""

    record_weight: int = 1
    interleave: int = 1  # how many shards that cannot be cut a shuffle should read at once
    digest: str = ""  # of the sampled content
    run: int = 0  # records that a shuffle should take from each shard in turn; 0 leaves that to their weight
    open_bytes: int = 0  # the memory that the reader of one extent holds, if that is far more than a span
    once: bool = False  # it cannot be read a second time


class Extent(NamedTuple):
    """A part of a shard as it is stored. A shard's extents cover its weight, in order, and none is empty."""

    start: int
    stop: int
    cuttable: bool  # any part of it can be read alone; otherwise it is read whole, and shared record by record
    records: int | None = None  # if known without reading


class CountedExtent(NamedTuple):
    start: int
    stop: int
    cuttable: bool
    records: int


class Span(NamedTuple):
    """The records that start in `[start, stop)` of a shard: a whole extent, or part of one that can be cut."""

    shard: int
    start: int
    stop: int
    ordered_until: int = 0  # the same reader goes on through the shard, in order, up to here
    key: int | None = None  # of the pass and the shard, for a whole extent that cannot be cut; None when only counting


class RecordSet(Protocol):
    """Records that are read but not decoded."""

    @property
    def offsets(self) -> Ints:
        """The running total of their sizes in bytes, from 0."""

    @property
    def shards(self) -> Array: ...

    @property
    def positions(self) -> Ints:
        """With its shard, identifies each record however the shard was read."""

    def __len__(self) -> int: ...

    def take(self, rows: Ints, /) -> RecordSet:
        """Some of the records, without keeping the others in memory."""


class Chunk(NamedTuple):
    records: RecordSet
    mark: Json = None  # if not None, `read` can start at this chunk when given it
    left: float = 0.0  # roughly the share of the spans that lies after this chunk
    damage: Sequence[str] = ()  # a message for each piece of damage that was passed over
    realigns: bool = False  # later spans must be read again, if they were started before this chunk was read


class Decoded(NamedTuple):
    columns: Columns
    kept: Ints | None = None  # which of the refs the rows are, if some were passed over
    warnings: Sequence[str] = ()
    filtered: Ints | None = None  # which of the refs are missing because a condition left them out


class Source(Protocol):
    """Can be pickled, and is used from many threads at once."""

    @property
    def remote(self) -> bool:
        """Whether reads mostly wait, so that more should run at once than there are CPUs."""

    @property
    def skips(self) -> bool:
        """Whether bad records are passed over, so that counts are not to be relied on."""

    def shards(self) -> ShardTable: ...

    def profile(self) -> Profile: ...

    def extents(self, shards: Sequence[int]) -> list[list[Extent]]: ...

    def read(self, spans: Sequence[Span], mark: Json, grain: int) -> Iterator[Chunk]:
        """The spans' records in order, in chunks of bounded size. Records before any damage come before its error.

        Several spans are all parts of extents that can be cut. `grain` is the same for all readers of an epoch, and
        is the longest span that they cut, or 0 if they only read whole extents.

        The call may start requests to a store, but leaves all waiting and decoding to the iterator.
        """

    def decode(self, chunks: list[Any], refs: Ints, key: int) -> Decoded:
        """One row for each ref, which is an index into `chunks` (high 32 bits) and a row of that `RecordSet`.

        `key` stands for the seed and the epoch.
        """

    def row_bytes(self) -> float:
        """Roughly the memory that one decoded record takes."""

    def finisher(self) -> Callable[[Columns], Any] | None:
        """A step that each whole batch needs before anyone sees it."""


def only_picks(source: Source) -> bool:
    """Whether a source says that its records need no decoding, so that a thread of their own would only slow them."""
    return getattr(source, "only_picks", False)
