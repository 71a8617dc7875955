"""Cuts Arrow record batches into chunks of the wanted columns."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from headrace._decoders.arrow.decoder import stored_keys
from headrace._decoders.arrow.leaves import enclosing_names, leaves_of
from headrace._decoders.arrow.table import Table, TableMaker, take_rows
from headrace._errors import CorruptDataError, HeadraceError, SchemaError
from headrace._formats.arrow.batches import FileBatches, IpcBatches, Placed, StreamBatches, TableBatches
from headrace._formats.arrow.memory import MemoryTable
from headrace._formats.format import FileSet
from headrace._formats.reader import ByteReader
from headrace._records.source import Chunk, Extent, Span
from headrace._workers.cpus import parallel_map

_CHUNK_BYTES, _CHUNK_ROWS = 4 << 20, 1 << 16
_SAMPLE_ROWS = 1024
_DAMAGE = (pa.ArrowException, OSError)


def _is_damage(error: Exception) -> bool:
    return not isinstance(error, HeadraceError | MemoryError) and not getattr(error, "errno", None)


class _Unreadable:
    """A file whose footer is damaged."""

    def __init__(self, size: int, error: Exception) -> None:
        self.extents, self._problem = [Extent(0, size, False)], str(error)

    def schema(self) -> Any:
        raise pa.ArrowInvalid(self._problem)

    def read(self, span: Span) -> Iterator[Placed]:
        raise pa.ArrowInvalid(self._problem)


@dataclass(frozen=True)
class FirstRows:
    """A sample. Which of its columns are wanted is not known yet when it is taken."""

    reader: "ArrowReader"
    shard: int
    batch: Any
    batch_bytes: int  # of the whole batch that it is from

    def __len__(self) -> int:
        return 0 if self.batch is None else len(self.batch)

    def read(self, *, every_column: bool = False) -> Iterator[Table]:
        if len(self):
            yield self.reader.tabler(self.batch.schema, self.shard, every_column=every_column)(self.batch, 0)


class ArrowReader:
    def __init__(self, fileset: FileSet, damaged: Callable[[int, int, str], CorruptDataError]) -> None:
        self._fileset, self._damaged, self._maker = fileset, damaged, TableMaker()
        self._batches: dict[int, IpcBatches] = {}

    def batches(self, shard: int) -> IpcBatches:
        if shard not in self._batches:
            self._batches[shard] = self._open(shard)
        return self._batches[shard]

    def _open(self, shard: int) -> IpcBatches:
        file, reader = self._fileset.files[shard], ByteReader(self._fileset)
        if isinstance(file, MemoryTable):
            return TableBatches(file.table)
        if not reader.is_plain(shard) or file.read(0, 6) != b"ARROW1":
            return StreamBatches(reader, shard, file)
        try:
            return FileBatches(file)
        except pa.ArrowInvalid as error:
            return _Unreadable(file.size, error)

    def schemas(self, shards: list[int], names: list[str] | None) -> dict[str, Any]:
        """By path. A damaged file is left out, and reported when it is read."""

        def schema(shard: int) -> Any:
            try:
                found = self.batches(shard).schema()
            except _DAMAGE as error:
                if not _is_damage(error):
                    raise
                return None
            chosen = self._chosen(found, shard, names)
            if len(chosen) < len(names or ()):  # a name may be misspelt, and the error offers the nearest of all
                chosen = _readable(found)
            found = pa.schema(map(found.field, chosen))
            return self._fileset.partitions.add_fields(found, shard, names or ())

        files = self._fileset.files
        schemas = parallel_map(schema, shards, waits=any(files[shard].remote for shard in shards))
        return {files[shard].path: each for shard, each in zip(shards, schemas, strict=True) if each is not None}

    def _chosen(self, schema: Any, shard: int, keys: Any) -> list[int]:
        """The columns that hold any of the stored names `keys`, or all."""
        wanted = None if keys is None else {name for key in keys for name in enclosing_names(key)}
        chosen = [index for index, name in enumerate(schema.names) if wanted is None or name in wanted]
        for field in map(schema.field, chosen):
            if not _is_readable(field):
                path = self._fileset.files[shard].path
                raise SchemaError(
                    f"{path}: column {field.name!r} has the type {field.type}, which cannot be read. Leave it out by "
                    "naming the features you need.",
                    path=path,
                    feature=field.name,
                )
        return chosen

    def tabler(self, schema: Any, shard: int, *, every_column: bool = False) -> Callable[[Any, int], Table]:
        """A function from one of a file's batches, and the number of its first row, to a table of what is wanted."""
        fileset, file, folders = self._fileset, self._fileset.files[shard], self._fileset.partitions
        keys: dict[str, str | None] = dict.fromkeys(folders.names_inside(shard))
        if every_column:
            chosen = _readable(schema)
        else:
            features = fileset.features()
            keys = dict.fromkeys(fileset.tested) | (stored_keys(features) if isinstance(features, dict) else {})
            chosen = self._chosen(schema, shard, keys)
        constants = {
            name: folders.scalar(name, text, keys[name])
            for name, text in folders.of(shard).items()
            if name in keys and name not in schema.names
        }
        fields = [*map(schema.field, chosen), *((name, value.type) for name, value in constants.items())]
        left_out = tuple(leaf.name for leaf in leaves_of(schema) if leaf.path[0] not in chosen)
        form = self._maker.form(pa.schema(fields), file.path, left_out)
        # All columns of a batch share one buffer, which a few of them should not keep in memory.
        copies = 0 < len(chosen) < len(schema) and not isinstance(file, MemoryTable)

        def table(batch: Any, first: int) -> Table:
            rows, batch = len(batch), batch.select(chosen)
            batch = take_rows(batch, np.arange(rows)) if copies else batch
            for name, value in constants.items():
                batch = batch.append_column(name, pa.repeat(value, rows))
            return self._maker.table(batch, form, shard, first)

        return table

    def sample(self, shard: int, size: int) -> FirstRows:
        batches, file = self.batches(shard), self._fileset.files[shard]
        if isinstance(file, MemoryTable):  # the sample must not depend on the table's chunks
            return FirstRows(self, shard, file.table.slice(0, _SAMPLE_ROWS).combine_chunks().to_batches()[0], 0)
        try:
            for batch, _, _ in batches.read(Span(shard, *batches.extents[0][:2])):
                if len(batch):
                    return FirstRows(self, shard, batch.slice(0, _SAMPLE_ROWS), batch.get_total_buffer_size())
        except _DAMAGE as error:
            if not _is_damage(error):
                raise
        return FirstRows(self, shard, None, 0)

    def read(self, span: Span) -> Iterator[Chunk]:
        """Damage costs the rest of the extent."""
        shard, row, before, table = span.shard, 0, 1.0, None
        try:
            for batch, row, after in self.batches(shard).read(span):
                table = table or self.tabler(batch.schema, shard)
                step = min(max(_CHUNK_BYTES * len(batch) // max(batch.nbytes, 1), 1), _CHUNK_ROWS)
                for start in range(0, len(batch), step):
                    left = after + (before - after) * max(1 - (start + step) / len(batch), 0)
                    yield Chunk(table(batch.slice(start, step), row + start), left=left)
                row, before = row + len(batch), after
        except _DAMAGE as error:
            if not _is_damage(error):
                raise
            damage = self._damaged(shard, row, f"the Arrow data cannot be read ({' '.join(str(error).split())})")
            if not self._fileset.skip_damage:
                raise damage from None
            yield Chunk(self._maker.empty(self._fileset.files[shard].path, shard, row), damage=[str(damage)])


def _readable(schema: Any) -> list[int]:
    return [index for index, field in enumerate(schema) if _is_readable(field)]


def _is_readable(field: Any) -> bool:
    odd = (pa.types.is_union, pa.types.is_run_end_encoded, pa.types.is_interval, pa.types.is_nested)
    return not any(test(leaf.type) for leaf in leaves_of(pa.schema([field])) for test in odd)
