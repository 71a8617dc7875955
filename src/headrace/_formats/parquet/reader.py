"""Streams the wanted columns of a row group, in chunks of bounded size."""

import os
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from time import perf_counter
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from headrace._decoders.arrow.decoder import stored_keys
from headrace._decoders.arrow.table import Table, TableMaker, native_batch
from headrace._errors import CorruptDataError
from headrace._formats.format import FileSet
from headrace._formats.parquet.footer import UNREADABLE, Footer, Footers, RowGroup, chunk_range
from headrace._formats.parquet.remote import RemoteRanges
from headrace._formats.parquet.selection import Pace, Selection, select_leaves
from headrace._records.source import Chunk
from headrace._storage.files import LocalFile
from headrace._storage.store import requests
from headrace._workers.meter import charge

_MOST_SAMPLE_ROWS = 4096
# For each column. Without a buffer, pyarrow reads its whole part of the row group at once; what passes through one is
# copied twice, so a local file's holds little more than a page's header.
_LOCAL_BUFFER_BYTES, _REMOTE_BUFFER_BYTES = 16 << 10, 64 << 10
_REMOTE_BYTES = 16 << 20


class _Damage(Exception):
    """Pages that cannot be decoded."""


@dataclass(frozen=True)
class Sample:
    """A file's first rows. Their footer is often all that is needed, so they are read on demand."""

    reader: "Reader"
    shard: int
    footer: Footer
    rows: int

    def __len__(self) -> int:
        return self.rows

    def read(self, *, every_column: bool = False) -> Table | None:
        """None if there are no rows, or they are damaged."""
        if self.rows:
            selection = select_leaves(self.footer.schema, None) if every_column else self.reader.selection(self.footer)
            constants = self.reader.constants(self.shard, self.footer, every_column=every_column)
            group = self.footer.groups[0]
            source = self.reader.open(self.shard, self.footer, group, selection, budget=0)
            tables = self.reader.tables(self.shard, self.footer, group, selection, source, constants, Pace(self.rows))
            with suppress(_Damage), closing(tables):
                return next(tables)
        return None


