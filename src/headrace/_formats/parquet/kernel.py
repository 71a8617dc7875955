"""Reads columns with the native kernel, which decodes the common pages faster than pyarrow, and in bounded memory."""

import os
from functools import cache, partial
from typing import Any

import pyarrow as pa

from headrace._formats.parquet.footer import UNREADABLE, ChunkFacts, Footer, RowGroup
from headrace._formats.parquet.remote import RemoteRanges
from headrace._native.parquet import PageCodec, ParquetReader, ParquetRows, Unhandled
from headrace._storage.compression.addresses import address_of, crc32_address
from headrace._storage.files import File
from headrace._workers.threads import with_idle_threads

# Parquet's numbers for codecs, and for encodings: PLAIN, PLAIN_DICTIONARY, RLE, BIT_PACKED and RLE_DICTIONARY.
_NONE, _SNAPPY, _ZSTD = 0, 1, 6
_ARROW_CODECS = {2: "gzip", 4: "brotli", _ZSTD: "zstd", 7: "lz4_raw"}
_ENCODINGS = sum(1 << number for number in (0, 2, 3, 4, 8))
_WIDTHS = {"INT32": 4, "INT64": 8, "FLOAT": 4, "DOUBLE": 8}
_PAGE_THREADS = 4  # that can keep busy with the pages of one long column
_ZSTD_LIBRARIES = ("libzstd.so.1", "libzstd.1.dylib")


@cache
def _native_codecs() -> dict[int, PageCodec | None]:
    """pyarrow does not export its zstd, so that is the system's, if there is one."""
    zstd = max(address_of(library, "ZSTD_decompress") for library in _ZSTD_LIBRARIES)
    return {_NONE: None, _SNAPPY: PageCodec.snappy()} | ({_ZSTD: PageCodec.zstd_at(zstd)} if zstd else {})


def _codec(number: int) -> PageCodec | None:
    if number in _native_codecs():
        return _native_codecs()[number]
    return PageCodec.calling(partial(_decompress, _ARROW_CODECS[number]))


def _decompress(codec: str, page: memoryview, size: int) -> Any:
    try:
        return pa.decompress(page, size, codec)  # a `pa.Codec` has state, and so cannot be shared by threads
    except UNREADABLE:
        raise Unhandled from None


def handles(chunk: ChunkFacts, *, varies: bool) -> bool:
    """Whether the kernel has the chunk's codec and encodings. `varies`: the column's rows differ in size.

    Only the bound on memory is worth a codec that needs the GIL for each page.
    """
    decompresses = chunk.codec in _native_codecs() or (varies and chunk.codec in _ARROW_CODECS)
    return decompresses and not chunk.encodings & ~_ENCODINGS


class KernelBatch:
    """Stands for a record batch, at no cost for each column."""

    def __init__(self, schema: Any, rows: ParquetRows) -> None:
        self.schema, self._rows = schema, rows

    def __len__(self) -> int:
        return len(self._rows)

    def __arrow_c_array__(self, requested_schema: Any = None) -> tuple[Any, Any]:
        return self.schema.__arrow_c_schema__(), self._rows.capsule()


class KernelColumns:
    """Some leaves of a row group, which make up `schema`. Each method may raise `Unhandled`."""

    def __init__(
        self, file: File, remote: RemoteRanges | None, footer: Footer, group: RowGroup, leaves: list[int], schema: Any
    ) -> None:
        chunks, columns, described = footer.chunks(group), footer.metadata.schema, []
        for leaf in leaves:
            chunk, column = chunks[leaf], columns.column(leaf)
            start, stop = (min(max(place, 0), file.size) for place in chunk.range)
            width = max(_WIDTHS.get(column.physical_type, column.length), 0)
            levels = column.max_repetition_level, column.max_definition_level
            described.append((start, stop, max(chunk.entries, 0), width, *levels, _codec(chunk.codec)))
        source = os.fsencode(file.path) if remote is None else remote.read_into
        self._reader = ParquetReader(source, file.size, schema.__arrow_c_schema__(), described, crc32_address())
        self._schema, self._most_threads = schema, len(leaves) + _PAGE_THREADS if remote is None else 1

    def read(self, rows: int, slack: int, *, together: bool) -> KernelBatch:
        """Fewer rows if they are far larger than the last. With `together`, idle threads take some of the work."""
        with_idle_threads(partial(self._reader.fill, rows, slack), self._most_threads if together else 1)
        return KernelBatch(self._schema, self._reader.take(rows))
