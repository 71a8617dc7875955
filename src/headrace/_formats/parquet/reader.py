"""Streams the wanted columns of a row group, in chunks of bounded size."""

from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np
import pyarrow as pa

from headrace._decoders.arrow.decoder import stored_keys
from headrace._decoders.arrow.table import Table, TableMaker, native_batch
from headrace._errors import CorruptDataError
from headrace._formats.format import FileSet
from headrace._formats.parquet.footer import UNREADABLE, Footer, Problem, RowGroup, problem_of
from headrace._formats.parquet.footer_cache import Footers
from headrace._formats.parquet.group import GroupReader, request
from headrace._formats.parquet.remote import RemoteRanges
from headrace._formats.parquet.selection import Pace, Selection, select_leaves
from headrace._native.parquet import Unhandled
from headrace._records.source import Chunk
from headrace._storage.store import requests
from headrace._workers.meter import charge

_MOST_SAMPLE_ROWS = 4096
_REMOTE_BYTES = 16 << 20


class _Unreadable(Exception):
    """The rest of a row group cannot be decoded."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem


@dataclass(frozen=True)
class _Reading:
    """What to read of a row group, and how fast."""

    shard: int
    footer: Footer
    group: RowGroup
    selection: Selection
    constants: dict[str, Any]
    pace: Pace
    rows: int  # from its start


@dataclass(frozen=True)
class Sample:
    """A file's first rows. Their footer is often all that is needed, so they are read on demand."""

    reader: "Reader"
    shard: int
    footer: Footer
    rows: int

    def __len__(self) -> int:
        return self.rows

    def read(self, *, every_column: bool = False) -> Iterator[Table]:
        if not self.rows:
            return iter(())
        selection = select_leaves(self.footer, None) if every_column else self.reader.selection(self.footer)
        constants = self.reader.constants(self.shard, self.footer, every_column=every_column)
        return self.reader.peek(self.shard, self.footer.wanted[0], selection, constants, self.rows)