class Reader:
    def __init__(self, fileset: FileSet, damaged: Callable[[int, int, str], CorruptDataError]) -> None:
        self._fileset, self._damaged = fileset, damaged
        self.footers, self.partitions = Footers(fileset), fileset.partitions
        self._found_keys: dict[str, str | None] | None = None
        self._selections: dict[bytes, Selection] = {}
        self._maker = TableMaker()

    @property
    def _keys(self) -> dict[str, str | None]:
        if self._found_keys is None:
            features = self._fileset.features()
            self._found_keys = stored_keys(features) if isinstance(features, dict) else {}
        return self._found_keys

    def selection(self, footer: Footer) -> Selection:
        if footer.schema_key not in self._selections:
            self._selections[footer.schema_key] = select_leaves(footer.schema, self._keys)
        return self._selections[footer.schema_key]

    def constants(self, shard: int, footer: Footer, *, every_column: bool = False) -> dict[str, Any]:
        """The wanted values of the partition folders that a file lies in."""
        keys = dict.fromkeys(self.partitions.names_inside(shard)) if every_column else self._keys
        return {
            name: self.partitions.scalar(name, text, keys[name])
            for name, text in self.partitions.of(shard).items()
            if name in keys and name not in footer.schema.names
        }

    def sample(self, shard: int, size: int) -> Sample:
        footer, rows = self.footers.of(shard), 0
        if footer.groups:
            rows = size * footer.rows // self._fileset.files[shard].size
            rows = min(max(rows, 1), footer.groups[0].rows, _MOST_SAMPLE_ROWS)
        return Sample(self, shard, footer, rows)

    def read(self, shard: int, start: int, *, alone: bool) -> Iterator[Chunk]:
        """The row group whose extent begins at `start`, and `alone` if no other is read in turns with it.

        Damage costs the rest of it. A remote one is requested now, and decoded when it is iterated.
        """
        open_group: Callable[[], tuple[Footer, Any]] = partial(self._open_group, shard, start)
        if self._fileset.files[shard].remote:
            open_group = requests.submit(open_group).result
        return self._chunks(shard, start, open_group, alone)

    def _open_group(self, shard: int, start: int) -> tuple[Footer, Any]:
        footer = self.footers.of(shard)
        if not footer.groups:
            return footer, None
        return footer, self.open(shard, footer, footer.group_at(start), self.selection(footer), budget=_REMOTE_BYTES)

    def _chunks(
        self, shard: int, start: int, open_group: Callable[[], tuple[Footer, Any]], alone: bool
    ) -> Iterator[Chunk]:
        began = perf_counter()
        footer, source = open_group()
        charge("storage", perf_counter() - began)
        if footer.problem is not None:
            yield self._pass_over(shard, 0, footer.problem, 1)
        if not footer.groups:
            return
        group, selection, done = footer.group_at(start), self.selection(footer), 0
        # Damage is passed over by whole chunks, and must cost the same rows however the file is read.
        pace = selection.pace(footer, group, alone=alone and not self._fileset.skip_damage)
        try:
            for table in self.tables(shard, footer, group, selection, source, self.constants(shard, footer), pace):
                done += len(table)
                yield Chunk(table, left=1 - done / group.rows)
        except _Damage as damage:
            lost = group.rows - done
            problem = f"this row group's last {lost:,} rows cannot be read ({damage})"
            # A footer can claim any number of rows, so its word is taken only as far as the file could hold them.
            yield self._pass_over(shard, group.first + done, problem, min(lost, 64 * self._fileset.files[shard].size))

    def _pass_over(self, shard: int, row: int, problem: str, lost: int) -> Chunk:
        error = self._damaged(shard, row, problem)
        if not self._fileset.skip_damage:
            raise error from None
        return Chunk(self._maker.empty(self._fileset.files[shard].path, shard, row), damage=[str(error)] * lost)

    def tables(
        self,
        shard: int,
        footer: Footer,
        group: RowGroup,
        selection: Selection,
        source: Any,
        constants: dict[str, Any],
        pace: Pace,
    ) -> Generator[Table, None, None]:
        began, done, form, file = perf_counter(), 0, None, self._fileset.files[shard]
        with source:
            try:
                reader = pq.ParquetFile(
                    source,
                    metadata=footer.metadata,
                    buffer_size=_REMOTE_BUFFER_BYTES if file.remote else _LOCAL_BUFFER_BYTES,
                    pre_buffer=False,
                    page_checksum_verification=True,
                ).reader
                threads = pace.threads and not file.remote
                for batch in reader.iter_batches(pace.first_rows, [group.number], selection.leaves, threads):
                    if not file.remote:  # a remote one checks each read itself
                        file.verify()
                    native = native_batch(batch)
                    offsets = native.offsets()
                    if done + len(batch) > group.rows:
                        raise pa.ArrowInvalid("it holds more rows than the footer says")
                    if constants:
                        for name, value in constants.items():
                            batch = batch.append_column(name, pa.repeat(value, len(batch)))
                        native = native_batch(batch)
                    form = form or self._maker.form(batch.schema, file.path, selection.left_out)
                    reader.set_batch_size(pace.rows_after(len(batch), offsets.item(-1)))
                    waited = source.take_seconds() if isinstance(source, RemoteRanges) else 0.0
                    charge("storage", waited)
                    charge("decode", perf_counter() - began - waited)
                    yield Table(batch, native, form, shard, group.first + done, offsets)
                    began, done = perf_counter(), done + len(batch)
            except (*UNREADABLE, IndexError) as error:
                if isinstance(source, RemoteRanges) and source.error is not None:
                    raise source.error from None
                if isinstance(error, MemoryError) or getattr(error, "errno", None):
                    raise
                file.verify()
                raise _Damage(" ".join(str(error).split())) from None
        if done < group.rows:
            raise _Damage("its columns end early")

    def open(self, shard: int, footer: Footer, group: RowGroup, selection: Selection, *, budget: int) -> Any:
        """What pyarrow reads a row group from. Of a remote one, about `budget` bytes are fetched at a time."""
        file = self._fileset.files[shard]
        if isinstance(file, LocalFile):
            return pa.OSFile(os.fsencode(file.path))
        columns = footer.metadata.row_group(group.number)
        ranges = [chunk_range(columns.column(index)) for index in selection.leaves]
        return RemoteRanges(file, ranges, budget)
