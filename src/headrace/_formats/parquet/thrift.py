"""Reads Thrift's compact protocol, for the fields of a footer that pyarrow does not show."""

import re
from typing import Any

_TRUE, _FALSE, _BYTE, _I64, _DOUBLE, _BINARY, _LIST, _STRUCT = 1, 2, 3, 6, 7, 8, 9, 12
_SIZES = {_TRUE: 1, _FALSE: 1, _BYTE: 1, _DOUBLE: 8}

# Which parts of a value to keep: all (True), none (False), or for each field id or list index, which parts of that.
Parts = bool | dict[Any, Any]


def _common_struct() -> re.Pattern[bytes]:
    """Matches a struct of short strings and lists, up to three deep, to pass most column chunks in one call."""

    def field(*kinds: int) -> bytes:
        return b"[%b]" % re.escape(bytes(step << 4 | kind for step in range(1, 16) for kind in kinds))

    def lists(kind: int, item: bytes, most: int) -> bytes:
        return b"|".join(rb"\x%02x(?:%b){%d}" % (count << 4 | kind, item, count) for count in range(most + 1))

    integers, number = range(_BYTE + 1, _I64 + 1), rb"[\x80-\xff]*[\x00-\x7f]"
    string = b"(?:%b)" % b"|".join(rb"\x%02x.{%d}" % (size, size) for size in range(65))
    scalar = b"|".join([field(*integers) + number, field(_BINARY) + string, field(_TRUE, _FALSE)])
    items = [lists(kind, number, 6) for kind in integers]
    items += [lists(_BINARY, string, 3), lists(_STRUCT, rb"(?:%b)*\x00" % (field(*integers) + number), 3)]
    flat = b"%b|%b(?:%b)" % (scalar, field(_LIST), b"|".join(items))
    struct = rb"(?:%b)*\x00" % flat
    for _ in range(2):
        struct = rb"(?:%b|%b%b)*\x00" % (flat, field(_STRUCT), struct)
    return re.compile(struct, re.S)


_COMMON_STRUCT = _common_struct()


def read_struct(data: bytes, parts: Parts) -> dict[int, Any]:
    """Its fields by id. In `parts`, the key ... stands for every item of a list. Bad `data` is a `LookupError`."""
    at = 0

    def number() -> int:
        nonlocal at
        value = shift = 0
        while (byte := data[at]) & 0x80:
            value, shift, at = value | (byte & 0x7F) << shift, shift + 7, at + 1
        at += 1
        return value | byte << shift

    def struct(parts: Parts) -> dict[int, Any]:
        nonlocal at
        if not parts and (common := _COMMON_STRUCT.match(data, at)):
            at = common.end()
            return {}
        fields, id = {}, 0
        while header := data[at]:
            at += 1
            id, kind = id + (header >> 4) if header >> 4 else number() >> 1, header & 15
            inner = parts if isinstance(parts, bool) else parts.get(id, False)
            found = kind == _TRUE if kind <= _FALSE else value(kind, inner)
            if inner:
                fields[id] = found
        at += 1
        return fields

    def value(kind: int, parts: Parts) -> Any:
        nonlocal at
        if _BYTE < kind <= _I64:
            zigzag = number()
            return (zigzag >> 1) ^ -(zigzag & 1)
        if kind == _STRUCT:
            return struct(parts)
        if kind == _LIST:
            header, at = data[at], at + 1
            indices = range(header >> 4 if header >> 4 < 15 else number())
            if isinstance(parts, bool):
                return [value(header & 15, parts) for _ in indices]
            return [value(header & 15, parts.get(index) or parts.get(..., False)) for index in indices]
        size = number() if kind == _BINARY else _SIZES[kind]
        if (at := at + size) > len(data):
            raise IndexError("a value runs past the end")
        return data[at - size : at]

    return struct(parts)
