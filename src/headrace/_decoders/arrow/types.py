"""Reconciles the Arrow types that different files and writers give the same values."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

import pyarrow as pa

from headrace._decoders.arrow.leaves import storage_of

_NAME, _PARAMETERS = b"ARROW:extension:name", b"ARROW:extension:metadata"
_LARGE_STRINGS = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}


def rebuilt(type: Any, change: Callable[[Any], Any]) -> Any:
    """The type with `change` applied to everything inside its lists and structs."""
    if not type.num_fields:
        return change(type)
    fields = [field.with_type(rebuilt(field.type, change)) for field in map(type.field, range(type.num_fields))]
    if all(field.type == type.field(index).type for index, field in enumerate(fields)):
        return type
    return _with_fields(type, fields)


def _with_fields(type: Any, fields: list[Any]) -> Any:
    if pa.types.is_map(type):
        return pa.map_(*fields[0].type)
    if pa.types.is_struct(type):
        return pa.struct(fields)
    if pa.types.is_fixed_size_list(type) or pa.types.is_list(type):
        return pa.list_(fields[0], getattr(type, "list_size", -1))
    return pa.large_list(fields[0])


def with_leaves(fields: Iterable[Any], kept: Iterator[bool]) -> Iterator[Any]:
    """The fields with only some of their leaves, and without those that then have none. `kept` has one a leaf."""
    for field in fields:
        type = storage_of(field.type)
        own = list(map(type.field, range(type.num_fields)))
        if inner := list(with_leaves(own, kept)):
            yield field if inner == own else field.with_type(_with_fields(type, inner))
        elif not own and next(kept):
            yield field


def without_views(type: Any) -> Any:
    return rebuilt(type, lambda leaf: next((large for view, large in _LARGE_STRINGS.items() if leaf == view), leaf))


def _without_dictionaries(type: Any) -> Any:
    return rebuilt(type, lambda leaf: leaf.value_type if pa.types.is_dictionary(leaf) else leaf)


def with_wide_indices(type: Any) -> Any:
    """The dictionaries of several files, once joined, can outgrow the small indices that each was written with."""

    def widened(leaf: Any) -> Any:
        narrow = pa.types.is_dictionary(leaf) and leaf.index_type.bit_width < 32
        return pa.dictionary(pa.int32(), leaf.value_type, leaf.ordered) if narrow else leaf

    return rebuilt(type, widened)


def common_type(first: Any, second: Any) -> Any:
    """A type for the values of both, or None."""
    if first == second:
        return first
    if with_wide_indices(first) == with_wide_indices(second):
        return with_wide_indices(first)
    fields = [pa.schema([("", without_views(_without_dictionaries(type)))]) for type in (first, second)]
    with suppress(pa.ArrowException):
        return pa.unify_schemas(fields, promote_options="permissive").field(0).type
    return None


def can_hold(type: Any, other: Any) -> bool:
    """Whether a safe cast from `other` keeps the kind of each value. It may still find one that does not fit."""

    def loose(leaf: Any) -> Any:
        if pa.types.is_timestamp(leaf):
            return pa.timestamp("ns", leaf.tz)
        return pa.large_string() if leaf == pa.string() else pa.large_binary() if leaf == pa.binary() else leaf

    ours, theirs = (rebuilt(without_views(_without_dictionaries(each)), loose) for each in (type, other))
    common = common_type(ours, theirs)
    return common is not None and list(_leaf_types(common)) == list(_leaf_types(ours))


def _leaf_types(type: Any) -> Iterator[Any]:
    if not type.num_fields:
        yield type
    for index in range(type.num_fields):
        yield from _leaf_types(type.field(index).type)


def cast(column: Any, type: Any) -> Any:
    """Arrow casts neither views nor one dictionary's values to everything, but it does their plain forms."""
    try:
        return column.cast(type)
    except pa.ArrowNotImplementedError:
        for plain in (column.type, type):
            column = column.cast(without_views(_without_dictionaries(plain)))
        return column.cast(type)


def extensions_in(field: Any) -> list[str]:
    """Its extension types with their parameters, which `==` may ignore. Those not registered lie in the metadata."""
    type, metadata, found = field.type, field.metadata or {}, []
    if isinstance(type, pa.ExtensionType):
        metadata = {_NAME: type.extension_name.encode(), _PARAMETERS: type.__arrow_ext_serialize__()}
    elif isinstance(type, pa.BaseExtensionType):
        return [str(type)]
    if _NAME in metadata:
        found = [f"{metadata[_NAME]!r}({metadata.get(_PARAMETERS, b'')!r})".replace("b'", "'")]
    return found + [each for index in range(type.num_fields) for each in extensions_in(type.field(index))]
