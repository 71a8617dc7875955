"""Which columns of a file are read, and how many rows of them at a time."""

from collections.abc import Collection, Iterable
from itertools import groupby
from typing import Any, NamedTuple

import pyarrow as pa

from headrace._decoders.arrow.leaves import enclosing_names, leaves_of, storage_of, width_of
from headrace._decoders.arrow.types import with_leaves
from headrace._formats.parquet.footer import Footer, RowGroup


class ChunkLimit(NamedTuple):
    """The most that one chunk holds."""

    bytes: int
    rows: int

    def rows_of(self, row_bytes: float) -> int:
        """A power of two, so that batches seldom straddle chunks."""
        rows = min(int(self.bytes / max(row_bytes, 1)), self.rows)
        return 1 << max(rows.bit_length() - 1, 0)


# A long chunk keeps each dictionary in the cache for longer, and can be afforded when only one row group is being
# consumed. Columns that are decoded side by side wait for the slowest at each chunk's end, so theirs are longer still.
# Stored states rest on these, through `Selection.open_bytes`.
_CHUNK, _LONE_CHUNK, _SHARED_CHUNK = (
    ChunkLimit(4 << 20, 1 << 16),
    ChunkLimit(24 << 20, 1 << 16),
    ChunkLimit(40 << 20, 1 << 17),
)
_CHUNKS_HELD = 3  # a later row group is not read further ahead than this
_COLUMN_BYTES = 5 << 18  # what is held for a long column: its dictionary and a page

_WHOLE = ChunkLimit(_CHUNKS_HELD * _LONE_CHUNK.bytes, 1 << 20)  # would be held at once anyway, so it needs no cutting
_FIRST_ROWS = 64  # where rows differ in size: the footer does not say how large they are once decoded


class Pace(NamedTuple):
    first_rows: int
    limit: ChunkLimit = _CHUNK
    alone: bool = False  # no other row group is read in turns with it
    threads: bool = False  # it is worth pyarrow's threads to decode the columns side by side
    row_bytes: float = 0  # the mean that the footer shows

    def rows_after(self, rows: int, size: int) -> int:
        """The length of the chunk that follows one of this many rows and bytes."""
        return self.limit.rows_of(max(size / max(rows, 1), self.row_bytes))


class StoredColumn(NamedTuple):
    """The chosen part of a top-level column."""

    leaves: list[int]
    plain: bool  # its Arrow arrays hold the values as Parquet stores them
    varies: bool  # its rows differ in size


class Selection(NamedTuple):
    """What to read of the files that have one schema."""

    leaves: list[int]
    left_out: tuple[str, ...]
    widths: list[int]  # of each leaf's values, or 0 if that varies
    listed: list[bool]  # whether each leaf can have several values in a row
    columns: list[StoredColumn]
    schema: Any  # of what is read, with a field for each of `columns`

    def leaves_of(self, columns: Iterable[int]) -> list[int]:
        return [leaf for column in columns for leaf in self.columns[column].leaves]

    def _sizes(self, footer: Footer, group: RowGroup) -> list[int]:
        """Roughly what each leaf of a row group takes once decoded."""
        chunks, sizes = footer.chunks(group), []
        for leaf, width, listed in zip(self.leaves, self.widths, self.listed, strict=True):
            if width and not listed:
                sizes.append(width * group.rows)
            else:
                sizes.append(max(chunks[leaf].full_size, (width or 4) * chunks[leaf].entries, group.rows))
        return sizes

    def row_bytes(self, footer: Footer) -> int:
        return sum(self._sizes(footer, footer.groups[0])) // footer.groups[0].rows

    def open_bytes(self, footer: Footer) -> int:
        group = max(footer.groups, key=lambda group: group.rows)
        sizes = self._sizes(footer, group)
        held = _CHUNKS_HELD * (_SHARED_CHUNK if _is_worth_sharing(sizes, group) else _LONE_CHUNK).bytes
        return min(sum(sizes), held) + sum(min(size, _COLUMN_BYTES) for size in sizes)

    def pace(self, footer: Footer, group: RowGroup, *, alone: bool) -> Pace:
        sizes = self._sizes(footer, group)
        threads = alone and _is_worth_sharing(sizes, group)
        limit = _SHARED_CHUNK if threads else _LONE_CHUNK if alone else _CHUNK
        if alone and all(self.widths) and sum(sizes) <= _WHOLE.bytes:  # the sizes of strings are only a guess
            limit = _WHOLE
        even = all(self.widths) and not any(self.listed)
        first_rows = limit.rows_of(sum(self.widths)) if even else _FIRST_ROWS
        return Pace(first_rows, limit, alone, threads, sum(sizes) / group.rows)


def _is_worth_sharing(sizes: list[int], group: RowGroup) -> bool:
    """Short row groups are read side by side, which costs less. One dominant column leaves nothing to share."""
    held = _CHUNKS_HELD * min(_LONE_CHUNK.bytes, sum(sizes) * _LONE_CHUNK.rows // group.rows)
    return len(sizes) > 1 and sum(sizes) > held and max(sizes) < 0.75 * sum(sizes)


def _is_plain(type: Any) -> bool:
    type, types = storage_of(type), pa.types
    if type.num_fields:
        views = isinstance(type, pa.ListViewType | pa.LargeListViewType)
        return not views and all(_is_plain(type.field(index).type) for index in range(type.num_fields))
    return not (types.is_null(type) or types.is_decimal(type) or types.is_dictionary(type) or type == pa.date64())


def select_leaves(footer: Footer, keys: Collection[str] | None) -> Selection:
    """Those that the stored names `keys` stand for, or all."""
    leaves = leaves_of(footer.schema)
    wanted = {
        leaf.together for leaf in leaves if keys is None or any(key in keys for key in enclosing_names(leaf.name))
    }
    chosen = {index: leaf for index, leaf in enumerate(leaves) if leaf.together in wanted}
    left_out = tuple(leaf.name for leaf in leaves if leaf.together not in wanted)
    widths = [width_of(leaf.type) for leaf in chosen.values()]
    listed = [bool(leaf.levels) for leaf in chosen.values()]
    schema, columns = pa.schema(with_leaves(footer.schema, (leaf.together in wanted for leaf in leaves))), []
    for field, (_, group) in zip(schema, groupby(chosen, lambda index: chosen[index].path[0]), strict=True):
        own = list(group)
        varies = any(chosen[index].levels or not width_of(chosen[index].type) for index in own)
        columns.append(StoredColumn(own, _is_plain(field.type), varies))
    return Selection(list(chosen), left_out, widths, listed, columns, schema)
