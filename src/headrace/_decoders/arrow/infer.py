"""From the schemas of some files to one spec for each column."""

import math
import warnings
from collections.abc import Collection, Iterable
from difflib import get_close_matches
from typing import Any, NamedTuple

import numpy as np

from headrace._decoders.arrow.carried import Carried, project_field
from headrace._decoders.arrow.leaves import Leaf, by_name, dtype_of, leaves_of
from headrace._decoders.arrow.survey import survey_table
from headrace._decoders.arrow.table import Table, schema_key
from headrace._decoders.arrow.types import common_type, extensions_in, with_wide_indices
from headrace._errors import SchemaError
from headrace._features.base import Spec
from headrace._features.dtypes import is_float
from headrace._features.specs import Fixed, Steps, VarLen
from headrace._features.survey import Survey, combine


class Nulls(NamedTuple):
    """The names of the leaves that are known to have nulls, by where those lie."""

    rows: frozenset[str] = frozenset()
    lists: frozenset[str] = frozenset()  # in place of a list inside another
    items: frozenset[str] = frozenset()  # in place of a value inside a list

    def __or__(self, other: "Nulls") -> "Nulls":
        return Nulls(*(mine | theirs for mine, theirs in zip(self, other, strict=True)))


def nulls_in(survey: Survey) -> Nulls:
    found = (survey.features | survey.feature_lists).items()
    return Nulls(
        frozenset(name for name, seen in found if seen.records < survey.records),
        frozenset(name for name, seen in found if seen.null_lists),
        frozenset(name for name, seen in found if seen.null_items),
    )


def null_leaves(tables: Iterable[Table]) -> Nulls:
    return nulls_in(combine(survey_table(table, ranges=False) for table in tables))


def infer_from_schemas(
    schemas: dict[str, Any],
    names: list[str] | None,
    *,
    as_stored: bool,
    nulls: Nulls | None = None,
    narrow: Collection[str] = (),
    empty: Collection[str] = (),
) -> dict[str, Spec]:
    """`schemas` are by path. A struct's name stands for all its fields.

    With `nulls` the specs accept those, and a column that some files lack, other than the `empty` ones. `narrow` are
    the columns whose dictionaries are known to fit their indices when all are joined.
    """
    first_paths = {schema_key(schema): path for path, schema in reversed(schemas.items())}
    distinct = {path: schema for path, schema in schemas.items() if first_paths[schema_key(schema)] == path}
    leaves = {path: by_name(leaves_of(schema)) for path, schema in distinct.items()}
    known = {name: None for each in leaves.values() for name in each}
    if not schemas:
        return {name: VarLen("bytes", _strict=True) for name in names or ()}
    if unknown := [name for name in names or () if name not in known]:
        close = get_close_matches(unknown[0], known, 1)
        raise SchemaError(
            f"Column {unknown[0]!r} is in none of the {len(schemas):,} files sampled, such as {next(iter(schemas))}. "
            + (f"Did you mean {close[0]!r}? " if close else "")
            + "If only other files have it, declare it with a spec.",
            feature=unknown[0],
        )
    names = names or list({name: None for schema in distinct.values() for name in schema.names})
    if as_stored:
        metadata = [schema.metadata or {} for schema in schemas.values()]
        return {name: _carried(name, distinct, metadata, narrow=name in narrow) for name in names}
    found: dict[str, dict[str, Leaf]] = {}
    for name in names:
        for path, each in leaves.items():
            for leaf in each.get(name, ()):
                found.setdefault(leaf.name, {})[path] = leaf
        if len(distinct) > 1 and (conflict := _extension_conflict(name, _whole_columns(name, distinct))):
            warnings.warn(f"The values of a column are read as stored, and may not compare. {conflict}", stacklevel=1)
    if nulls is not None:
        filled = {first_paths[schema_key(schema)] for path, schema in schemas.items() if path not in empty}
        lacking = (name for name, by_path in found.items() if filled - _typed(by_path).keys())
        nulls |= Nulls(frozenset(lacking))
    return {name: _spec_for(name, by_path, nulls or Nulls()) for name, by_path in found.items()}


