"""What values without a schema turned out to hold, and the Arrow type for them."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import pyarrow as pa

_KINDS = {bool: "bool", int: "int", float: "float", str: "text", list: "list", dict: "object"}
_NUMBERS = {"int", "negative", "unsigned", "huge", "float"}  # "unsigned" needs all of 64 bits, and "huge" more
_TITLES = dict.fromkeys(_NUMBERS, "numbers") | {"bool": "booleans", "list": "lists", "object": "objects"}
_DEEPEST = 64
# Objects with more keys than this, each in few of the records, are maps. A column for each key would take all memory.
_MOST_RARE_KEYS, _RARE = 1000, 1 / 16


@dataclass(frozen=True)
class Shape:
    kinds: frozenset[str] = frozenset()
    fields: dict[str, "Shape"] = field(default_factory=dict)  # of those that were objects
    item: "Shape | None" = None  # of those that were lists
    note: str = ""  # a warning about the type, which follows the column's name

    def __or__(self, other: "Shape") -> "Shape":
        """Of the values of both."""
        shared = {name: shape | other.fields[name] for name, shape in self.fields.items() if name in other.fields}
        item = self.item | other.item if self.item and other.item else self.item or other.item
        return Shape(self.kinds | other.kinds, self.fields | other.fields | shared, item, self.note or other.note)

    @property
    def is_number(self) -> bool:
        return bool(self.kinds) and self.kinds <= _NUMBERS

    @property
    def conflict(self) -> str | None:
        """What it holds, if no Arrow type can. Its fields and items are not looked at."""
        if "deep" in self.kinds:
            return f"values that are nested more than {_DEEPEST} deep"
        if "map" in self.kinds:
            return f"more than {_MOST_RARE_KEYS:,} different keys, most of them rare"
        if len(titles := sorted({_TITLES.get(kind, kind) for kind in self.kinds})) > 1:
            return f"both {' and '.join(titles)}"
        if "huge" in self.kinds or {"negative", "unsigned"} <= self.kinds:
            return "integers that do not fit 64 bits"
        return None

    def narrowed(self, names: Collection[str], prefix: str = "") -> "Shape":
        """A map becomes an object with only the keys that `names` lead into. If they lead into none it stays a map."""
        keys, kinds = list(self.fields), self.kinds
        if "map" in kinds:
            keys = [key for key in keys if any(f"{name}.".startswith(f"{prefix}{key}.") for name in names)]
            kinds = kinds - {"map"} if keys else kinds
        fields = {key: self.fields[key].narrowed(names, f"{prefix}{key.removesuffix('.')}.") for key in keys}
        return Shape(kinds, fields, self.item and self.item.narrowed(names, prefix), self.note)

    def plain_type(self) -> Any:
        """For values that are no lists or objects, and have no conflict."""
        types = {"float": pa.float64(), "unsigned": pa.uint64(), "int": pa.int64(), "bool": pa.bool_()}
        types |= {"text": pa.string(), "bytes": pa.large_binary()}
        return next((type for kind, type in types.items() if kind in self.kinds), pa.null())

    def type(self) -> Any:
        """Without the fields that have a conflict. None if nothing else is left."""
        if self.conflict:
            return None
        if self.item:
            return None if (item := self.item.type()) is None else pa.list_(item)
        if "object" not in self.kinds:
            return self.plain_type()
        fields = [(name, type) for name, shape in self.fields.items() if (type := shape.type()) is not None]
        return pa.struct(fields) if fields or not self.fields else None

    def leaves(self, name: str = "", listed: bool = False) -> Iterator["ShapeLeaf"]:
        """Each field that holds plain values, or has a conflict."""
        if self.item and not self.conflict:
            yield from self.item.leaves(name, True)
        elif "object" in self.kinds and not self.conflict:
            for inner, shape in self.fields.items():
                yield from shape.leaves(f"{name}.{inner}" if name else inner, listed)
        else:
            yield ShapeLeaf(name, self, listed)


@dataclass(frozen=True)
class ShapeLeaf:
    name: str  # with dots
    shape: Shape
    listed: bool  # it lies in a list


def row_shape(fields: dict[str, Shape]) -> Shape:
    return Shape(frozenset(["object"]), fields=fields)


def integer_kinds(lowest: int, highest: int) -> set[str]:
    holds = {"int": True, "negative": lowest < 0, "unsigned": highest >= 2**63}
    return {kind for kind, held in holds.items() if held} | (
        {"huge"} if lowest < -(2**63) or highest >= 2**64 else set()
    )


def shape_of(values: Sequence[Any], depth: int = 0, rows: int = 0) -> Shape:
    """Of values as `json.loads` gives them. It goes column by column, which keeps the loops in C.

    `rows` is how many values there would be if none were absent.
    """
    types, rows = set(map(type, values)), max(rows, len(values))
    kinds = {_KINDS[each] for each in types if each in _KINDS}
    if depth > _DEEPEST:
        return Shape(frozenset(["deep"]))

    def only(wanted: type) -> Sequence[Any]:
        return values if len(types) == 1 else [value for value in values if type(value) is wanted]

    fields, item = {}, None
    if int in types:
        kinds |= integer_kinds(min(only(int)), max(only(int)))
    if list in types:
        item = shape_of(list(chain.from_iterable(only(list))), depth + 1, rows)
    if dict in types:
        objects = only(dict)
        fields = {name: shape_of(column, depth + 1, rows) for name, column in _columns(objects).items()}
        if len(fields) > _MOST_RARE_KEYS and sum(map(len, objects)) < _RARE * rows * len(fields):
            kinds.add("map")
    return Shape(frozenset(kinds), fields, item)


def _columns(objects: Sequence[dict[str, Any]]) -> dict[str, list[Any]]:
    """Each field's values."""
    names = dict.fromkeys(chain.from_iterable(objects))
    if len(names) * len(objects) <= 4 * sum(map(len, objects)):
        return {name: [each.get(name) for each in objects] for name in names}
    columns: dict[str, list[Any]] = {name: [] for name in names}  # the objects are maps, with keys of their own
    for name, value in chain.from_iterable(each.items() for each in objects):
        columns[name].append(value)
    return columns
