"""A Parquet file's footer: its schema and its row groups."""

import hashlib
from bisect import bisect_right
from collections import OrderedDict
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from headrace._decoders.arrow.table import schema_key
from headrace._formats.format import FileSet
from headrace._records.source import Extent
from headrace._storage.files import File

_MAGIC, _TRAILER = b"PAR1", 8
_MOST_FOOTERS, _MOST_CACHED_BYTES = 512, 16 << 20  # as stored; parsed, they take several times that

# What pyarrow raises for bytes that it cannot make sense of.
UNREADABLE = (pa.ArrowException, OSError, UnicodeDecodeError)


class RowGroup(NamedTuple):
    number: int
    offset: int  # in the file
    first: int  # row of the file
    rows: int


@dataclass(frozen=True)
class Footer:
    extents: list[Extent]  # one for each of `groups`; without any, one for the file
    groups: list[RowGroup] = field(default_factory=list)  # that have rows
    metadata: Any = None
    schema: Any = field(default_factory=lambda: pa.schema([]))
    schema_key: bytes = b""
    size: int = 0
    digest: bytes = b""
    problem: str | None = None  # why it cannot be read

    @property
    def rows(self) -> int:
        return self.groups[-1].first + self.groups[-1].rows if self.groups else 0

    def group_holding(self, row: int) -> RowGroup:
        return self.groups[bisect_right(self.groups, row, key=lambda group: group.first) - 1]

    def group_at(self, start: int) -> RowGroup:
        return self.groups[bisect_right(self.extents, start, key=lambda extent: extent.start) - 1]


def chunk_range(column: Any) -> tuple[int, int]:
    """The bytes of the file that a column chunk takes."""
    start = column.data_page_offset
    if column.has_dictionary_page and 0 < column.dictionary_page_offset < start:
        start = column.dictionary_page_offset
    return start, start + column.total_compressed_size


def _read_footer(file: File) -> Footer:
    def unreadable(problem: str) -> Footer:
        return Footer([Extent(0, file.size, cuttable=False)], problem=problem)

    tail = file.tail()
    if tail.endswith(b"PARE"):
        return unreadable("the file is encrypted, and only plain Parquet files can be read")
    size = int.from_bytes(tail[-_TRAILER:-4], "little") + _TRAILER
    if not tail.endswith(_MAGIC) or size + len(_MAGIC) > file.size:
        return unreadable("there is no Parquet footer at its end, so the file is cut short or is not Parquet")
    stored = tail[-size:] if size <= len(tail) else file.read(file.size - size, size - len(tail)) + tail
    try:
        parsed = pq.ParquetFile(pa.BufferReader(_MAGIC + stored))
        metadata, schema = parsed.metadata, parsed.schema_arrow
        groups = _row_groups(metadata)
    except UNREADABLE as error:
        return unreadable(f"its Parquet footer cannot be read ({str(error).strip()})")
    bounds = [0, *(group.offset for group in groups[1:]), file.size]
    if any(low >= high for low, high in pairwise(bounds)):  # row groups need not be stored in order
        bounds = [file.size * index // len(groups) for index in range(len(groups) + 1)]
    counts = [group.rows for group in groups] or [0]
    extents = [Extent(low, high, False, rows) for (low, high), rows in zip(pairwise(bounds), counts, strict=True)]
    digest = hashlib.blake2b(stored, digest_size=8).digest()
    return Footer(extents, groups, metadata, schema, schema_key(schema), size, digest)


def _row_groups(metadata: Any) -> list[RowGroup]:
    """Their own counts are the ones to trust: some writers get the file's total wrong."""
    groups, first = [], 0
    for number in range(metadata.num_row_groups):
        group = metadata.row_group(number)
        if group.num_rows < 0 or group.num_columns != metadata.num_columns:
            raise pa.ArrowInvalid(f"row group {number} has {group.num_rows} rows and {group.num_columns} columns")
        if group.num_rows:
            offset = chunk_range(group.column(0))[0] if group.num_columns else 0
            groups.append(RowGroup(number, offset, first, group.num_rows))
            first += group.num_rows
    return groups


class Footers:
    """Keeps the latest ones. It takes no lock, so that it survives a fork; a race only reads a footer twice."""

    def __init__(self, fileset: FileSet) -> None:
        self._fileset = fileset
        self._kept: OrderedDict[int, Footer] = OrderedDict()

    def of(self, shard: int) -> Footer:
        with suppress(KeyError):
            self._kept.move_to_end(shard)
            return self._kept[shard]
        file, compression = self._fileset.files[shard], self._fileset.encodings[shard].compression
        if compression != "none":
            problem = f"it is a Parquet file inside {compression}, which must be unpacked before it can be read"
            return Footer([Extent(0, file.size, cuttable=False)], problem=problem)
        footer = self._kept[shard] = _read_footer(file)
        with suppress(KeyError, RuntimeError):
            size = sum(each.size for each in list(self._kept.values()))
            while len(self._kept) > _MOST_FOOTERS or (size > _MOST_CACHED_BYTES and len(self._kept) > 2):
                size -= self._kept.popitem(last=False)[1].size
        return footer
