"""Checks the statistics in a footer before pyarrow reads them, since it aborts the process for any that it dislikes."""

from collections.abc import Iterable
from typing import Any

import pyarrow as pa

from headrace._formats.parquet.thrift import read_struct

# Field ids: of the file, a row group, a column chunk, its metadata, its statistics, and its size statistics.
_ROW_GROUPS = 4
_COLUMNS = 1
_METADATA, _CRYPTO_METADATA = 3, 8
_TYPE, _STATISTICS, _SIZE_STATISTICS = 1, 12, 16
_BOUNDS = (1, 2, 5, 6)
_BYTE_ARRAY_BYTES, _REPETITION_HISTOGRAM, _DEFINITION_HISTOGRAM = 1, 2, 3

_TYPES = ("BOOLEAN", "INT32", "INT64", "INT96", "FLOAT", "DOUBLE", "BYTE_ARRAY", "FIXED_LEN_BYTE_ARRAY")
_WIDTHS = dict(zip(_TYPES, (1, 4, 8, 12, 4, 8, 0, 0), strict=True))


def unusable_leaves(stored: bytes, metadata: Any, leaves: Iterable[int]) -> set[int]:
    """Those of `leaves` whose statistics may be sound, but are past pyarrow. Damaged ones are a `pa.ArrowInvalid`."""
    columns = {leaf: metadata.schema.column(leaf) for leaf in leaves}
    try:
        footer = read_struct(stored, {_ROW_GROUPS: {...: {_COLUMNS: dict.fromkeys(columns, True)}}})
        return {
            leaf
            for number, group in enumerate(footer[_ROW_GROUPS])
            for leaf, column in columns.items()
            if not _is_usable(group[_COLUMNS][leaf], column, number)
        }
    except (LookupError, TypeError, AttributeError):  # a field of an unexpected kind, which pyarrow passes over
        return set(columns)


def _is_usable(chunk: dict[int, Any], column: Any, group: int) -> bool:
    def damaged(what: str) -> Any:
        return pa.ArrowInvalid(f"in row group {group}, the {what} of {column.path!r} do not fit its type")

    if _CRYPTO_METADATA in chunk or _METADATA not in chunk:
        return False
    fields, type = chunk[_METADATA], column.physical_type
    sizes = fields.get(_SIZE_STATISTICS, {})
    levels = {_REPETITION_HISTOGRAM: column.max_repetition_level, _DEFINITION_HISTOGRAM: column.max_definition_level}
    if type not in _TYPES or fields[_TYPE] != _TYPES.index(type):
        raise damaged("values")
    if _BYTE_ARRAY_BYTES in sizes and type != "BYTE_ARRAY":
        raise damaged("size statistics")
    if any(len(sizes.get(id, ())) not in (0, most + 1) for id, most in levels.items()):
        raise damaged("level histograms")
    lengths = [len(bound) for id, bound in fields.get(_STATISTICS, {}).items() if id in _BOUNDS]
    if any(0 < length < _WIDTHS[type] for length in lengths):
        raise damaged("statistics")
    # Writers may leave a bound empty, or cut a long one short.
    width = column.length if type == "FIXED_LEN_BYTE_ARRAY" else _WIDTHS[type]
    return all(length >= width for length in lengths)
