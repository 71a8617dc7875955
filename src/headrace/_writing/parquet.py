"""Writes Parquet files."""

import datetime
import io
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from headrace._decoders.arrow.arrays import to_array
from headrace._decoders.arrow.table import take_rows
from headrace._decoders.arrow.types import common_type
from headrace._errors import SchemaError
from headrace._writing.encoder import Batch, Encoder, Output, refusal
from headrace._writing.values import to_column

# Ranks share a dataset, and a shuffle draws from it, by row groups: so they are kept fairly small.
_GROUP_BYTES, _SMALLEST_GROUP_BYTES, _HELD_BYTES = 16 << 20, 1 << 20, 256 << 20
_GROUP_ROWS = 1 << 20
_PIECE_BYTES = 256  # what Arrow itself takes for each piece of a column
_TIMES = (datetime.datetime, datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64)


def _to_arrow(name: str, column: Any) -> Any:
    try:
        if isinstance(column, pa.Array | pa.ChunkedArray):
            return column
        if not isinstance(column, list):
            return to_array(column)
        return _from_list(name, column)
    except pa.ArrowException as error:
        raise refusal(name, f"holds values that Parquet cannot store ({error}). Convert them first.") from None


def _from_list(name: str, values: list[Any]) -> Any:
    try:
        array = pa.array(values)
    except (pa.ArrowException, OverflowError, UnicodeEncodeError):
        pass  # such as arrays of several dimensions, or integers that only uint64 holds
    else:
        _check_times(name, values, array.type)
        # Arrow cuts a float16 to an integer if there is one beside it.
        if not (pa.types.is_integer(array.type) and np.float16 in set(map(type, values))):
            return array
    column, present = to_column(name, values)
    array = to_array(column)
    return array if present is None else array.take(pa.array(np.arange(len(present)), mask=~present))


def _types_in(type: Any) -> Iterator[Any]:
    yield type
    for index in range(type.num_fields):
        yield from _types_in(type.field(index).type)


def _check_times(name: str, values: Iterable[Any], type: Any) -> None:
    """Arrow makes all times like the first: it cuts a datetime to a date, and takes a number for microseconds."""
    if not any(map(pa.types.is_temporal, _types_in(type))):
        return
    given = [each for each in values if each is not None]
    if pa.types.is_struct(type):
        for field in type:
            _check_times(name, (each.get(field.name) for each in given), field.type)
    elif type.num_fields:
        _check_times(name, chain.from_iterable(given), type.value_type)
    else:
        found = {(each.__class__, getattr(each, "tzinfo", None) is None) for each in given}
        if len({(next((time for time in _TIMES if issubclass(kind, time)), None), naive) for kind, naive in found}) > 1:
            raise refusal(name, "mixes times of one kind with other values. Give all one type, and all or none a zone.")


def _conformed(table: Any, schema: Any) -> Any:
    """A column that the table lacks is null."""
    if table.schema == schema:
        return table
    columns = []
    for field in schema:
        column = table[field.name] if field.name in table.schema.names else pa.nulls(len(table), field.type)
        try:
            columns.append(column.cast(field.type))
        except pa.ArrowException as error:
            raise refusal(field.name, f"holds a value that its type {field.type} cannot ({error}).") from None
    return pa.table(columns, schema=schema)


