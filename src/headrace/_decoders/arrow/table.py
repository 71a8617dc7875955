"""Rows that have been read into an Arrow record batch."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from headrace._columns import offsets_of
from headrace._decoders.arrow.leaves import storage_of
from headrace._decoders.arrow.types import without_views
from headrace._native.arrow import Batch
from headrace._types import Array, Columns, Ints

PARSED = "The records"  # in place of a path, for a table that was parsed from some records of any files


@dataclass(frozen=True, eq=False)
class Form:
    """There is one for each kind of table in a dataset, so that tables can be told apart quickly."""

    schema: Any
    path: str  # of a file that has it
    left_out: tuple[str, ...]  # the file's columns that are not read


def schema_key(schema: Any) -> bytes:
    return bytes(schema.remove_metadata().serialize())


def native_batch(batch: Any) -> Batch:
    return Batch(*batch.__arrow_c_array__())


def _nests_in_fixed_lists(type: Any) -> bool:
    type = storage_of(type)
    if pa.types.is_fixed_size_list(type) and storage_of(type.value_type).num_fields:
        return True
    return any(_nests_in_fixed_lists(type.field(index).type) for index in range(type.num_fields))


def _unsliced(column: Any) -> Any:
    if not _nests_in_fixed_lists(column.type):
        return column
    if isinstance(column, pa.ChunkedArray):
        return pa.chunked_array(list(map(_unsliced, column.chunks)), column.type)
    return pa.concat_arrays([column])


def take_rows(data: Any, rows: Ints) -> Any:
    """Of an Arrow table, batch or array. Arrow's own `take` refuses string views."""
    # It also reads outside the buffer of a slice of fixed-size lists inside fixed-size lists (seen in pyarrow 27).
    if isinstance(data, pa.RecordBatch | pa.Table):
        if any(map(_nests_in_fixed_lists, data.schema.types)):
            data = type(data).from_arrays(list(map(_unsliced, data.columns)), schema=data.schema)
    else:
        data = _unsliced(data)
    try:
        return data.take(rows)
    except pa.ArrowNotImplementedError:
        if isinstance(data, pa.RecordBatch | pa.Table):
            return type(data).from_arrays([take_rows(each, rows) for each in data.columns], schema=data.schema)
        return data.cast(without_views(data.type)).take(rows).cast(data.type)


class Table:
    """A `RecordSet`. `rows` holds their positions in the file, or the first if they are consecutive.

    `batch` is anything with `__arrow_c_array__`. It is `owned` if users may write to its memory, whatever Arrow thinks.
    """

    by_column = True  # which the loader decodes in larger units

    def __init__(
        self, batch: Any, native: Any, form: Form, shard: int, rows: int | Ints, offsets: Ints, *, owned: bool = False
    ) -> None:
        self.native, self.form, self.offsets, self.owned = native, form, offsets, owned
        self._batch, self._shard, self._rows = batch, shard, rows
        self.views: Columns | None = None  # kept for the decoder

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @cached_property
    def batch(self) -> Any:
        """Made late, since gathering rows needs only `native`."""
        return self._batch if isinstance(self._batch, pa.RecordBatch) else pa.record_batch(self._batch)

    @property
    def shards(self) -> Array:
        return np.broadcast_to(np.int32(self._shard), len(self))

    @cached_property
    def positions(self) -> Ints:
        return np.arange(self._rows, self._rows + len(self)) if isinstance(self._rows, int) else self._rows

    def take(self, rows: Ints, /) -> "Table":
        batch = take_rows(self.batch, rows) if self.batch.num_columns else self.batch.slice(0, len(rows))
        offsets = offsets_of(np.diff(self.offsets)[rows])
        return Table(batch, native_batch(batch), self.form, self._shard, self.positions[rows], offsets)


class TableMaker:
    """Makes the tables of one dataset. Tables with equal schemas get the same `Form`."""

    def __init__(self) -> None:
        self._forms: dict[tuple[bytes, tuple[str, ...]], Form] = {}

    def form(self, schema: Any, path: str, left_out: tuple[str, ...] = ()) -> Form:
        return self._forms.setdefault((schema_key(schema), left_out), Form(schema, path, left_out))

    def table(self, batch: Any, form: Form, shard: int, rows: int | Ints, offsets: Ints | None = None) -> Table:
        """`offsets` is the running total of the rows' sizes, from 0. By default they are the sizes in memory."""
        native = native_batch(batch)
        return Table(batch, native, form, shard, rows, native.offsets() if offsets is None else offsets)

    def empty(self, path: str, shard: int, position: int) -> Table:
        batch = pa.RecordBatch.from_pydict({})
        return self.table(batch, self.form(batch.schema, path), shard, position)
