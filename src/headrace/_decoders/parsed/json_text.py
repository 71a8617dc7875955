"""Gets an Arrow table from JSON text, also where pyarrow's parser alone would refuse sound lines."""

import json
import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.json

from headrace._columns import offsets_of

# All up to the next such word outside a string, and then the word, or else whatever ended the search.
_NOT_FINITE = re.compile(rb'((?:[^"NI-]++|"(?:[^"\\\n]++|\\.)*+"|-(?!I))*+)(?:(NaN|-?Infinity)(?=\s*[,\]}])|(.?))')
_CODES = {b"NaN": b"1.0", b"Infinity": b"2.0", b"-Infinity": b"3.0"}
_CHECKS_UTF8 = int(pa.__version__.partition(".")[0]) >= 27
_VALUES_IN_A_LINE = 4096

# pyarrow parses this much at a time. From twice this, malloc gives its scratch memory fresh pages for each block, and
# pyarrow 27 refuses a line of more than a million bytes whatever the block.
BLOCK_BYTES = 512 << 10


def read_lines(text: Any, options: Any) -> Any:
    """Python writes NaN and Infinity, which pyarrow may refuse. It is then given finite numbers in their place, twice
    with different ones, so that the places are exactly those where the two results differ."""
    try:
        return _read_strict(text, options)
    except pa.ArrowInvalid:
        text = bytes(text)
        if b"NaN" not in text and b"Infinity" not in text:
            raise
    zeros = _read_strict(_NOT_FINITE.sub(lambda found: found[1] + (b"0.0" if found[2] else found[3]), text), options)
    codes = _read_strict(_NOT_FINITE.sub(lambda found: found[1] + _CODES.get(found[2], found[3]), text), options)
    columns = [
        _restored(*(each.combine_chunks() for each in pair)) for pair in zip(zeros.columns, codes.columns, strict=True)
    ]
    return pa.Table.from_arrays(columns, schema=zeros.schema) if columns else zeros


def _restored(zeros: Any, codes: Any) -> Any:
    type = zeros.type
    if pa.types.is_list(type):
        return pa.ListArray.from_arrays(
            zeros.offsets, _restored(zeros.values, codes.values), type, mask=zeros.is_null()
        )
    if pa.types.is_struct(type) and type.num_fields:
        fields = [_restored(zeros.field(index), codes.field(index)) for index in range(type.num_fields)]
        return pa.StructArray.from_arrays(fields, fields=list(type), mask=zeros.is_null())
    if not pa.types.is_floating(type):
        return zeros
    values, coded = (each.fill_null(0).to_numpy().copy() for each in (zeros, codes))
    differ = values != coded
    values[differ] = np.array([np.nan, np.inf, -np.inf])[coded[differ].astype(int) - 1]
    return pa.array(values, type, mask=zeros.is_null().to_numpy(zero_copy_only=False))


def _read_strict(text: Any, options: Any) -> Any:
    if not _CHECKS_UTF8:
        ends = pa.py_buffer(np.array([0, len(text)]))
        pa.LargeStringArray.from_buffers(1, ends, pa.py_buffer(text)).validate(full=True)
    return pa.json.read_json(pa.BufferReader(pa.py_buffer(text)), pa.json.ReadOptions(False, BLOCK_BYTES), options)


def read_loaded(line: dict[str, Any], options: Any) -> Any:
    """A line as `json.loads` gave it. It may be of any length, and only the fields of the schema are looked at."""
    try:
        return pa.Table.from_struct_array(_array([line], pa.struct(options.explicit_schema)))
    except (pa.ArrowTypeError, UnicodeError) as error:
        raise pa.ArrowInvalid(str(error)) from None


def _array(values: list[Any], type: Any) -> Any:
    """Numbers and times still go through pyarrow's parser, so that a line gives the same either way."""
    if type == pa.string():
        return pa.array(values, type)
    if not pa.types.is_nested(type):
        pieces = (values[at : at + _VALUES_IN_A_LINE] for at in range(0, len(values) + 1, _VALUES_IN_A_LINE))
        text = "\n".join(json.dumps({"values": piece}) for piece in pieces).encode()
        table = read_lines(text, pa.json.ParseOptions(pa.schema({"values": pa.list_(type)})))
        return table["values"].combine_chunks().flatten()
    kind = list if pa.types.is_list(type) else dict
    if not all(isinstance(value, kind) for value in values if value is not None):
        raise pa.ArrowInvalid(f"a value is no {type}")
    nulls = pa.array([value is None for value in values], pa.bool_())
    if kind is list:
        offsets = pa.array(offsets_of([len(value or ()) for value in values]), pa.int32())
        items = _array([item for value in values for item in value or ()], type.value_type)
        return pa.ListArray.from_arrays(offsets, items, type, mask=nulls)
    if not type.num_fields:
        return pa.array([None if value is None else {} for value in values], type)
    fields = [_array([(value or {}).get(field.name) for value in values], field.type) for field in type]
    return pa.StructArray.from_arrays(fields, fields=list(type), mask=nulls)
