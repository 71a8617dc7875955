"""The record batches of an IPC file, an IPC stream or a table, and the extents that they make."""

import struct
import warnings
from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import Any, Protocol

import pyarrow as pa

from headrace._decoders.arrow.leaves import leaves_of
from headrace._errors import CorruptDataError
from headrace._formats.reader import ByteReader, Input, waiting
from headrace._limits import RECORD_BYTES
from headrace._records.source import Extent, Span
from headrace._storage.files import File

_LEAST_EXTENT = 4 << 20  # small batches are read together
_MOST_HEADER = 4 << 20
_OPTIONS = pa.ipc.IpcReadOptions(use_threads=False)

# A batch, the number of its first row, and the share of the span that lies after it.
Placed = tuple[Any, int, float]


class IpcBatches(Protocol):
    extents: list[Extent]

    def schema(self) -> Any: ...

    def read(self, span: Span) -> Iterator[Placed]:
        """Raises `pa.ArrowInvalid` or `OSError` for damage."""


class TableBatches:
    """A table in memory, whose weight is its number of rows."""

    def __init__(self, table: Any) -> None:
        # Imported buffers are read-only, so that no batch, which the user may write to, is made of the table's memory.
        self._table = pa.RecordBatchReader.from_stream(table).read_all()
        self.extents = [Extent(0, len(table), True, len(table))]

    def schema(self) -> Any:
        return self._table.schema

    def read(self, span: Span) -> Iterator[Placed]:
        first = span.start
        for batch in self._table.slice(first, span.stop - first).to_batches():
            yield batch, first, 1 - (first + len(batch) - span.start) / max(span.stop - span.start, 1)
            first += len(batch)


class _Readable:
    """An `Input` as a file for pyarrow."""

    closed = False

    def __init__(self, data: Input, file: File, *, plain: bool = True) -> None:
        self._data, self._file, self._plain = data, file, plain
        self.ran_out = False

    def read(self, size: int) -> memoryview:
        if not self._plain and size > RECORD_BYTES.value:
            path = self._file.path
            raise CorruptDataError(f"{path}: a record batch has too many bytes. {RECORD_BYTES.advice}", path=path)
        found = self._data.read(size)
        self.ran_out |= len(found) < size
        return found

    def seek(self, offset: int, whence: int = 0) -> None:
        self._data.seek(offset + (0, self._data.position, self._file.size)[whence])

    def tell(self) -> int:
        return self._data.position

    def close(self) -> None:
        pass


def _checked(batch: Any) -> Any:
    """IPC has no checksums, and pyarrow trusts the offsets that it reads."""
    batch.validate(full=True)
    return batch


def _with_sound_names(reader: Any) -> Any:
    try:
        leaves_of(reader.schema)
    except UnicodeDecodeError:
        raise pa.ArrowInvalid("a column's name is not UTF-8") from None
    return reader


class StreamBatches:
    def __init__(self, reader: ByteReader, shard: int, file: File) -> None:
        self._reader, self._shard, self._file = reader, shard, file
        self.extents = [Extent(0, file.size, False)]

    def _open(self) -> tuple[Input, _Readable, Any]:
        data = self._reader.open(self._shard)
        readable = _Readable(data, self._file, plain=self._reader.is_plain(self._shard))
        return data, readable, _with_sound_names(pa.ipc.open_stream(pa.PythonFile(readable, "r"), options=_OPTIONS))

    def schema(self) -> Any:
        return self._open()[2].schema

    def read(self, span: Span) -> Iterator[Placed]:
        (data, readable, stream), first = self._open(), 0
        for batch in stream:
            yield _checked(batch), first, 1 - data.consumed / self._file.size
            first += len(batch)
        if (ended := not readable.ran_out) and any(data.read(8)):
            raise pa.ArrowInvalid("more bytes follow the end of the stream")
        if data.problem:
            raise pa.ArrowInvalid(data.problem)
        if not ended:  # the format allows that, but writers add one
            warnings.warn(
                f"{self._file.path}: the Arrow stream has no end marker, so it may be cut short.", stacklevel=1
            )


class FileBatches:
    """pyarrow does not say where a file's batches lie, or how many rows each has, so their headers are read here."""

    def __init__(self, file: File) -> None:
        self._file = file
        try:
            with waiting():
                blocks = _blocks(file)
                rows = list(
                    map(_rows_in, file.read_ranges([(offset, min(size, _MOST_HEADER)) for offset, size in blocks]))
                )
        except struct.error:
            raise pa.ArrowInvalid("its footer or a batch's header cannot be read") from None
        self._firsts = list(accumulate(rows, initial=0))
        cuts = [(0, 0)]  # a batch, and where its extent starts
        for number, (offset, _) in enumerate(blocks):
            if cuts[-1][1] + _LEAST_EXTENT <= offset < file.size and number:
                cuts.append((number, offset))
        bounds = list(pairwise([*cuts, (len(blocks), file.size)]))
        self._numbers = {start: range(low, high) for (low, start), (high, _) in bounds}
        self.extents = [
            Extent(start, stop, False, self._firsts[high] - self._firsts[low]) for (low, start), (high, stop) in bounds
        ]

    def _open(self) -> Any:
        file = pa.PythonFile(_Readable(Input(self._file), self._file), "r")
        return _with_sound_names(pa.ipc.open_file(file, options=_OPTIONS))

    def schema(self) -> Any:
        return self._open().schema

    def read(self, span: Span) -> Iterator[Placed]:
        reader, numbers = self._open(), self._numbers[span.start]
        for done, number in enumerate(numbers, 1):
            yield _checked(reader.get_batch(number)), self._firsts[number], 1 - done / len(numbers)


def _number(code: str, data: Any, at: int) -> int:
    if at < 0:
        raise struct.error
    return int(struct.unpack_from(f"<{code}", data, at)[0])


def _follow(data: Any, at: int) -> int:
    return at + _number("I", data, at)


def _field(data: Any, table: int, index: int) -> int | None:
    """Where a field of a FlatBuffers table lies, unless it has its default."""
    layout = table - _number("i", data, table)
    offset = _number("H", data, layout + 4 + 2 * index) if 4 + 2 * index < _number("H", data, layout) else 0
    return table + offset if offset else None


def _blocks(file: File) -> list[tuple[int, int]]:
    """The offset of each batch, and the size of its header."""
    tail = file.read(max(file.size - 10, 0), 10)
    if not tail.endswith(b"ARROW1") or not 0 < (size := _number("i", tail, 0)) <= file.size - 10:
        raise pa.ArrowInvalid("there is no Arrow footer at its end, so the file is cut short")
    footer = file.read(file.size - 10 - size, size)
    if (listed := _field(footer, _follow(footer, 0), 3)) is None:
        return []
    start = _follow(footer, listed)
    entries = footer[start + 4 : start + 4 + 24 * _number("I", footer, start)]
    return [(offset, size) for offset, size, _ in struct.iter_unpack("<QI4xq", entries)]


def _rows_in(header: memoryview) -> int:
    message = header[8 if header[:4] == b"\xff" * 4 else 4 :]
    batch = _field(message, _follow(message, 0), 2)
    length = None if batch is None else _field(message, _follow(message, batch), 0)
    return 0 if length is None else max(_number("q", message, length), 0)
