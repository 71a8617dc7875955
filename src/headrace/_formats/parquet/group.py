"""Reads a row group as record batches: each column with the kernel if it can, and else with pyarrow."""

import os
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from headrace._formats.parquet import kernel
from headrace._formats.parquet.footer import Footer, RowGroup
from headrace._formats.parquet.int96 import with_far_dates
from headrace._formats.parquet.remote import RemoteRanges
from headrace._formats.parquet.selection import Pace, Selection
from headrace._native.parquet import Unhandled
from headrace._storage.files import File

# For each column. Without a buffer, pyarrow reads its whole part of the row group at once; what passes through one is
# copied twice, so a local file's holds little more than a page's header.
_LOCAL_BUFFER_BYTES, _REMOTE_BUFFER_BYTES = 16 << 10, 64 << 10


def request(file: File, footer: Footer, group: RowGroup, leaves: list[int], budget: int) -> RemoteRanges | None:
    """Starts to fetch some leaves of a remote row group, about `budget` bytes at a time."""
    if not file.remote:
        return None
    chunks = footer.chunks(group)
    return RemoteRanges(file, [chunks[leaf].range for leaf in leaves], budget)


class GroupReader(ExitStack):
    """One pass over a row group. `remote` is from `request`, and is closed with it."""

    def __init__(self, file: File, footer: Footer, group: RowGroup, pace: Pace, remote: RemoteRanges | None) -> None:
        super().__init__()
        self._file, self._footer, self._group, self._pace, self._remote = file, footer, group, pace, remote
        self.remotes = [] if remote is None else [self.enter_context(remote)]
        self._kernel: kernel.KernelColumns | None = None
        self._others: Callable[[int], Any] | None = None
        self._order: list[int] = []  # where each column lies among the kernel's followed by the others

    def start(self, selection: Selection, *, use_kernel: bool) -> None:
        chunks, int96 = self._footer.chunks(self._group), self._footer.int96
        ours = [
            index
            for index, column in enumerate(selection.columns)
            if use_kernel
            and column.plain
            and int96.isdisjoint(column.leaves)
            and all(kernel.handles(chunks[leaf], varies=column.varies) for leaf in column.leaves)
        ]
        theirs = sorted(set(range(len(selection.columns))).difference(ours))
        if ours:
            schema = pa.schema(map(selection.schema.field, ours)) if theirs else selection.schema
            self._kernel = kernel.KernelColumns(
                self._file, self._remote, self._footer, self._group, selection.leaves_of(ours), schema
            )
        if theirs or not ours:
            self._others = self._with_pyarrow(selection, theirs)
            self._order = sorted(range(len(selection.columns)), key=(ours + theirs).__getitem__)

    def read(self, rows: int) -> Any:
        """At least one of the next rows. Raises `Unhandled`, or what pyarrow does."""
        if self._kernel is None:
            assert self._others is not None
            return self._others(rows)
        ours = self._kernel.read(rows, self._pace.limit.bytes, together=self._pace.alone)
        if self._others is None:
            return ours
        parts = pa.record_batch(ours), self._others(len(ours))
        if len(parts[1]) != len(ours):
            raise Unhandled
        fields, columns = [*parts[0].schema, *parts[1].schema], parts[0].columns + parts[1].columns
        schema = pa.schema(fields[index] for index in self._order)
        return pa.RecordBatch.from_arrays([columns[index] for index in self._order], schema=schema)

    def _with_pyarrow(self, selection: Selection, columns: list[int]) -> Callable[[int], Any]:
        read = self._batches(self._remote, selection.leaves_of(columns), "ns")
        with_int96 = selection.leaves_of(
            index for index in columns if self._footer.int96.intersection(selection.columns[index].leaves)
        )
        if not with_int96:
            return read
        again = request(self._file, self._footer, self._group, with_int96, _REMOTE_BUFFER_BYTES)
        self.remotes += [] if again is None else [self.enter_context(again)]
        coarse = self._batches(again, with_int96, "us")
        return lambda rows: with_far_dates(read(rows), coarse(rows))

    def _batches(self, remote: RemoteRanges | None, leaves: list[int], int96_unit: str) -> Callable[[int], Any]:
        reader = pq.ParquetFile(
            self.enter_context(pa.OSFile(os.fsencode(self._file.path))) if remote is None else remote,
            metadata=self._footer.metadata,
            buffer_size=_LOCAL_BUFFER_BYTES if remote is None else _REMOTE_BUFFER_BYTES,
            pre_buffer=False,
            page_checksum_verification=True,
            coerce_int96_timestamp_unit=int96_unit,
        ).reader
        number, threads, batches = self._group.number, self._pace.threads and remote is None, None

        def read(rows: int) -> Any:
            nonlocal batches
            batches = batches or reader.iter_batches(rows, [number], leaves, threads)
            reader.set_batch_size(rows)
            if (batch := next(batches, None)) is None:
                raise pa.ArrowInvalid("its columns end early")
            return batch

        return read
