"""Reads a rank's whole share into one batch."""

from contextlib import closing
from typing import Any, NamedTuple

import numpy as np

from headrace._adapters.convert import converter
from headrace._columns import rows_in
from headrace._errors import UsageError, check_choice, check_count
from headrace._loading.buffers import buffer_for
from headrace._loading.scan import scan
from headrace._progress_bar import progress_bar
from headrace._sources.counts import RecordCounts
from headrace._sources.files import FileSource


class LoadOptions(NamedTuple):
    """Which records to load, and how."""

    rank: int
    world_size: int
    partition: str
    threads: int | None
    progress: bool


def load_options(rank: int, world_size: int, partition: str, threads: int | None, progress: bool) -> LoadOptions:
    rank, world_size = check_count("rank", rank, 0), check_count("world_size", world_size, 1)
    check_choice("partition", partition, ("bytes", "records", "files"))
    if rank >= world_size:
        raise UsageError(f"rank must be below world_size, which is {world_size}, not {rank}.")
    return LoadOptions(
        rank, world_size, partition, None if threads is None else check_count("threads", threads, 1), progress
    )


def fill_buffers(source: FileSource, counts: RecordCounts, share: LoadOptions) -> dict[str, Any]:
    """A buffer for each column, before the source's finisher. An empty share has them too."""
    rank, world, partition, threads, progress = share
    buffers: dict[str, Any] = {}
    parts = scan(source, rank=rank, world=world, partition=partition, threads=threads, counts=counts, bulk=True)
    with closing(parts), progress_bar("loading", None, unit="records", shown=progress) as advance:
        for columns in parts:
            buffers = buffers or {name: buffer_for(column) for name, column in columns.items()}
            for name, column in columns.items():
                buffers[name].add(column)
            advance(rows_in(columns))
    if not buffers:
        for name, column in source.decode([], np.zeros(0, np.int64), 0).columns.items():
            buffers[name] = buffer_for(column)
            buffers[name].add(column)
    return buffers


def load(source: FileSource, counts: RecordCounts, share: LoadOptions, to: str) -> Any:
    convert = converter(to)()
    source = source.as_stored() if to == "arrow" else source
    columns = {name: buffer.finish() for name, buffer in fill_buffers(source, counts, share).items()}
    if (finish := source.finisher()) is not None:
        columns = finish(columns)
    if to == "arrow":
        from headrace._adapters.arrow import to_table

        return to_table(columns)
    return columns if convert is None else convert(columns)
