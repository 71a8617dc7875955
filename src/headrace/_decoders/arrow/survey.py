"""Describes the rows of an Arrow table in the terms that every format shares."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from headrace import _native
from headrace._columns import Bytes
from headrace._decoders.arrow.leaves import Leaf, dtype_of, leaves_of
from headrace._decoders.arrow.table import Table, native_batch
from headrace._decoders.arrow.values import stored_values, to_dtype
from headrace._features.base import Request
from headrace._features.survey import Seen, Survey
from headrace._native.arrow import gather


def gather_leaves(batch: Any, leaves: list[Leaf]) -> list[Any]:
    """The levels of each leaf, for all rows of a record batch."""
    nothing, paths = np.zeros(0, np.int64), [leaf.path for leaf in leaves]
    return list(gather([native_batch(batch)], np.arange(len(batch)), nothing, _native.allocate(0), paths)[2])


def survey_table(table: Table, *, ranges: bool) -> Survey:
    leaves, rows = leaves_of(table.form.schema), len(table)
    gathered = gather_leaves(table.batch, leaves)
    survey = Survey(rows)
    for leaf, levels in zip(leaves, gathered, strict=True):
        steps = len(leaf.levels) > 1 and not all(leaf.levels)
        present = np.ones(rows, bool) if levels[0][2] is None else levels[0][2] == 0
        lists = [offsets for offsets, _, _ in levels[steps:-1] if offsets is not None]
        offsets = lists[0] if lists else np.arange(rows + 1)
        for inner in lists[1:]:
            offsets = inner[offsets]
        lengths = np.diff(offsets) if steps else np.diff(offsets)[present]
        dtype = dtype_of(leaf.type)
        kinds = frozenset(() if dtype is None else ["int64" if dtype.startswith(("int", "uint", "bool")) else dtype])
        bounds = []
        ends, data, nulls = levels[-1]
        if ranges and dtype is not None and data is not None and not pa.types.is_temporal(leaf.type):
            values = stored_values(leaf.type, data, ends)
            if pa.types.is_decimal(leaf.type):
                values = to_dtype(values, leaf.type, Request(leaf.name, "float64"))[0]
            numbers = values.lengths if isinstance(values, Bytes) else values
            numbers = numbers if nulls is None else numbers[nulls == 0]
            numbers = numbers[~np.isnan(numbers)]
            bounds = [numbers.min().item(), numbers.max().item()] if len(numbers) else []
        extremes = (int(lengths.min()), int(lengths.max())) if len(lengths) else (0, 0)
        group = survey.feature_lists if steps else survey.features
        null_lists = any(each is not None for _, _, each in levels[1:-1])
        seen = Seen(kinds, int(present.sum()), *extremes, *bounds)
        group[leaf.name] = replace(seen, null_lists=null_lists, null_items=bool(leaf.levels) and nulls is not None)
    return survey
