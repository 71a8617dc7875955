"""Parses lines of JSON with pyarrow, which must be told the type of each field before it starts.

The parser learns them: a line that does not fit the schema so far is looked at alone, and its shape is added. What a
line gives never rests on what was learnt before, since the types of the wanted numbers come from the specs.
"""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.json

from headrace import _native
from headrace._columns import Bytes
from headrace._decoders.arrow.leaves import leaves_of
from headrace._decoders.parsed.decoder import Parsed, Parser, unfit
from headrace._decoders.parsed.json_text import BLOCK_BYTES, read_lines, read_loaded
from headrace._decoders.parsed.shape import Shape, row_shape, shape_of
from headrace._features.base import BadRows
from headrace._native import framing
from headrace._types import Ints

_LONG_INTEGER = re.compile(rb"[:,\[]\s*-?\d{16,}\s*[,\]}]")
_SURROGATE = re.compile("[\ud800-\udfff]")
_MOST_WATCHED = 100  # fields that are not wanted, each of which is parsed so that the next new one is noticed


def shape_of_lines(lines: list[bytes]) -> Shape:
    """It ignores the lines that are not objects."""
    return shape_of(objects) if (objects := list(_objects(lines))) else Shape()


def _objects(lines: Iterable[bytes]) -> Iterator[dict[str, Any]]:
    for line in lines:
        with suppress(BadRows):
            yield _load(line)


def _load(line: bytes) -> dict[str, Any]:
    try:
        value = json.loads(line.decode())
    except UnicodeDecodeError as error:
        problem = f"is not UTF-8 (its byte {error.start:,} is {line[error.start]:#x}). Save the file as UTF-8."
    except json.JSONDecodeError as error:
        problem = f"is not valid JSON ({error.msg}: character {error.pos + 1:,}). Each line must be one whole object."
    except (ValueError, RecursionError):
        problem = "holds a number that is too long, or is nested too deeply."
    else:
        if isinstance(value, dict):
            return value
        problem = "is not a JSON object. Each line must be one."
    raise BadRows(0, None, problem, corrupt=True)


class _Learnt(NamedTuple):
    shape: Shape
    options: Any
    watching: bool  # a field that is not in the shape is refused
    left_out: tuple[str, ...]


class JsonParser(Parser):
    def __init__(self, wanted: dict[str, Any], *, exact: bool, watch: bool, inferred: frozenset[str]) -> None:
        """`wanted` has the type of each dotted name's values. With `exact` it has the types of whole columns.

        A field that was `inferred` as floats refuses an integer that it would round.
        """
        self._exact = {name: type for name, type in wanted.items() if exact and "." not in name}
        self._wanted = {leaf.name: leaf.type for leaf in leaves_of(pa.schema(wanted))}
        self._names = {*wanted, *self._wanted}
        self._floats = {name for name, type in self._wanted.items() if name in inferred and type == pa.float64()}
        self._learnt = self._plan(row_shape({}), watching=watch)

    def parse(self, chunks: list[_native.Records], refs: Ints) -> Parsed:
        parsed = _read(chunks, refs, self._learnt)
        if self._floats and _has_large_floats(parsed.batches):
            lines = filter(_LONG_INTEGER.search, Bytes(*_native.gather_records(chunks, refs)).tolist())
            if any(map(self._rounded, _objects(lines))):
                raise pa.ArrowInvalid("an integer would be rounded")
        return parsed

    def parse_one(self, chunks: list[_native.Records], refs: Ints) -> Parsed:
        value = _load(Bytes(*_native.gather_records(chunks, refs))[0])
        shape, known = shape_of([value]), self._learnt
        for leaf in shape.leaves():
            if leaf.shape.conflict and self._leads_to_wanted(leaf.name):
                raise BadRows(0, leaf.name, f"holds {leaf.shape.conflict}, which no column can. Leave it out.")
            if (outer := self._wanted_around(leaf.name)) and outer not in self._exact:
                raise BadRows(0, outer, f"has fields, and a spec reads one of them, such as {leaf.name!r}.")
        if rounded := self._rounded(value):
            name, number = rounded
            advice = 'Write it as a string, or declare the field as "float64" to allow that.'
            raise BadRows(0, name, f"holds {number} among floats, which would round it. {advice}")
        merged = known.shape | shape
        left_out = self._left_out(merged) if known.watching else ()
        agrees = not any(leaf.shape.conflict for leaf in merged.leaves() if self._leads_to_wanted(leaf.name))
        for watching in [True, False] if known.watching and len(left_out) <= _MOST_WATCHED else [False]:
            learnt = self._plan(merged if agrees else shape, watching=watching)
            try:
                parsed = _read(chunks, refs, learnt, value)
            except pa.ArrowInvalid as error:
                failure = str(error)
            else:
                self._learnt = learnt
                return parsed._replace(left_out=left_out)
        self._check_fields(value, shape)
        if "specified twice" in failure:  # Python took the last value
            raise BadRows(0, None, f"is JSON that pyarrow refuses ({failure.strip()}).", corrupt=True)
        return _parsed(read_loaded(value, learnt.options), left_out)  # pyarrow objects to a field that is not wanted

    def _rounded(self, line: dict[str, Any]) -> tuple[str, int] | None:
        """A field and an integer of it that would not survive as an inferred float."""
        pending = list(line.items()) if self._floats else []
        while pending:
            name, value = pending.pop()
            if isinstance(value, dict):
                pending += ((f"{name}.{inner}", each) for inner, each in value.items())
            elif isinstance(value, list):
                pending += ((name, each) for each in value)
            elif isinstance(value, int) and name in self._floats and (abs(value) >= 2**64 or float(value) != value):
                return name, value
        return None

    def _check_fields(self, value: dict[str, Any], shape: Shape) -> None:
        """Raises `BadRows` for a wanted field that pyarrow refuses."""
        for name, each in value.items():
            if (type := self._field_type(name, shape.fields[name], False)) is not None:
                try:
                    read_loaded({name: each}, _options([(name, type)], watching=False))
                except pa.ArrowInvalid:
                    half = _SURROGATE.search(json.dumps(each, ensure_ascii=False))
                    problem = f"holds {half[0]!r}, which is half of a character. Mend the line." if half else None
                    raise BadRows(0, name, problem or unfit(each, type)) from None

    def _leads_to_wanted(self, name: str) -> bool:
        return name in self._names or any(key.startswith(f"{name}.") for key in self._names)

    def _wanted_around(self, name: str) -> str | None:
        return None if name in self._wanted else next((key for key in self._wanted if name.startswith(f"{key}.")), None)

    def _left_out(self, shape: Shape) -> tuple[str, ...]:
        return tuple(leaf.name for leaf in shape.leaves() if leaf.shape.kinds and leaf.name not in self._names)

    def _plan(self, shape: Shape, *, watching: bool) -> _Learnt:
        left_out = self._left_out(shape) if watching else ()
        return _Learnt(shape, _options(self._fields(shape, "", watching), watching=watching), watching, left_out)

    def _fields(self, shape: Shape, prefix: str, everything: bool) -> list[tuple[str, Any]]:
        """A wanted field that has not been met has the null type, which pyarrow refuses any value for."""
        types = {name: self._field_type(prefix + name, each, everything) for name, each in shape.fields.items()}
        met = {leaf.name for leaf in shape.leaves(prefix[:-1])} if prefix else ()
        for key in (key for key in self._names if key.startswith(prefix) and key not in met):
            parts = key[len(prefix) :].split(".")
            for name in (".".join(parts[:count]) for count in range(1, len(parts) + 1)):  # a name may hold dots
                types.setdefault(name, self._exact.get(prefix + name, pa.null()))
        return sorted((name, type) for name, type in types.items() if type is not None)

    def _field_type(self, path: str, shape: Shape, everything: bool) -> Any:
        if path in self._exact:
            return self._exact[path]
        if not (everything or self._leads_to_wanted(path)) or shape.conflict:
            return None
        if shape.item:
            item = self._field_type(path, shape.item, everything)
            return None if item is None else pa.list_(item)
        if "object" in shape.kinds:
            return pa.struct(self._fields(shape, f"{path}.", everything))
        wanted = self._wanted.get(path)
        if wanted is not None and shape.is_number:
            return wanted if pa.types.is_integer(wanted) or pa.types.is_floating(wanted) else _as_number(wanted)
        return wanted if wanted and pa.types.is_timestamp(wanted) and "text" in shape.kinds else shape.plain_type()


