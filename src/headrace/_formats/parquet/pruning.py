"""Finds the row groups that `where=` can match, by their statistics."""

from collections.abc import Container
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.dataset

from headrace._decoders.arrow.leaves import leaves_of
from headrace._formats.condition import Condition, Term


def groups_that_may_match(metadata: Any, schema: Any, where: Condition, folders: set[str]) -> Container[int]:
    """Their numbers. `folders` are the names that stand for partition folders, whatever the file holds."""
    names = schema.names
    floats = {names[leaf.path[0]] for leaf in leaves_of(schema) if pa.types.is_floating(leaf.type)}
    stored = set(names) - folders

    def usable(term: Term) -> bool:
        # A minimum and a maximum leave out NaN, so they say nothing of a term that NaN can satisfy.
        return stored.issuperset(term.columns) and (floats.isdisjoint(term.columns) or term.is_false_for_nan)

    if (implied := where.implied(usable)) is not None:
        with suppress(pa.ArrowException, OSError):  # any fault of the expression is told when it meets rows
            sink = pa.BufferOutputStream()
            metadata.write_metadata_file(sink)
            fragment = pyarrow.dataset.ParquetFileFormat().make_fragment(pa.BufferReader(sink.getvalue()))
            return {group.id for group in fragment.subset(implied).row_groups}
    return range(metadata.num_row_groups)
