"""A Parquet file's footer: its schema and its row groups."""

import hashlib
import re
from bisect import bisect_right
from collections.abc import Callable, Container
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from headrace._decoders.arrow.table import schema_key
from headrace._native.parquet import Unhandled, chunk_facts
from headrace._records.source import Extent
from headrace._storage.files import File

_MAGIC, _TRAILER = b"PAR1", 8

# What pyarrow raises for bytes that it cannot make sense of.
UNREADABLE = (pa.ArrowException, OSError, UnicodeDecodeError)


class Problem(NamedTuple):
    """Why a file, or a part of it, cannot be read."""

    text: str
    remedy: str | None = None  # if it is sound, and so not to be called damaged


_REWRITE = "Write it again without that, or leave the file out with pattern="
_DECRYPT = "Decrypt it first, or leave it out with pattern="
_PAST_PYARROW = re.compile(
    r"not (yet )?(implemented|supported)|unsupported|not in range|more than \d+ bytes|all lists to be of size",
    re.IGNORECASE,
)


def problem_of(error: Exception) -> Problem:
    """pyarrow gives most of its limits the same class as damage, so only its words tell them apart."""
    text = " ".join(str(error).split())
    if "crypt" in text.lower():
        return Problem(f"a column is encrypted: {text}", f"Name only the other columns in features=. {_DECRYPT}")
    if isinstance(error, pa.ArrowNotImplementedError | pa.ArrowCapacityError) or _PAST_PYARROW.search(text):
        return Problem(f"a type, encoding or size that is not supported: {text}", _REWRITE)
    return Problem(text)


class RowGroup(NamedTuple):
    number: int
    offset: int  # in the file
    first: int  # row of the file
    rows: int
    ruled_out: bool = False  # by `where=`, and so never read


class ChunkFacts(NamedTuple):
    """Of one leaf in one row group. pyarrow has these too, but aborts the process if some are damaged."""

    codec: int  # Parquet's number for it, or -1 if the chunk is encrypted
    encodings: int  # a bit for each of Parquet's numbers
    nulls: int  # with empty lists, or -1 if unknown
    entries: int
    full_size: int
    stored_size: int
    data_start: int
    dictionary_start: int
    type: int  # Parquet's number for it
    sized_strings: int  # whether its statistics count the bytes of strings
    repetition_histogram: int  # the number of entries
    definition_histogram: int
    shortest_bound: int  # the bytes of its minimum or maximum, or a huge number
    shortest_filled_bound: int  # of those that are not empty

    @property
    def range(self) -> tuple[int, int]:
        """The bytes of the file that it takes."""
        start = self.dictionary_start if 0 < self.dictionary_start < self.data_start else self.data_start
        return start, start + self.stored_size


@dataclass(frozen=True)
class Footer:
    extents: list[Extent]  # one for each of `groups`; without any, one for the file
    groups: list[RowGroup] = field(default_factory=list)  # that have rows
    metadata: Any = None
    schema: Any = field(default_factory=lambda: pa.schema([]))
    schema_key: bytes = b""
    size: int = 0
    digest: bytes = b""
    facts: Any = None  # an array of `ChunkFacts` by row group and leaf
    problem: Problem | None = None

    @cached_property
    def int96(self) -> frozenset[int]:
        """The leaves that are stored as INT96."""
        leaves = enumerate(self.metadata.schema) if self.metadata else ()
        return frozenset(leaf for leaf, column in leaves if column.physical_type == "INT96")

    @property
    def null_counts(self) -> Any:
        return self.facts[..., ChunkFacts._fields.index("nulls")]

    def is_required(self, leaf: int) -> bool:
        """Whether the schema rules out nulls. A list takes one level for being empty."""
        column = self.metadata.schema.column(leaf)
        return bool(column.max_definition_level == column.max_repetition_level)

    def chunks(self, group: RowGroup) -> list[ChunkFacts]:
        return list(map(ChunkFacts._make, self.facts[group.number].tolist()))

    @property
    def rows(self) -> int:
        return self.groups[-1].first + self.groups[-1].rows if self.groups else 0

    @property
    def wanted(self) -> list[RowGroup]:
        return [group for group in self.groups if not group.ruled_out]

    def group_holding(self, row: int) -> RowGroup:
        return self.groups[bisect_right(self.groups, row, key=lambda group: group.first) - 1]

    def group_at(self, start: int) -> RowGroup:
        return self.groups[bisect_right(self.extents, start, key=lambda extent: extent.start) - 1]


# From a footer as it is stored and as it is parsed, the numbers of the row groups that may match.
Prune = Callable[[bytes, Footer], Container[int]]


def unreadable(file: File, text: str, remedy: str | None = None) -> Footer:
    return Footer([Extent(0, file.size, cuttable=False)], problem=Problem(text, remedy))


def read_footer(file: File, prune: Prune | None) -> Footer:
    tail = file.tail()
    if tail.endswith(b"PARE"):
        return unreadable(file, "the file is encrypted, and only plain Parquet files can be read", _DECRYPT)
    size = int.from_bytes(tail[-_TRAILER:-4], "little") + _TRAILER
    if not tail.endswith(_MAGIC) or size + len(_MAGIC) > file.size:
        return unreadable(file, "there is no Parquet footer at its end, so the file is cut short or is not Parquet")
    stored = tail[-size:] if size <= len(tail) else file.read(file.size - size, size - len(tail)) + tail
    try:
        # pyarrow's own limits refuse a sound footer that holds much metadata. Nothing in one is longer than itself.
        limit = min(size, 2**31 - 1)
        parsed = pq.ParquetFile(
            pa.BufferReader(_MAGIC + stored), thrift_string_size_limit=limit, thrift_container_size_limit=limit
        )
        metadata, schema = parsed.metadata, parsed.schema_arrow
        facts = chunk_facts(stored).reshape(metadata.num_row_groups, metadata.num_columns, len(ChunkFacts._fields))
        groups = _row_groups(metadata, facts)
        if prune is not None and groups:
            kept = prune(stored, Footer([], groups, metadata, schema, facts=facts))
            groups = [group._replace(ruled_out=group.number not in kept) for group in groups]
    except (*UNREADABLE, Unhandled, ValueError) as error:
        text, remedy = problem_of(error)
        return unreadable(file, f"its Parquet footer cannot be read ({text})", remedy)
    bounds = [0, *(group.offset for group in groups[1:]), file.size]
    if any(low >= high for low, high in pairwise(bounds)):  # row groups need not be stored in order
        bounds = [file.size * index // len(groups) for index in range(len(groups) + 1)]
    counts = [0 if group.ruled_out else group.rows for group in groups] or [0]
    extents = [Extent(low, high, False, rows) for (low, high), rows in zip(pairwise(bounds), counts, strict=True)]
    digest = hashlib.blake2b(stored, digest_size=8).digest()
    return Footer(extents, groups, metadata, schema, schema_key(schema), size, digest, facts)


def _row_groups(metadata: Any, facts: Any) -> list[RowGroup]:
    """Their own counts are the ones to trust: some writers get the file's total wrong."""
    groups, first = [], 0
    for number in range(metadata.num_row_groups):
        group = metadata.row_group(number)
        if group.num_rows < 0 or group.num_columns != metadata.num_columns:
            raise pa.ArrowInvalid(f"row group {number} has {group.num_rows} rows and {group.num_columns} columns")
        if group.num_rows:
            offset = ChunkFacts._make(facts[number, 0].tolist()).range[0] if group.num_columns else 0
            groups.append(RowGroup(number, offset, first, group.num_rows))
            first += group.num_rows
    return groups