class Reader:
    def __init__(self, fileset: FileSet, refuse: Callable[[int, int, Problem], CorruptDataError]) -> None:
        self._fileset, self._refuse = fileset, refuse
        self.footers, self.partitions = Footers(fileset), fileset.partitions
        self._found_keys: dict[str, str | None] | None = None
        self._selections: dict[bytes, Selection] = {}
        self._maker = TableMaker()

    @property
    def _keys(self) -> dict[str, str | None]:
        if self._found_keys is None:
            features = self._fileset.features()
            wanted = stored_keys(features) if isinstance(features, dict) else {}
            self._found_keys = dict.fromkeys(self._fileset.tested) | wanted
        return self._found_keys

    def selection(self, footer: Footer) -> Selection:
        if footer.schema_key not in self._selections:
            self._selections[footer.schema_key] = select_leaves(footer, self._keys)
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
        if footer.wanted:
            rows = size * footer.rows // self._fileset.files[shard].size
            rows = min(max(rows, 1), footer.wanted[0].rows, _MOST_SAMPLE_ROWS)
        return Sample(self, shard, footer, rows)

    def peek(
        self, shard: int, group: RowGroup, selection: Selection, constants: dict[str, Any], rows: int
    ) -> Generator[Table, None, None]:
        """A row group's first rows, up to any damage. Little is fetched ahead."""
        footer = self.footers.of(shard)
        reading = _Reading(shard, footer, group, selection, constants, selection.pace(footer, group, alone=False), rows)
        with suppress(_Unreadable):
            yield from self._tables(reading, request(self._fileset.files[shard], footer, group, selection.leaves, 0))

    def read(self, shard: int, start: int, *, alone: bool) -> Iterator[Chunk]:
        """The row group whose extent begins at `start`, and `alone` if no other is read in turns with it.

        Damage costs the rest of it. A remote one is requested now, and decoded when it is iterated.
        """
        open_group: Callable[[], tuple[Footer, Any]] = partial(self._open_group, shard, start)
        if self._fileset.files[shard].remote:
            open_group = requests.submit(open_group).result
        return self._chunks(shard, start, open_group, alone)

    def _open_group(self, shard: int, start: int) -> tuple[Footer, RemoteRanges | None]:
        footer, file = self.footers.of(shard), self._fileset.files[shard]
        if not footer.groups or footer.group_at(start).ruled_out:
            return footer, None
        return footer, request(file, footer, footer.group_at(start), self.selection(footer).leaves, _REMOTE_BYTES)

    def _chunks(
        self, shard: int, start: int, open_group: Callable[[], tuple[Footer, Any]], alone: bool
    ) -> Iterator[Chunk]:
        began = perf_counter()
        footer, remote = open_group()
        charge("storage", perf_counter() - began)
        if footer.problem is not None:
            yield self._pass_over(shard, 0, footer.problem, 1)
        if not footer.groups or footer.group_at(start).ruled_out:
            return
        group, selection, done = footer.group_at(start), self.selection(footer), 0
        # Damage is passed over by whole chunks, and must cost the same rows however the file is read.
        pace = selection.pace(footer, group, alone=alone and not self._fileset.skip_damage)
        reading = _Reading(shard, footer, group, selection, self.constants(shard, footer), pace, group.rows)
        try:
            for table in self._tables(reading, remote):
                done += len(table)
                yield Chunk(table, left=1 - done / group.rows)
        except _Unreadable as error:
            lost = group.rows - done
            problem = error.problem._replace(
                text=f"this row group's last {lost:,} rows cannot be read ({error.problem.text})"
            )
            # A footer can claim any number of rows, so its word is taken only as far as the file could hold them.
            yield self._pass_over(shard, group.first + done, problem, min(lost, 64 * self._fileset.files[shard].size))

    def _pass_over(self, shard: int, row: int, problem: Problem, lost: int) -> Chunk:
        error = self._refuse(shard, row, problem)
        if not self._fileset.skip_damage:
            raise error from None
        return Chunk(self._maker.empty(self._fileset.files[shard].path, shard, row), damage=[str(error)] * lost)

    def _tables(self, reading: _Reading, remote: RemoteRanges | None) -> Iterator[Table]:
        """If the kernel gives up, pyarrow reads the row group anew, and goes on from there."""
        done = 0
        with suppress(Unhandled):
            for table in self._pass(reading, remote, use_kernel=True):
                done += len(table)
                yield table
            return
        file = self._fileset.files[reading.shard]
        remote = request(file, reading.footer, reading.group, reading.selection.leaves, _REMOTE_BYTES)
        for table in self._pass(reading, remote, use_kernel=False):
            if done < len(table):
                yield table.take(np.arange(done, len(table))) if done else table
            done = max(done - len(table), 0)

    def _pass(self, reading: _Reading, remote: RemoteRanges | None, *, use_kernel: bool) -> Iterator[Table]:
        file, group, pace = self._fileset.files[reading.shard], reading.group, reading.pace
        began, done, rows, schema = perf_counter(), 0, pace.first_rows, None
        with GroupReader(file, reading.footer, group, pace, remote) as reader:
            try:
                reader.start(reading.selection, use_kernel=use_kernel)
                while done < reading.rows:
                    batch = reader.read(min(rows, reading.rows - done))
                    if not file.remote:  # a remote one checks each read itself
                        file.verify()
                    native = native_batch(batch)
                    offsets = native.offsets()  # without the constants: stored states rest on these sizes
                    if reading.constants:
                        batch = pa.record_batch(batch)
                        for name, value in reading.constants.items():
                            batch = batch.append_column(name, pa.repeat(value, len(batch)))
                        native = native_batch(batch)
                    if schema is not batch.schema and (schema is None or schema != batch.schema):
                        schema = batch.schema
                        form = self._maker.form(schema, file.path, reading.selection.left_out)
                    waited = sum(each.take_seconds() for each in reader.remotes)
                    charge("storage", waited)
                    charge("decode", perf_counter() - began - waited)
                    yield Table(batch, native, form, reading.shard, group.first + done, offsets, owned=True)
                    began, done, rows = perf_counter(), done + len(batch), pace.rows_after(len(batch), offsets.item(-1))
            except (*UNREADABLE, IndexError) as error:
                for each in reader.remotes:
                    if each.error is not None:
                        raise each.error from None
                file.verify()
                if isinstance(error, MemoryError) or getattr(error, "errno", None):
                    raise
                raise _Unreadable(problem_of(error)) from None
