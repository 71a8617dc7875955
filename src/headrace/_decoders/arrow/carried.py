"""Columns that keep their Arrow type and their nulls, for `.rows()` and `to="arrow"`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from headrace._columns import offsets_of
from headrace._decoders.arrow.borrow import single_run
from headrace._decoders.arrow.leaves import enclosing_names, is_list, item_type
from headrace._decoders.arrow.table import Form, Table, take_rows
from headrace._decoders.arrow.types import can_hold, cast, extensions_in, with_wide_indices
from headrace._errors import SchemaError
from headrace._features.base import BadRows, DrawKeys, Request, Spec, Stored
from headrace._records.refs import ROW_MASK
from headrace._types import Columns, Ints

_MOST_SLICES = 16


class _Stretch:
    """Consecutive rows of an Arrow table or record batch, which all their columns share."""

    __slots__ = ("names", "rows", "table")

    def __init__(self, table: Any, names: list[str], rows: range) -> None:
        """`names` are the table's, which Arrow is slow to list."""
        self.table, self.names, self.rows = table, names, rows

    def __getitem__(self, rows: slice) -> "_Stretch":
        return _Stretch(self.table, self.names, self.rows[rows])

    def columns(self) -> Columns:
        return {name: ArrowColumn(self, index) for index, name in enumerate(self.names)}

    def is_all_of(self, columns: Columns) -> bool:
        for index, each in enumerate(columns.values()):
            if type(each) is not ArrowColumn or each.stretch is not self or each.index != index:
                return False
        return list(columns) == self.names


class ArrowColumn:
    """Some rows of one column of an Arrow table, with what the loader needs of a column. Slices cost nothing."""

    __slots__ = ("index", "stretch")

    def __init__(self, stretch: _Stretch, index: int) -> None:
        self.stretch, self.index = stretch, index

    @classmethod
    def of(cls, chunked: Any, metadata: Any) -> "ArrowColumn":
        schema = pa.schema([pa.field("", chunked.type, metadata=metadata)])
        return cls(_Stretch(pa.Table.from_arrays([chunked], schema=schema), [""], range(len(chunked))), 0)

    def __len__(self) -> int:
        return len(self.stretch.rows)

    @property
    def chunked(self) -> Any:
        column = self.stretch.table.column(self.index).slice(self.stretch.rows.start, len(self))
        return column if isinstance(column, pa.ChunkedArray) else pa.chunked_array([column])

    @property
    def metadata(self) -> Any:
        return self.stretch.table.schema.field(self.index).metadata

    @property
    def nbytes(self) -> int:
        return int(self.chunked.nbytes)

    def __getitem__(self, index: Any) -> "ArrowColumn":
        if isinstance(index, slice) and index.step is None:
            return ArrowColumn(self.stretch[index], self.index)
        return ArrowColumn.of(take_rows(self.chunked, np.arange(len(self))[index]), self.metadata)

    def cut_all(self, columns: Columns, start: int, stop: int, size: int) -> list[Columns] | None:
        """Batches of the columns, if they are all of this one's table."""
        if not self.stretch.is_all_of(columns):
            return None
        return [self.stretch[first : first + size].columns() for first in range(start, stop, size)]

    def joined(self, parts: Sequence["ArrowColumn"]) -> "ArrowColumn":
        columns = [part.chunked for part in parts]
        return ArrowColumn.of(
            pa.chunked_array([chunk for each in columns for chunk in each.chunks], columns[0].type), self.metadata
        )

    def tolist(self) -> list[Any]:
        return list(self.chunked.to_pylist())

    def to_arrow(self) -> Any:
        chunked = self.chunked
        return chunked.chunk(0) if chunked.num_chunks == 1 else chunked.combine_chunks()


def whole_batch(columns: Columns) -> Any:
    """The Arrow record batch that the columns are, if they are still exactly one."""
    first = next(iter(columns.values()), None)
    if type(first) is not ArrowColumn or not len(first) or not first.stretch.is_all_of(columns):
        return None
    rows = first.stretch.table.slice(first.stretch.rows.start, len(first))
    if isinstance(rows, pa.RecordBatch):
        return rows
    parts = rows.to_batches()
    return parts[0] if len(parts) == 1 or len(parts := rows.combine_chunks().to_batches()) == 1 else None


@dataclass(frozen=True, repr=False)
class Carried(Spec):
    _from_data = True

    type: Any
    metadata: dict[bytes, bytes] | None = field(default=None, compare=False)  # which may name an extension type
    schema_metadata: Sequence[dict[bytes, bytes]] = field(default=(), compare=False)  # of each file

    def _requests(self, name: str) -> list[Request]:
        raise SchemaError(
            "The features were inferred from files of columns, but other files of the dataset hold records. "
            "Declare them in features=."
        )

    def _build(self, name: str, stored: Sequence[Stored], draw_keys: DrawKeys) -> Columns:
        raise AssertionError("it makes no requests")


