"""Infers the specs of Parquet files from their footers, and from some rows where a footer leaves a question open."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.parquet as pq

from headrace._decoders.arrow.infer import Nulls, infer_from_schemas, null_leaves
from headrace._decoders.arrow.leaves import Leaf, enclosing_names, leaves_of
from headrace._decoders.arrow.table import Table
from headrace._decoders.arrow.types import with_wide_indices
from headrace._features.base import Spec
from headrace._formats.format import FileSet
from headrace._formats.parquet.footer import Footer, RowGroup
from headrace._formats.parquet.reader import Reader
from headrace._formats.parquet.selection import select_leaves
from headrace._workers.cpus import parallel_map

T = TypeVar("T")

_PROBED_BYTES, _PROBED_GROUPS = 16 << 20, 64  # for each question, over all files


class Inference:
    """`footers` are those of the sampled files that can be read, by shard."""

    def __init__(self, fileset: FileSet, reader: Reader, footers: dict[int, Footer], names: list[str] | None) -> None:
        self._fileset, self._reader, self._footers, self._names = fileset, reader, footers, names

    def specs(self, surveyed: Nulls | None) -> dict[str, Spec]:
        """`surveyed` are the nulls of rows that have been read already."""
        fileset, far = self._fileset, set[str]().union(*self._each(self._far_dates, lambda footer: footer.int96))
        schemas = {
            fileset.files[shard].path: fileset.partitions.add_fields(
                _in_microseconds(footer, far), shard, self._names or ()
            )
            for shard, footer in self._footers.items()
        }
        if fileset.as_stored:
            return infer_from_schemas(schemas, self._names, as_stored=True, narrow=self._narrow_dictionaries())
        nulls = None
        if surveyed is not None or not fileset.skip_damage:  # which passes over rows with nulls
            nulls = Nulls(frozenset(name for name in fileset.partitions.names if self._is_null_folder(name)))
            for each in (surveyed or Nulls(), *self._each(self._nulls, lambda footer: footer.null_counts.any())):
                nulls |= each
        empty = {fileset.files[shard].path for shard, footer in self._footers.items() if not footer.rows}
        return infer_from_schemas(schemas, self._names, as_stored=False, nulls=nulls, empty=empty)

    def _each(self, ask: Callable[[int], T], worth: Callable[[Footer], Any]) -> list[T]:
        """Most footers leave no question open, and then no thread is started."""
        shards = [shard for shard, footer in self._footers.items() if footer.groups and worth(footer)]
        return parallel_map(ask, shards, waits=any(self._fileset.files[shard].remote for shard in shards))

    def _is_null_folder(self, name: str) -> bool:
        hidden = all(name in footer.schema.names for footer in self._footers.values())
        return not hidden and name in self._fileset.partitions.incomplete

    def _leaves(self, footer: Footer) -> dict[int, Leaf]:
        names = None if self._names is None else set(self._names)
        leaves = enumerate(leaves_of(footer.schema))
        return {
            index: leaf for index, leaf in leaves if names is None or names.intersection(enclosing_names(leaf.name))
        }

    def _probe(self, shard: int, names: set[str], groups: list[RowGroup]) -> Iterator[Table]:
        """The named columns of the first rows of `groups`, up to this file's share of the budget."""
        left = _PROBED_BYTES // len(self._footers)
        selection = select_leaves(self._footers[shard], names) if names else None
        for group in groups[: max(_PROBED_GROUPS // len(self._footers), 1)]:
            for table in self._reader.peek(shard, group, selection, {}, group.rows) if selection else ():
                yield table
                if (left := left - table.offsets.item(-1)) <= 0:
                    return

    def _nulls(self, shard: int) -> Nulls:
        """A footer may lack the counts of nulls, and its count for a list includes the empty ones."""
        footer, shown, unsure = self._footers[shard], set[str](), dict[int, str]()
        for index, leaf in self._leaves(footer).items():
            counts = footer.null_counts[:, index]
            if all(leaf.levels) and counts.max() > 0:
                shown.add(leaf.name)
            if (leaf.levels or leaf.name not in shown) and counts.any() and not footer.is_required(index):
                unsure[index] = leaf.name
        groups = [group for group in footer.wanted if footer.null_counts[group.number, list(unsure)].any()]
        return Nulls(frozenset(shown)) | null_leaves(self._probe(shard, set(unsure.values()), groups))

    def _far_dates(self, shard: int) -> set[str]:
        """The INT96 columns that have days which nanoseconds cannot count."""
        footer = self._footers[shard]
        leaves = self._leaves(footer)
        names = {footer.schema.names[leaf.path[0]] for index, leaf in leaves.items() if index in footer.int96}
        return {
            field.name
            for table in self._probe(shard, names, footer.wanted)
            for field in table.form.schema
            if field.type != footer.schema.field(field.name).type
        }

    def _narrow_dictionaries(self) -> set[str]:
        """Only a dataset that is small enough to be probed whole can show that its dictionaries fit their indices."""
        schemas = [footer.schema for footer in self._footers.values()]
        types = {field.name: field.type for schema in schemas for field in schema}
        types = {name: type for name, type in types.items() if type != with_wide_indices(type)}
        if not types or len(self._footers) < sum(file.size > 0 for file in self._fileset.files):
            return set()
        if sum(len(footer.groups) for footer in self._footers.values()) <= 1:
            return set(types)
        values: dict[str, set[Any]] = {name: set() for name, type in types.items() if pa.types.is_dictionary(type)}
        for shard, footer in self._footers.items():
            unread = sum(group.rows for group in footer.wanted)
            for table in self._probe(shard, set(values).intersection(footer.schema.names), footer.wanted):
                unread -= len(table)
                for name, column in zip(table.form.schema.names, table.batch.columns, strict=True):
                    values[name].update(getattr(column, "dictionary", column).to_pylist())
            if unread:
                return set()
        return {name for name, seen in values.items() if len(seen) < 1 << (types[name].index_type.bit_width - 1)}


def _in_microseconds(footer: Footer, names: set[str]) -> Any:
    """The file's schema, with that unit for the named columns where they are INT96."""
    if not names or not footer.int96:
        return footer.schema
    coarse = pq.ParquetFile(pa.BufferReader(b""), metadata=footer.metadata, coerce_int96_timestamp_unit="us")
    pairs = zip(footer.schema, coarse.schema_arrow, strict=True)
    fields = [other if field.name in names else field for field, other in pairs]
    return pa.schema(fields, footer.schema.metadata)
