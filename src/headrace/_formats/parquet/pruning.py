"""Finds the row groups that `where=` can match, by their statistics."""

from collections.abc import Container
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.dataset

from headrace._decoders.arrow.leaves import leaves_of
from headrace._formats.condition import Condition, Term
from headrace._formats.parquet.statistics import unusable_leaves


def groups_that_may_match(
    stored: bytes, metadata: Any, schema: Any, *, where: Condition, folders: set[str]
) -> Container[int]:
    """Their numbers. `folders` are the names that stand for partition folders, whatever the file holds.

    `stored` is the footer that `metadata` was parsed from. Raises `pa.ArrowInvalid` for damaged statistics.
    """
    names, leaves = schema.names, leaves_of(schema)
    column_of = [names[leaf.path[0]] for leaf in leaves]
    floats = {name for name, leaf in zip(column_of, leaves, strict=True) if pa.types.is_floating(leaf.type)}
    known = set(names).intersection(where.columns) - folders

    def usable(term: Term) -> bool:
        # A minimum and a maximum leave out NaN, so they say nothing of a term that NaN can satisfy.
        return known.issuperset(term.columns) and (floats.isdisjoint(term.columns) or term.is_false_for_nan)

    every = range(metadata.num_row_groups)
    if where.implied(usable) is None:
        return every
    needed = [leaf for leaf, name in enumerate(column_of) if name in known]
    known -= {column_of[leaf] for leaf in unusable_leaves(stored, metadata, needed)}
    if (implied := where.implied(usable)) is not None:
        with suppress(pa.ArrowException, OSError):  # any fault of the expression is told when it meets rows
            fragment = pyarrow.dataset.ParquetFileFormat().make_fragment(pa.BufferReader(b"PAR1" + stored))
            return {group.id for group in fragment.subset(implied).row_groups}
    return every
