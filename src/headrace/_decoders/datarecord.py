"""Decodes DataRecords into the columns of ordinary specs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from headrace._columns import Ragged
from headrace._decoders.kernel import Fault, KernelDecoder
from headrace._errors import SchemaError
from headrace._features import problems
from headrace._features.base import BadRows, DrawKeys, Request, Spec, Stored, refuse
from headrace._features.dtypes import is_float
from headrace._features.feature_ids import ELEMENTS, KINDS, PARTS, Key, id_of
from headrace._features.specs import Concat, Fixed
from headrace._features.tensor import Tensor
from headrace._limits import NESTING
from headrace._native import datarecord as kernel
from headrace._native.datarecord import DataRecordFault, TensorPart
from headrace._types import Columns

_PARTS: dict[str | None, TensorPart] = {"indices": TensorPart.INDICES, "shape": TensorPart.SHAPE}
_ANY_KIND = sum(1 << number for number in KINDS.values())
_SHAPE_OF = "\ud800"  # after a key, asks for the shape of the tensor that it reads; no valid name holds this


def bad_records(faults: list[Fault]) -> BadRows:
    """For faults of which the first concerns a whole record."""
    rows, (kind, _, _, found) = [row for _, row, _, _ in faults], faults[0]
    if kind == DataRecordFault.TOO_DEEP:
        return BadRows(rows, None, f"nests Thrift values too deeply. {NESTING.advice}", corrupt=True)
    if kind == DataRecordFault.BAD_NAME:
        return BadRows(rows, str(found), "has a name that is not UTF-8. Leave it out of keep.", corrupt=True)
    problem = "is not a valid DataRecord. To read other messages, pass features=hr.Raw()."
    return BadRows(rows, None, problem, corrupt=True)


def _selectors(key: str) -> list[tuple[int, int, int]]:
    """A key is first of all a name. Only a record without that feature has its suffixes read as a kind and a part."""
    if key.endswith(_SHAPE_OF):
        return [(id, bits & 1 << KINDS["tensor"], TensorPart.SHAPE) for id, bits, _ in _selectors(key[:-1])]
    whole, (feature, kind, part) = (id_of(key), _ANY_KIND, TensorPart.VALUES), Key.parse(key)
    if feature == key:
        return [whole]
    kinds = set(KINDS if kind is None else ("string", "blob") if kind == "string" else (kind,))
    kinds &= set(KINDS if part is None else PARTS[part])
    return [whole, (id_of(feature), sum(1 << KINDS[each] for each in kinds), _PARTS.get(part, TensorPart.VALUES))]


def _adapt(spec: Spec) -> Spec:
    if isinstance(spec, Concat):
        return replace(spec, parts={name: _adapt(part) for name, part in spec.parts.items()})
    if isinstance(spec, Fixed) and spec.default is None and (spec.dtype, math.prod(spec.shape)) == ("bool", 1):
        return replace(spec, default=False)  # a false binary feature is stored by leaving it out
    return _StoredTensor(spec) if isinstance(spec, Tensor) else spec


class DataRecordDecoder(KernelDecoder):
    def __init__(self, features: dict[str, Spec], *, watch: bool = False) -> None:
        super().__init__({name: _adapt(spec) for name, spec in features.items()}, watch=watch)

    def _make_kernel(self, fields: list[tuple[Any, ...]], watch: bool) -> kernel.Decoder:
        return kernel.Decoder(fields, watch, NESTING.value)

    def _stored_as(self, request: Request) -> tuple[Any, ...]:
        if request.steps:
            message = f"Feature {request.key!r}: a DataRecord has no feature lists. Use hr.Tensor or hr.VarLen."
            raise SchemaError(message, feature=request.key)
        # An integer part of a Concat may be written into a column of floats.
        takes_integers = not (is_float(request.dtype) and request.strict)
        return _selectors(request.key), request.dtype == "bytes", takes_integers

    def _bad_rows(self, faults: list[Fault]) -> BadRows:
        kind, _, index, found = faults[0]
        if index < 0:
            return bad_records(faults)
        request, dtype, size = self._fields[index]
        if kind == DataRecordFault.BAD_TENSOR:
            problem = "is a tensor whose dtype, shape and data do not agree. Write it again, or leave this feature out."
        elif kind == DataRecordFault.MISSING:
            problem = problems.missing(request.dtype)
        elif kind == DataRecordFault.WRONG_TYPE:
            problem = problems.wrong_kind(request.dtype, ELEMENTS[found])
        elif kind == DataRecordFault.WRONG_COUNT:
            problem = problems.wrong_count(request.dtype, size, found)
        else:
            problem = problems.inexact(dtype, found)
        return BadRows(
            [row for _, row, _, _ in faults], request.key, problem, corrupt=kind == DataRecordFault.BAD_TENSOR
        )


@dataclass(frozen=True, repr=False)
class _StoredTensor(Spec):
    """`hr.Tensor` where a tensor is part of the record, and not a string to be parsed."""

    tensor: Tensor

    def _requests(self, name: str) -> list[Request]:
        key = self.tensor._requests(name)[0].key
        return [Request(key, self.tensor.dtype), Request(key + _SHAPE_OF, "int64")]

    def _build(self, name: str, stored: Sequence[Stored], draw_keys: DrawKeys) -> Columns:
        (values, sizes), key = stored, self._requests(name)[0].key
        missing = f'is missing. If it can be absent, declare it as hr.VarLen("{self.tensor.dtype}").'
        other = "is not a dense tensor. Declare it with hr.Fixed or hr.VarLen."
        refuse(~sizes.present, key, lambda row: other if values.present[row] else missing)
        if len(sizes.values):  # an id that a record holds as two kinds gives the values of the later one
            counts = np.multiply.reduceat(sizes.values, sizes.offsets[:-1])
            refuse(counts != np.diff(values.offsets), key, lambda _: other)
        return self.tensor._arrange(name, values.values, Ragged(sizes.values, sizes.offsets))
