"""Answers a spec's `Request` from the gathered levels of a leaf."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from headrace._columns import Bytes, Ragged, offsets_of
from headrace._columns.ops import concat_column
from headrace._decoders.arrow.leaves import Leaf, dtype_of
from headrace._decoders.arrow.values import can_become, shown, stored_values, to_dtype
from headrace._features import problems
from headrace._features.base import BadRows, Request, Spec, Stored, rows_holding
from headrace._features.dtypes import is_float, numpy_dtype
from headrace._features.specs import Concat, Fixed, Steps, VarLen
from headrace._types import Array, Column, Ints

KEEP_NULLS = 'With inferred features, .rows() and to="arrow" keep nulls.'


class Question(NamedTuple):
    """A request, with what its spec says of nulls inside lists and of lists inside lists."""

    request: Request
    default: Column | None
    shape: tuple[int, ...]
    keeps_nesting: bool
    keeps_nulls: bool = False


def questions_of(name: str, spec: Spec) -> list[Question]:
    requests, inner = spec._requests(name), spec.spec if isinstance(spec, Steps) else spec
    askers = list(inner.parts.values()) if isinstance(inner, Concat) else [inner] * len(requests)
    return [
        Question(request, asker._default_values(), asker.shape, False)
        if isinstance(asker, Fixed)
        else Question(request, None, (), isinstance(asker, VarLen), isinstance(asker, VarLen) and asker.keep_nulls)
        for request, asker in zip(requests, askers, strict=True)
    ]


def _no_values(dtype: str) -> Column:
    return Bytes.from_list([]) if dtype == "bytes" else np.empty(0, numpy_dtype(dtype))


def absent(request: Request, rows: int) -> Stored:
    offsets, present = np.zeros(rows + 1, np.int64), np.zeros(rows, bool)
    if request.steps:
        return Stored(_no_values(request.dtype), np.zeros(1, np.int64), present, offsets)
    return Stored(_no_values(request.dtype), offsets, present)


def _bad(indices: Ints, outer: Sequence[Ints], request: Request, problem: str) -> BadRows:
    for offsets in reversed(outer):
        indices = rows_holding(indices, offsets)
    return BadRows(indices, request.key, problem)


def answer(question: Question, leaf: Leaf, levels: list[Any], rows: int) -> Stored:
    """A null row is an absent feature, and a null list inside another is empty. Raises `BadRows`."""
    request, default = question.request, question.default
    present = np.ones(rows, bool) if levels[0][2] is None else levels[0][2] == 0
    if not present.any():
        return absent(request, rows)
    every = [offsets for offsets, _, _ in levels[:-1]]
    if request.steps and not every:
        raise BadRows(np.flatnonzero(present), request.key, "is not a list, so it has no steps. Drop the hr.Steps.")
    ends, data, nulls = levels[-1]
    count = int(every[-1][-1]) if every else rows
    if dtype_of(leaf.type) is None or not count or (nulls is not None and nulls.all()):
        values = _no_values(request.dtype)
    else:
        values = _converted(request, leaf, stored_values(leaf.type, data, ends), nulls, every)

    steps, lists = (every[0], every[1:]) if request.steps else (None, every)
    if not lists:
        return Stored(values, np.arange(count + 1) if nulls is None else offsets_of(nulls == 0), present, steps)
    offsets = lists[0]
    for inner in lists[1:]:
        offsets = inner[offsets]
    if question.keeps_nulls and is_float(request.dtype):
        default = np.full(1, np.nan, numpy_dtype(request.dtype))
    if question.keeps_nulls and default is None:
        values = Ragged(values, np.arange(count + 1) if nulls is None else offsets_of(nulls == 0))
    elif nulls is not None:
        if default is None:
            problem = (
                f"has a null inside a list. Give an hr.VarLen keep_nulls=True, or an hr.Fixed a default. {KEEP_NULLS}"
            )
            raise _bad(np.flatnonzero(nulls), every, request, problem)
        values = _filled(values, nulls == 0, offsets, default)
    if len(lists) > 1 and question.keeps_nesting and not all(leaf.levels):
        for inner in reversed(lists[1:]):
            values = Ragged(values, inner)
        return Stored(values, lists[0], present, steps)
    if len(lists) == len(question.shape):
        _check_inner_shape(question, every)
    if (order := leaf.tensor_order(question.shape)) is not None:
        values = values[(np.arange(0, len(values), len(order))[:, None] + order).ravel()]
    return Stored(values, offsets, present, steps)


def _converted(request: Request, leaf: Leaf, stored: Column, nulls: Array | None, every: list[Ints]) -> Column:
    """The values that are not null."""

    def indices(chosen: Any) -> Ints:
        found: Ints = (np.arange(len(stored)) if nulls is None else np.flatnonzero(nulls == 0))[chosen]
        return found

    stored = stored if nulls is None else stored[np.flatnonzero(nulls == 0)]
    if not can_become(leaf.type, request.dtype):
        raise _bad(indices(slice(None)), every, request, problems.wrong_kind(request.dtype, str(dtype_of(leaf.type))))
    values, changed = to_dtype(stored, leaf.type, request)
    if changed is not None:
        value = shown(stored, leaf.type, int(np.argmax(changed)))
        problem = problems.inexact(request.dtype, value)
        if not pa.types.is_integer(leaf.type):
            advice = '"float64" to round it, or "bytes" for its text'
            advice = advice if pa.types.is_decimal(leaf.type) else f'"{dtype_of(leaf.type)}"'
            problem = f"holds {value}, which {request.dtype} cannot hold exactly. Declare it with the dtype {advice}."
        raise _bad(indices(changed), every, request, problem)
    return values


def _filled(values: Column, valid: Array, offsets: Ints, default: Column) -> Column:
    """Each null takes the default's value for its place in the list."""
    places = np.arange(len(valid)) - np.repeat(offsets[:-1], np.diff(offsets))
    sources = np.where(valid, np.cumsum(valid) - 1, len(values) + places % len(default))
    return concat_column("", [values, default])[sources]


def _check_inner_shape(question: Question, every: list[Ints]) -> None:
    """The spec itself only counts values, which would let [[1], [2, 3, 4]] pass for two by two."""
    for depth, size in enumerate(question.shape[1:], 1 + question.request.steps):
        lengths = np.diff(every[depth])
        if len(wrong := np.flatnonzero(lengths != size)):
            problem = (
                f"has an inner list of {lengths[wrong[0]]} values, but the shape {question.shape} needs {size}. "
                f'If the lengths vary, declare it as hr.VarLen("{question.request.dtype}").'
            )
            raise _bad(wrong, every[:depth], question.request, problem)