def _project(names: list[str], column_at: Any, key: str) -> Any:
    """The column that a dotted name stands for, or None. `column_at` takes an index into `names`."""
    if names.count(key) > 1:
        raise SchemaError(f"Several columns are named {key!r}. Leave them out by naming the features you need.")
    if key in names:
        return column_at(names.index(key))
    for index, name in enumerate(names):
        if key.startswith(f"{name}.") and (found := _field_of(column_at(index), key[len(name) + 1 :])) is not None:
            return found
    return None


def _field_of(array: Any, key: str) -> Any:
    array = array.storage if isinstance(array, pa.ExtensionArray) else array
    if pa.types.is_struct(array.type):
        return _project([each.name for each in array.type], array.flatten().__getitem__, key)
    if not is_list(array.type):
        return None
    if pa.types.is_map(array.type):
        array = array.view(pa.list_(item_type(array.type)))
    if (values := _field_of(array.flatten(), key)) is None:
        return None
    offsets = offsets_of(array.value_lengths().fill_null(0).to_numpy())
    return pa.LargeListArray.from_arrays(offsets, values, mask=array.is_null())


def carried_schema(features: dict[str, Spec]) -> Any:
    carried = {name: spec for name, spec in features.items() if isinstance(spec, Carried)}
    return pa.schema(pa.field(name, spec.type, metadata=spec.metadata) for name, spec in carried.items())


def check_extensions(schema: Any, form: Form) -> None:
    """Files outside the sample must agree with it on the parameters of extension types."""
    for ours in schema:
        index, wanted = form.schema.get_field_index(ours.name), extensions_in(ours)
        if wanted and index >= 0 and (found := extensions_in(form.schema.field(index))) and found != wanted:
            raise SchemaError(
                f"Column {ours.name!r} is {', '.join(found)} in {form.path}, but {', '.join(wanted)} in the files that "
                "were sampled. Read those files apart, or leave the column out.",
                path=form.path,
                feature=ours.name,
            )


def project_field(schema: Any, key: str) -> Any:
    if (index := schema.get_field_index(key)) >= 0:
        return schema.field(index)
    found = _project(schema.names, lambda index: pa.nulls(0, schema.field(index).type), key)
    return None if found is None else pa.field(key, found.type)


def _rows_of(tables: list[Table], refs: Ints, columns: list[int] | None) -> Any:
    """One Arrow table of the rows, or a record batch, which is much cheaper to slice.

    `columns` are those to take if the tables need conforming, and then dictionaries get room to be joined.
    """

    def batch(index: int) -> Any:
        return tables[index].batch if columns is None else tables[index].batch.select(columns)

    if (run := single_run(refs)) is not None:
        return batch(run.table).slice(run.start, len(refs))
    breaks = np.flatnonzero(np.diff(refs) != 1) + 1
    if len(breaks) < _MOST_SLICES:
        runs = [(refs.item(low), high - low) for low, high in pairwise([0, *breaks.tolist(), len(refs)])]
        return pa.Table.from_batches([batch(ref >> 32).slice(ref & ROW_MASK, count) for ref, count in runs])
    order = np.argsort(refs)
    ranked = refs[order]
    groups = np.split(ranked, np.flatnonzero(np.diff(ranked >> 32)) + 1)
    table = pa.Table.from_batches([take_rows(batch(each[0] >> 32), each & ROW_MASK) for each in groups])
    for index, type in enumerate(table.schema.types) if columns else ():
        if (wide := with_wide_indices(type)) != type:
            table = table.set_column(index, table.field(index).with_type(wide), table.column(index).cast(wide))
    return take_rows(table, np.argsort(order))


def decode_carried(schema: Any, names: list[str], tables: list[Table], refs: Ints) -> Columns:
    """The tables have one schema. A column that they lack is null. `names` are those of `schema`."""
    table, columns = pa.table({}), None
    if len(refs):
        if (stored := tables[0].form.schema) != schema:  # it may have more, which a condition needs
            wanted = {each for name in names for each in enclosing_names(name)}
            columns = [index for index, name in enumerate(stored.names) if name in wanted]
        if columns != []:
            table = _rows_of(tables, refs, columns)
    if table.schema != schema:
        table = pa.Table.from_batches([table]) if isinstance(table, pa.RecordBatch) else table
        table = pa.Table.from_arrays([_conformed(table, each, len(refs)) for each in schema], schema=schema)
    return _Stretch(table.replace_schema_metadata(None), names, range(len(refs))).columns()


def _conformed(table: Any, wanted: Any, rows: int) -> Any:
    if (index := table.schema.get_field_index(wanted.name)) >= 0:
        column = table.column(index)
    else:
        found = _project(table.column_names, lambda index: table.column(index).combine_chunks(), wanted.name)
        column = pa.chunked_array([pa.nulls(rows, wanted.type) if found is None else found])
    return column if column.type == wanted.type else _cast(wanted.name, column, wanted.type)


def _cast(name: str, column: Any, type: Any) -> Any:
    problem = f"is {column.type} here, but {type} in the files that were sampled"
    if can_hold(type, column.type):
        try:
            return cast(column, type)
        except pa.ArrowException as error:
            problem += f" ({error})"
    raise BadRows(np.arange(len(column)), name, f"{problem}.")
