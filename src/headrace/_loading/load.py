"""Reads a rank's whole share into one batch."""

from collections.abc import Sequence
from contextlib import closing
from typing import Any, NamedTuple, get_args

import numpy as np

from headrace._adapters.convert import converter
from headrace._columns import concat, rows_in, select
from headrace._errors import UsageError, check_choice, check_count
from headrace._loading.buffers import buffer_for
from headrace._loading.scan import Part, scan
from headrace._progress_bar import progress_bar
from headrace._types import Columns, Partition


class LoadOptions(NamedTuple):
    """Which records to load, and how."""

    rank: int
    world_size: int
    partition: str
    threads: int | None
    progress: bool


def load_options(rank: int, world_size: int, partition: str, threads: int | None, progress: bool) -> LoadOptions:
    rank, world_size = check_count("rank", rank, 0), check_count("world_size", world_size, 1)
    check_choice("partition", partition, get_args(Partition))
    if rank >= world_size:
        raise UsageError(f"rank must be below world_size, which is {world_size}, not {rank}.")
    return LoadOptions(
        rank, world_size, partition, None if threads is None else check_count("threads", threads, 1), progress
    )


def fill_buffers(parts: Sequence[Part], options: LoadOptions) -> dict[str, Any]:
    """A buffer for each column, before the finisher. An empty share has them too, unless rows are rewritten."""
    rank, world, partition, threads, progress = options
    buffers: dict[str, Any] = {}
    blank: Columns = {}
    with progress_bar("loading", None, unit="records", shown=progress) as advance:
        for source, counts, editor in parts:
            share: dict[str, Any] = {"rank": rank, "world": world, "partition": partition, "counts": counts}
            with closing(scan(source, **share, threads=threads, editor=editor, bulk=True)) as units:
                for columns in units:
                    if editor is not None or len(parts) > 1:  # only one source's specs promise columns that are alike
                        blank = concat([select(each, slice(0)) for each in (blank or columns, columns)])
                    buffers = buffers or {name: buffer_for(column) for name, column in columns.items()}
                    for name, column in columns.items():
                        buffers[name].add(column)
                    advance(rows_in(columns))
    source, _, editor = parts[0]
    if not buffers and not (editor and editor.rewrites):
        for name, column in source.decode([], np.zeros(0, np.int64), 0).columns.items():
            buffers[name] = buffer_for(column)
            buffers[name].add(column)
    return buffers


def load(parts: Sequence[Part], options: LoadOptions, to: str) -> Any:
    convert = converter(to)()
    columns = {name: buffer.finish() for name, buffer in fill_buffers(parts, options).items()}
    if (finish := parts[0].finisher()) is not None:
        columns = finish(columns)
    if to == "arrow":
        from headrace._adapters.arrow import to_table

        return to_table(columns)
    return columns if convert is None else convert(columns)
