"""Decodes Examples and SequenceExamples with the native kernel."""

from typing import Any

from headrace import _native
from headrace._decoders.kernel import Fault, KernelDecoder
from headrace._features import problems
from headrace._features.base import BadRows, Request
from headrace._features.dtypes import is_float
from headrace._features.survey import KINDS, key_bytes
from headrace._native import ExampleFault

_KIND_NUMBERS = {kind: number for number, kind in KINDS.items()}


class ExampleDecoder(KernelDecoder):
    def _make_kernel(self, fields: list[tuple[Any, ...]], watch: bool) -> _native.ExampleDecoder:
        return _native.ExampleDecoder(fields, watch)

    def _stored_as(self, request: Request) -> tuple[Any, ...]:
        kind = "bytes" if request.dtype == "bytes" else "float32" if is_float(request.dtype) else "int64"
        return key_bytes(request.key), request.steps, _KIND_NUMBERS[kind], kind == "float32" and not request.strict

    def _bad_rows(self, faults: list[Fault]) -> BadRows:
        rows = [row for _, row, _, _ in faults]
        kind, _, index, found = faults[0]
        if index < 0:
            problem = "is not a valid Example or SequenceExample. To read other messages, pass features=hr.Raw()."
            return BadRows(rows, None, problem, corrupt=True)
        request, dtype, size = self._fields[index]
        if kind == ExampleFault.MALFORMED:
            problem = "is not a well-formed protobuf. Write the file again, or leave this feature out."
        elif kind == ExampleFault.MISSING:
            problem = problems.missing(request.dtype)
        elif kind == ExampleFault.WRONG_KIND:
            problem = problems.wrong_kind(request.dtype, KINDS[found])
        elif kind == ExampleFault.WRONG_COUNT:
            problem = problems.wrong_count(request.dtype, size, found)
        else:
            problem = problems.inexact(dtype, found)
        return BadRows(rows, request.key, problem, corrupt=kind == ExampleFault.MALFORMED)
