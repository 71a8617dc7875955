"""An Arrow schema as its leaves: the columns of plain values inside its lists and structs."""

import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from headrace._types import Ints

_LISTS = (pa.ListType, pa.MapType, pa.LargeListType, pa.FixedSizeListType, pa.ListViewType, pa.LargeListViewType)
_STRINGS = (pa.binary(), pa.large_binary(), pa.binary_view(), pa.string(), pa.large_string(), pa.string_view())


class Leaf(NamedTuple):
    name: str  # the names of its column and of the struct fields on the way to it, joined by dots
    path: tuple[int, ...]  # the same, as indices
    levels: tuple[int | None, ...]  # the lists around it, outermost first: their size, if it is fixed
    type: Any
    plain: bool  # a top-level column that holds its values itself
    together: tuple[int, ...]  # leaves that share this are read together, as a map's keys and values must be
    tensor: Any = None  # the type of the fixed-shape tensors that it holds

    def tensor_order(self, shape: tuple[int, ...]) -> Ints | None:
        """Where a tensor's values are stored, if it has a permutation and `shape` is the one that this gives."""
        if self.tensor is None or not (permutation := self.tensor.permutation):
            return None
        places = np.arange(math.prod(self.tensor.shape)).reshape(self.tensor.shape).transpose(permutation)
        return places.ravel() if places.shape == shape else None


def is_list(type: Any) -> bool:
    """Maps are lists too, of structs."""
    return isinstance(type, _LISTS)


def storage_of(type: Any) -> Any:
    return type.storage_type if isinstance(type, pa.BaseExtensionType) else type


def item_type(type: Any) -> Any:
    if pa.types.is_map(type):
        return pa.struct([type.key_field.with_name("key"), type.item_field.with_name("value")])
    return type.value_type


def leaves_of(schema: Any) -> list[Leaf]:
    """In the order of the file's columns."""
    return [leaf for index, field in enumerate(schema) for leaf in _below(field.type, field.name, (index,), (), ())]


def _below(
    type: Any, name: str, path: tuple[int, ...], levels: tuple[int | None, ...], together: tuple[int, ...]
) -> Iterator[Leaf]:
    tensor, type = type if isinstance(type, pa.FixedShapeTensorType) else None, storage_of(type)
    if is_list(type):
        together = together or (path if pa.types.is_map(type) else ())
        for leaf in _below(item_type(type), name, path, (*levels, getattr(type, "list_size", None)), together):
            yield leaf if tensor is None else leaf._replace(tensor=tensor)
    elif pa.types.is_struct(type):
        for index, field in enumerate(type):
            yield from _below(field.type, f"{name}.{field.name}", (*path, index), levels, together)
    else:
        encoded = pa.types.is_dictionary(type)
        plain = len(path) == 1 and not levels and not encoded
        yield Leaf(name, path, levels, type.value_type if encoded else type, plain, together or path)


def enclosing_names(name: str) -> Iterator[str]:
    """The name itself, and each that could stand for a struct around it."""
    yield name
    while "." in name:
        name = name.rpartition(".")[0]
        yield name


def by_name(leaves: Iterable[Leaf]) -> dict[str, list[Leaf]]:
    """The leaves that each name stands for. A leaf's own name hides a struct of that name."""
    exact: dict[str, list[Leaf]] = {}
    inside: dict[str, list[Leaf]] = {}
    for leaf in leaves:
        for name in enclosing_names(leaf.name):
            (exact if name == leaf.name else inside).setdefault(name, []).append(leaf)
    return inside | exact


def dtype_of(type: Any) -> str | None:
    """The dtype that holds a leaf's values. None for the type that has only nulls."""
    types = pa.types
    if types.is_null(type):
        return None
    if type in _STRINGS or types.is_fixed_size_binary(type):
        return "bytes"
    if types.is_decimal(type):
        return "int64" if type.scale == 0 else "float64"
    if types.is_timestamp(type):
        return f"datetime64[{type.unit}]"
    if types.is_date(type):
        return "datetime64[D]" if types.is_date32(type) else "datetime64[ms]"
    if types.is_time(type) or types.is_duration(type):
        return f"timedelta64[{type.unit}]"
    if types.is_boolean(type):
        return "bool"
    family = "float" if types.is_floating(type) else "uint" if types.is_unsigned_integer(type) else "int"
    return f"{family}{type.bit_width}"


def width_of(type: Any) -> int:
    """The bytes of one value, or 0 if that varies."""
    varies = dtype_of(type) in ("bytes", None) and not pa.types.is_fixed_size_binary(type)
    return 0 if varies else -(-int(type.bit_width) // 8)
