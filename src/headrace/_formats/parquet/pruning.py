"""Finds the row groups that `where=` can match, by their statistics."""

from collections.abc import Container
from contextlib import suppress

import pyarrow as pa
import pyarrow.dataset

from headrace._decoders.arrow.leaves import leaves_of
from headrace._formats.condition import Condition, Term
from headrace._formats.parquet.footer import ChunkFacts, Footer

_TYPES = ("BOOLEAN", "INT32", "INT64", "INT96", "FLOAT", "DOUBLE", "BYTE_ARRAY", "FIXED_LEN_BYTE_ARRAY")
_WIDTHS = dict(zip(_TYPES, (1, 4, 8, 12, 4, 8, 0, 0), strict=True))


def groups_that_may_match(stored: bytes, footer: Footer, *, where: Condition, folders: set[str]) -> Container[int]:
    """Their numbers. `folders` are the names that stand for partition folders, whatever the file holds.

    `stored` is what `footer` was parsed from. Raises `pa.ArrowInvalid` for damaged statistics.
    """
    names, leaves = footer.schema.names, leaves_of(footer.schema)
    column_of = [names[leaf.path[0]] for leaf in leaves]
    floats = {name for name, leaf in zip(column_of, leaves, strict=True) if pa.types.is_floating(leaf.type)}
    known = set(names).intersection(where.columns) - folders

    def usable(term: Term) -> bool:
        # A minimum and a maximum leave out NaN, so they say nothing of a term that NaN can satisfy.
        return known.issuperset(term.columns) and (floats.isdisjoint(term.columns) or term.is_false_for_nan)

    every = range(footer.metadata.num_row_groups)
    if where.implied(usable) is None:
        return every
    known -= {name for leaf, name in enumerate(column_of) if name in known and not _has_usable_statistics(footer, leaf)}
    if (implied := where.implied(usable)) is not None:
        with suppress(pa.ArrowException, OSError):  # any fault of the expression is told when it meets rows
            fragment = pyarrow.dataset.ParquetFileFormat().make_fragment(pa.BufferReader(b"PAR1" + stored))
            return {group.id for group in fragment.subset(implied).row_groups}
    return every


def _has_usable_statistics(footer: Footer, leaf: int) -> bool:
    """pyarrow aborts the process for any that it dislikes. Some of those are sound; the others raise here."""
    column, usable = footer.metadata.schema.column(leaf), True
    type = column.physical_type
    for group, chunk in enumerate(map(ChunkFacts._make, footer.facts[:, leaf].tolist())):
        if chunk.codec < 0:
            return False
        histograms = (
            (chunk.repetition_histogram, column.max_repetition_level),
            (chunk.definition_histogram, column.max_definition_level),
        )
        damaged = {
            "values": type not in _TYPES or chunk.type != _TYPES.index(type),
            "size statistics": chunk.sized_strings and type != "BYTE_ARRAY",
            "level histograms": any(entries not in (0, most + 1) for entries, most in histograms),
            "statistics": chunk.shortest_filled_bound < _WIDTHS.get(type, 0),
        }
        if what := next(filter(damaged.get, damaged), None):
            raise pa.ArrowInvalid(f"in row group {group}, the {what} of {column.path!r} do not fit its type")
        # Writers may leave a bound empty, or cut a long one short.
        usable &= chunk.shortest_bound >= (column.length if type == "FIXED_LEN_BYTE_ARRAY" else _WIDTHS[type])
    return usable
