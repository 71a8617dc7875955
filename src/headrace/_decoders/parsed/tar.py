"""Gives the fields of WebDataset samples as columns. They stay bytes, unless they are read as numbers or as JSON."""

import os
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from headrace import _native
from headrace._decoders.parsed.decoder import Parsed, Parser, from_text, unfit
from headrace._decoders.parsed.json import JsonParser, shape_of_lines
from headrace._decoders.parsed.shape import Shape, row_shape
from headrace._features.base import BadRows
from headrace._native import framing
from headrace._records.refs import places_of
from headrace._types import Ints

KEY = "__key__"

# By a field's last extension, as WebDataset reads them.
_INTEGERS, _TEXTS = ("cls", "cls2", "index", "inx", "id"), ("txt", "text", "transcript", "json", KEY)
_KEYS_REMEMBERED = 1 << 16


def _extension(field: str) -> str:
    return field.rpartition(".")[2]


def _gather(chunks: list[_native.Records], refs: Ints, fields: list[str]) -> tuple[dict[str, Any], list[str], Any]:
    """The keys and the fields as arrays, the names of other fields, and the rows that have a field twice."""
    found, others, repeated = framing.gather_fields(chunks, refs, list(map(os.fsencode, fields)))
    arrays = [
        pa.Array.from_buffers(
            pa.large_binary(),
            len(refs),
            [pa.py_buffer(each) for each in (np.packbits(present, bitorder="little"), offsets, values)],
        )
        for values, offsets, present in found
    ]
    return dict(zip([KEY, *fields], arrays, strict=True)), list(map(os.fsdecode, others)), repeated


def _converted(values: Any, type: Any) -> Any:
    if pa.types.is_string(type) or pa.types.is_large_binary(type):
        return values
    return from_text(pc.ascii_trim_whitespace(values.cast(pa.string())), type)


def _as_lines(documents: Any) -> _native.Records:
    """JSON documents, each on one line. An absent one is an empty object."""
    _, offsets, values = pc.ascii_trim_whitespace(documents.fill_null(b"{}").view(pa.large_string())).buffers()
    return _native.copy_records(values or b"", np.frombuffer(offsets, np.int64, len(documents) + 1))


def shape_of_samples(records: _native.Records) -> Shape:
    """A JSON field is there twice: whole, and with a dot after its name for what it holds."""
    rows = np.arange(len(records))
    fields = [name for name in _gather([records], rows, [])[1] if name.isprintable() and name != KEY]
    shapes = {}
    for name, values in _gather([records], rows, fields)[0].items():
        kind = "bytes"
        with suppress(pa.ArrowInvalid):
            if _extension(name) in _INTEGERS + _TEXTS:
                _converted(values.cast(pa.string()), pa.int64() if _extension(name) in _INTEGERS else pa.string())
                kind = "int" if _extension(name) in _INTEGERS else "text"
        shapes[name] = Shape(frozenset([kind]))
        if _extension(name) == "json":
            shapes[f"{name}."] = shape_of_lines(values.drop_null().to_pylist())
    return row_shape(shapes)


def json_field_of(key: str) -> str | None:
    """The field that a dotted name may lie in."""
    before, found, rest = f".{key}".partition(".json.")
    return f"{before}.json"[1:] if found and rest else None


class TarParser(Parser):
    BYTES_AT_A_TIME = None  # one table's values are used as they are, and those of several must be gathered

    def __init__(
        self, wanted: dict[str, Any], path_of: Callable[[int], str], *, exact: bool, inferred: frozenset[str]
    ) -> None:
        self._wanted, self._path_of, self._exact = wanted, path_of, exact
        inside: dict[str, dict[str, Any]] = {}
        for key, type in wanted.items():
            if field := json_field_of(key):
                inside.setdefault(field, {})[key[len(field) + 1 :]] = type
        self._json: dict[str, JsonParser] = {}
        for field, keys in inside.items():
            names = frozenset(key.removeprefix(f"{field}.") for key in inferred if key.startswith(f"{field}."))
            self._json[field] = JsonParser(keys, exact=exact, watch=False, inferred=names)
        self._fields = [name for name in {**wanted, **self._json} if name != KEY]
        self._places: dict[tuple[int, bytes], int] | None = {}  # of the first keys met, until one comes back

    def parse(self, chunks: list[_native.Records], refs: Ints) -> Parsed:
        try:
            return self._parse(chunks, refs, JsonParser.parse)
        except BadRows:
            raise pa.ArrowInvalid("a sample is unusable") from None

    def parse_one(self, chunks: list[_native.Records], refs: Ints) -> Parsed:
        return self._parse(chunks, refs, JsonParser.parse_one)

    def _parse(self, chunks: list[_native.Records], refs: Ints, parse_json: Callable[..., Parsed]) -> Parsed:
        stored, others, repeated = _gather(chunks, refs, self._fields)
        if repeated:
            problem = "is there twice, in members with the same name. Write the shard again without one of them."
            raise BadRows(0, os.fsdecode(repeated[0][1]), problem, corrupt=True)
        self._watch_keys(chunks, refs, stored[KEY])
        columns: dict[str, Any] = {}
        for field, parser in self._json.items():
            try:
                batches = parse_json(parser, [_as_lines(stored[field])], np.arange(len(refs))).batches
            except BadRows as bad:
                bad.feature = field if bad.feature is None else f"{field}.{bad.feature}"
                raise
            table = pa.Table.from_batches(batches)
            columns |= {f"{field}.{name}": table[name].combine_chunks() for name in table.schema.names}
        for key, type in self._wanted.items():
            values = stored[key]
            if values.null_count < len(values) or not json_field_of(key):
                try:
                    columns[key] = _converted(values, type).cast(type) if self._exact else _converted(values, type)
                except pa.ArrowInvalid:
                    raise BadRows(0, key, unfit(values[0].as_py(), type)) from None
        return Parsed([pa.record_batch(columns)], tuple(others))

    def _watch_keys(self, chunks: list[_native.Records], refs: Ints, keys: Any) -> None:
        """A key that comes back is a sample whose members are not neighbours, and is read as several."""
        if (places := self._places) is None or len(places) > _KEYS_REMEMBERED:
            return
        shards, positions = places_of(chunks, refs)
        for shard, key, position in zip(shards.tolist(), keys.to_pylist(), positions.tolist(), strict=True):
            if places.setdefault((shard, key), position) != position and self._places is not None:
                self._places = None
                warnings.warn(
                    f"{self._path_of(shard)}: the members with the key {os.fsdecode(key)!r} are not neighbours, so "
                    "they are read as several samples. Write the shard in order of name, as with tar --sort=name.",
                    stacklevel=1,
                )