def _conflict(name: str, first: tuple[str, Any], second: tuple[str, Any]) -> SchemaError:
    return SchemaError(
        f"Column {name!r} is {first[1]} in {first[0]} but {second[1]} in {second[0]}. Read those files apart, or "
        "leave the column out by naming the features you need.",
        path=second[0],
        feature=name,
    )


def _whole_columns(name: str, schemas: dict[str, Any]) -> dict[str, Any]:
    return {path: schema.field(name) for path, schema in schemas.items() if schema.get_field_index(name) >= 0}


def _extension_conflict(name: str, fields: dict[str, Any]) -> SchemaError | None:
    found = [(path, ", ".join(each)) for path, field in fields.items() if (each := extensions_in(field))]
    return next((_conflict(name, found[0], other) for other in found if other[1] != found[0][1]), None)


def _carried(name: str, schemas: dict[str, Any], metadata: list[dict[bytes, bytes]], *, narrow: bool) -> Spec:
    fields = {path: field for path, schema in schemas.items() if (field := project_field(schema, name)) is not None}
    if conflict := _extension_conflict(name, fields):
        raise conflict
    types = [(path, field.type) for path, field in fields.items()]
    merged = types[0][1]
    for other in types[1:]:
        if (merged := common_type(merged, other[1])) is None:
            raise _conflict(name, next(each for each in types if str(each[1]) != "null"), other)
    own = next((field.metadata for field in fields.values() if field.metadata), None)
    return Carried(merged if narrow else with_wide_indices(merged), own, metadata)


def _common_dtype(first: str, second: str) -> str | None:
    """Values that the result cannot hold exactly are refused as they are read."""
    if first == second or "bytes" in (first, second):
        return first if first == second else None
    kinds = {np.dtype(first).kind, np.dtype(second).kind}
    if len(kinds) > 1 and kinds & set("mM"):
        return None
    wider = np.promote_types(first, second)
    return "int64" if wider.kind == "f" and "f" not in kinds else wider.name


def _typed(by_path: dict[str, Leaf]) -> dict[str, str]:
    return {path: dtype for path, leaf in by_path.items() if (dtype := dtype_of(leaf.type)) is not None}


def _merged(name: str, by_path: dict[str, Leaf]) -> tuple[str, tuple[int | None, ...]]:
    """The dtype and the lists that fit the leaf in every file."""

    def described(path: str) -> tuple[str, str]:
        depth = len(by_path[path].levels)
        return path, f"{'list<' * depth}{by_path[path].type}{'>' * depth}"

    typed = _typed(by_path)
    if not typed:
        return "bytes", (None,)
    first, dtype = next(iter(typed.items()))
    levels = by_path[first].levels
    for path, other in typed.items():
        theirs, common = by_path[path].levels, _common_dtype(dtype, other)
        if common is None or (len(theirs) != len(levels) and len(theirs) + len(levels) > 1):
            raise _conflict(name, described(first), described(path))
        dtype = common
        if len(theirs) != len(levels):
            levels = (None,)
        else:
            levels = tuple(size if size == their else None for size, their in zip(levels, theirs, strict=True))
    return dtype, levels


def _spec_for(name: str, by_path: dict[str, Leaf], nulls: Nulls) -> Spec:
    dtype, levels = _merged(name, by_path)
    steps = len(levels) > 1 and not all(levels)
    shape = levels[steps:]
    gaps = name in nulls.items or name in (nulls.lists if steps else nulls.rows)
    spec: Spec = VarLen(dtype, keep_nulls=name in nulls.items, _strict=True)
    if all(shape) and not (len(shape) > 1 and name in nulls.lists) and (is_float(dtype) or not gaps):
        spec = Fixed(dtype, shape, math.nan if gaps else None, _strict=True)
    return Steps(spec) if steps else spec
