"""From the schemas of some files to one spec for each column."""

from difflib import get_close_matches
from typing import Any

import numpy as np

from headrace._decoders.arrow.carried import Carried, common_type, project_type
from headrace._decoders.arrow.leaves import Leaf, by_name, dtype_of, leaves_of
from headrace._errors import SchemaError
from headrace._features.base import Spec
from headrace._features.specs import Fixed, Steps, VarLen


def infer_from_schemas(schemas: dict[str, Any], names: list[str] | None, *, as_stored: bool) -> dict[str, Spec]:
    """`schemas` are by path. A struct's name stands for all its fields."""
    distinct: dict[str, Any] = {}
    for path, schema in schemas.items():
        if not any(schema.equals(other) for other in distinct.values()):
            distinct[path] = schema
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
        return {name: _carried(name, distinct) for name in names}
    found: dict[str, dict[str, Leaf]] = {}
    for name in names:
        for path, each in leaves.items():
            for leaf in each.get(name, ()):
                found.setdefault(leaf.name, {})[path] = leaf
    return {name: _spec_for(name, by_path) for name, by_path in found.items()}


def _conflict(name: str, first: tuple[str, Any], second: tuple[str, Any]) -> SchemaError:
    return SchemaError(
        f"Column {name!r} is {first[1]} in {first[0]} but {second[1]} in {second[0]}. Read those files apart, or "
        "leave the column out by naming the features you need.",
        path=second[0],
        feature=name,
    )


def _carried(name: str, schemas: dict[str, Any]) -> Spec:
    types = [(path, type) for path, schema in schemas.items() if (type := project_type(schema, name)) is not None]
    merged = types[0][1]
    for other in types[1:]:
        if (merged := common_type(merged, other[1])) is None:
            raise _conflict(name, next(each for each in types if str(each[1]) != "null"), other)
    return Carried(merged)


def _common_dtype(first: str, second: str) -> str | None:
    """Values that the result cannot hold exactly are refused as they are read."""
    if first == second or "bytes" in (first, second):
        return first if first == second else None
    kinds = {np.dtype(first).kind, np.dtype(second).kind}
    if len(kinds) > 1 and kinds & set("mM"):
        return None
    wider = np.promote_types(first, second)
    return "int64" if wider.kind == "f" and "f" not in kinds else wider.name


def _spec_for(name: str, by_path: dict[str, Leaf]) -> Spec:
    def described(path: str) -> tuple[str, str]:
        depth = len(by_path[path].levels)
        return path, f"{'list<' * depth}{by_path[path].type}{'>' * depth}"

    typed = {path: dtype for path, leaf in by_path.items() if (dtype := dtype_of(leaf.type)) is not None}
    if not typed:
        return VarLen("bytes", _strict=True)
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
    if all(levels):
        return Fixed(dtype, levels, _strict=True)
    if len(levels) == 1:
        return VarLen(dtype, _strict=True)
    return Steps(Fixed(dtype, levels[1:], _strict=True) if all(levels[1:]) else VarLen(dtype, _strict=True))