class ParquetEncoder(Encoder):
    """All shards get one schema. It widens to fit each batch, until the first row group is written."""

    compressions = ("snappy", "zstd", "gzip", "lz4", "brotli", "none")

    def __init__(self, compression: str) -> None:
        super().__init__(compression)
        self.schema, self.settled = pa.schema([]), False
        self.open_shards = 0
        self._described = pa.schema([])

    def describe(self, schema: Any) -> None:
        self._described = self._described or schema

    def stored_schema(self) -> Any:
        """With the metadata of the first Arrow batch, which may name classes and extension types."""
        metadata = {field.name: field.metadata for field in self._described if field.metadata}
        fields = (
            field.with_metadata(metadata[field.name]) if field.name in metadata else field for field in self.schema
        )
        return pa.schema(fields, self._described.metadata)

    def encode(self, batch: Batch) -> Any:
        table = pa.table({name: _to_arrow(name, column) for name, column in batch.items()})
        if table.schema != self.schema:
            types = {field.name: field.type for field in self.schema}
            for field in table.schema:
                types[field.name] = self._widened(field.name, types.get(field.name), table[field.name])
            self.schema = pa.schema(types)
        return _conformed(table, self.schema)

    def _widened(self, name: str, old: Any, column: Any) -> Any:
        if any(getattr(each, "list_size", None) == 0 for each in _types_in(column.type)):
            raise refusal(name, "has a dimension of size 0, which pyarrow cannot read back. Give it as empty lists.")
        if any(map(pa.types.is_run_end_encoded, _types_in(column.type))):
            raise refusal(name, "is run-end encoded. Decode it first, with pyarrow.compute.run_end_decode.")
        wider = column.type if old is None else common_type(old, column.type)
        if wider is None:
            raise refusal(name, f"is {column.type} here, but was {old} before. Give it one type throughout.")
        if not self.settled or wider == old:
            return wider
        if old is not None and _survives(column, old):
            return old
        change = "is new" if old is None else f"is {column.type} here and was {old} before"
        raise refusal(
            name,
            f"{change}, but rows are already written and a Parquet file has one schema. Give every column from the "
            "first batch on, as a NumPy or Arrow array of its final type.",
        )

    def open(self, output: Output) -> "_Shard":
        return _Shard(self, output)


def _survives(column: Any, type: Any) -> bool:
    try:
        return bool(column.cast(type).cast(column.type).equals(column))
    except pa.ArrowException:
        return False


def _row_groups(tables: list[Any]) -> list[Any]:
    """One, unless their dictionaries would outgrow their indices in it: pyarrow writes that, but cannot read it."""
    try:
        return [pa.concat_tables(tables).unify_dictionaries()] if tables else []
    except pa.ArrowNotImplementedError:
        return [pa.concat_tables(tables)]
    except pa.ArrowInvalid:
        return [pa.Table.from_batches([batch]) for table in tables for batch in table.to_batches()]


class _Gate(io.RawIOBase):
    """A ParquetWriter that is dropped writes its footer, which must not reach an output that was given up."""

    def __init__(self, output: Output) -> None:
        self._output, self._open = output, False

    @contextmanager
    def opened(self) -> Iterator[None]:
        self._open = True
        try:
            yield
        finally:
            self._open = False

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        if self._open:
            self._output.write(memoryview(data).cast("B"))
        return len(data)


class _Shard:
    def __init__(self, encoder: ParquetEncoder, output: Output) -> None:
        self._encoder, self._gate = encoder, _Gate(output)
        self._writer: Any = None
        self._held: list[Any] = []
        self._held_rows = self._held_bytes = 0
        encoder.open_shards += 1

    def write(self, records: Any) -> None:
        most = min(max(_HELD_BYTES // self._encoder.open_shards, _SMALLEST_GROUP_BYTES), _GROUP_BYTES)
        row_bytes, start = max(records.nbytes / max(len(records), 1), 1), 0
        while start < len(records):
            room = min(int((most - self._held_bytes) / row_bytes) + 1, _GROUP_ROWS - self._held_rows)
            count = min(max(room, 1), len(records) - start)
            self._held_rows += count
            self._held_bytes += int(count * row_bytes) + _PIECE_BYTES * records.num_columns
            if self._held_bytes >= most or self._held_rows >= _GROUP_ROWS:
                self._held.append(records.slice(start, count))
                self._flush()
            else:  # a copy, since the caller may change its arrays
                self._held.append(take_rows(records.slice(start, count), np.arange(count)))
            start += count

    def _flush(self) -> None:
        encoder = self._encoder
        encoder.settled = True
        try:
            with self._gate.opened():
                self._writer = self._writer or pq.ParquetWriter(
                    self._gate, encoder.stored_schema(), compression=encoder.compression, write_page_checksum=True
                )
                for table in _row_groups([_conformed(each, encoder.schema) for each in self._held]):
                    self._writer.write_table(table, row_group_size=len(table))
        except pa.ArrowNotImplementedError as error:
            raise SchemaError(f"Parquet cannot store these columns ({error}). Convert them first.") from None
        self._held, self._held_rows, self._held_bytes = [], 0, 0

    def finish(self) -> None:
        self._flush()
        with self._gate.opened():
            self._writer.close()
        self._encoder.open_shards -= 1


ENCODER = ParquetEncoder