def _as_number(wanted: Any) -> Any:
    """Integers can stand for booleans and times. For text, the decoder is left to refuse any number."""
    return pa.float64() if wanted in (pa.string(), pa.null()) else pa.int64()


def _has_large_floats(batches: list[Any]) -> bool:
    """In one pass over all of them, since a call for each column of each block would retake the GIL."""
    stored = b"".join(each for batch in batches for column in batch.columns for each in _stored_floats(column))
    return bool((np.abs(np.frombuffer(stored, np.float64)) >= 2**53).any())


def _stored_floats(array: Any) -> Iterator[Any]:
    if isinstance(array, pa.DoubleArray) and len(array):
        yield array.buffers()[1].slice(8 * array.offset, 8 * len(array))
    elif isinstance(array, pa.ListArray):
        yield from _stored_floats(array.values)
    elif isinstance(array, pa.StructArray):
        for index in range(array.type.num_fields):
            yield from _stored_floats(array.field(index))


def _options(fields: list[tuple[str, Any]], *, watching: bool) -> Any:
    return pa.json.ParseOptions(pa.schema(fields), unexpected_field_behavior="error" if watching else "ignore")


def _read(chunks: list[_native.Records], refs: Ints, learnt: _Learnt, loaded: dict[str, Any] | None = None) -> Parsed:
    """A line that fits no block must come alone, and already `loaded`."""
    # pyarrow heeds no line ends. Lines in braces cannot join into one object, so it is enough to count the objects.
    if not (longest := framing.longest_braced(chunks, refs)):
        raise pa.ArrowInvalid("a line is not in braces")
    if longest < BLOCK_BYTES:
        table = read_lines(framing.join_lines(chunks, refs, flatten=False), learnt.options)
    elif loaded is not None:
        table = read_loaded(loaded, learnt.options)
    else:
        raise pa.ArrowInvalid("a line is too long")
    if len(table) != len(refs):
        raise pa.ArrowInvalid("a line holds several objects")
    return _parsed(table, learnt.left_out)


def _parsed(table: Any, left_out: tuple[str, ...]) -> Parsed:
    met = [index for index, type in enumerate(table.schema.types) if not pa.types.is_null(type)]
    if not met:  # a batch without columns would have no rows
        return Parsed([pa.record_batch({"": np.zeros(len(table), bool)})])
    return Parsed(table.select(met).to_batches(), left_out)
