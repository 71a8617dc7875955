"""The specs that say what column a stored feature becomes."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from numbers import Integral
from operator import attrgetter
from typing import Any, get_args

import numpy as np

from headrace import _native
from headrace._columns import Bytes, Ragged, empty_array
from headrace._columns.ops import concat_column
from headrace._errors import UsageError, check_choice, check_count
from headrace._features import problems
from headrace._features.arguments import check_open_shape, check_shape, tensorflow_class
from headrace._features.base import BadRows, Dense, DensePart, DrawKeys, Request, Spec, Stored, refuse, rows_holding
from headrace._features.dtypes import constant, convert, dtype_name, is_float, numpy_dtype, pad_value
from headrace._features.origin import Origin
from headrace._features.survey import Survey
from headrace._types import Array, Column, Columns, Keep, Keys


def stored_key(key: str | int | None, name: str) -> str:
    """A number is the id of a DataRecord's feature."""
    return name if key is None else str(key)


def reshape(values: Column, rows: int, shape: tuple[int, ...]) -> Column:
    """Flat values as `[rows, *shape]`. Byte strings get one `Ragged` level for each dimension."""
    if isinstance(values, np.ndarray):
        return values.reshape(rows, *shape, *values.shape[1:])
    for size in reversed(shape):
        values = Ragged(values, np.arange(len(values) // size + 1) * size)
    return values


def check_lengths(stored: Stored, request: Request, size: int, *, optional: bool) -> None:
    lengths = np.diff(stored.offsets)
    wrong = (lengths != size) & stored.present if optional else lengths != size
    if wrong.any():
        rows = np.flatnonzero(wrong)
        if not stored.present[rows[0]]:
            raise BadRows(rows, request.key, problems.missing(request.dtype))
        raise BadRows(rows, request.key, problems.wrong_count(request.dtype, size, int(lengths[rows[0]])))


def one_string_each(stored: Stored, key: str) -> Bytes:
    """The strings, for a spec that decodes one from each entry and has no default."""
    lengths = np.diff(stored.offsets)

    def problem(row: int) -> str:
        found = f"should hold 1 byte string but holds {lengths[row]}" if stored.present[row] else "is missing"
        return f'{found}. To read it as it is, declare it as hr.VarLen("bytes").'

    refuse(lengths != 1, key, problem)
    strings: Bytes = stored.values
    return strings


@dataclass(frozen=True, repr=False)
class Fixed(Spec):
    """The same number of values in every record: an array `[B, *shape]`, or `Bytes` for "bytes".

    A record without the feature takes `default` (one value, or as many as the shape holds), and is an error if
    there is none. A list that is present but has another length, even 0, is always an error.
    """

    dtype: Any
    shape: Any = ()
    default: Any = None
    key: str | int | None = field(default=None, kw_only=True)
    _strict: bool = field(default=False, kw_only=True, repr=False, compare=False)

    def __post_init__(self) -> None:
        default = self.default
        if isinstance(default, np.ndarray | np.generic) and default.dtype.kind not in "mM":
            default = default.tolist()
        if isinstance(default, float) and math.isnan(default):
            default = math.nan  # one object, so that such specs compare equal
        self._set(dtype=dtype_name(self.dtype), shape=check_shape(self.shape), default=default)
        self._default_values()

    def __eq__(self, other: object) -> bool:
        """As tuples, in which NaN equals itself. From Python 3.13 a dataclass compares field by field."""
        compared = attrgetter("dtype", "shape", "default", "key")
        return type(other) is type(self) and bool(compared(self) == compared(other))

    def _default_values(self) -> Column | None:
        if self.default is None:
            return None
        size = math.prod(self.shape)
        if self.dtype == "bytes":
            values = np.array(self.default, object).reshape(-1)
            if not all(isinstance(value, bytes | str) for value in values):
                raise UsageError(f"default must hold bytes or text, not {self.default!r}.")
        else:
            values = constant("default", self.default, self.dtype).reshape(-1)
        if len(values) not in (1, size):
            raise UsageError(f"default has {len(values)} values, but the shape {self.shape} holds {size}.")
        values = values if len(values) == size else values.repeat(size)
        return Bytes.from_list(values) if self.dtype == "bytes" else values

    def _requests(self, name: str) -> list[Request]:
        return [Request(stored_key(self.key, name), self.dtype, strict=self._strict)]

    def _dense(self, name: str) -> Dense | None:
        if self.dtype == "bytes":
            return None
        part = DensePart(self._requests(name)[0], math.prod(self.shape), self._default_values())
        return Dense(self.dtype, self.shape, [part])

    def _is_required(self) -> bool:
        return self.default is None and self.dtype not in ("bytes", "bool")

    def _build(self, name: str, stored: Sequence[Stored], draw_keys: DrawKeys) -> Columns:
        (found,), size = stored, math.prod(self.shape)
        check_lengths(found, self._requests(name)[0], size, optional=self.default is not None)
        values = found.values
        if not found.present.all():
            starts = np.where(found.present, found.offsets[:-1], len(values))
            values = concat_column(name, [values, self._default_values()])[(starts[:, None] + np.arange(size)).ravel()]
        return {name: reshape(values, len(found.present), self.shape)}


@dataclass(frozen=True, repr=False)
class VarLen(Spec):
    """Any number of values: a `Ragged`. A record without the feature has an empty row.

    A null inside a list is an error, unless `keep_nulls`. It is then NaN if the dtype is a float. For other dtypes the
    column gains a level, in which each value is a list of one and each null an empty list.
    """

    dtype: Any
    key: str | int | None = field(default=None, kw_only=True)
    keep_nulls: bool = field(default=False, kw_only=True)
    _strict: bool = field(default=False, kw_only=True, repr=False, compare=False)

    def __post_init__(self) -> None:
        self._set(dtype=dtype_name(self.dtype))

    def _requests(self, name: str) -> list[Request]:
        return [Request(stored_key(self.key, name), self.dtype, strict=self._strict)]

    def _build(self, name: str, stored: Sequence[Stored], draw_keys: DrawKeys) -> Columns:
        values = stored[0].values
        if self.keep_nulls and not is_float(self.dtype) and not isinstance(values, Ragged):  # a format without nulls
            values = Ragged(values, np.arange(len(values) + 1))
        return {name: Ragged(values, stored[0].offsets)}


@dataclass(frozen=True, repr=False)
class Padded(Spec):
    """Any number of values, as an array `[B, length]` padded on the right with `pad`.

    `length=None` is the longest row of each batch. A longer row keeps its "first" or its "last" values. `mask` names
    an extra bool column that is true at the real values, whether or not they equal `pad`.
    """

    dtype: Any
    length: int | None = None
    pad: Any = 0
    keep: Keep = "first"
    mask: str | None = None
    key: str | int | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        self._set(dtype=dtype_name(self.dtype))
        check_choice("keep", self.keep, get_args(Keep))
        if self.length is not None:
            self._set(length=check_count("length", self.length, 1))
        self._set(pad=pad_value("pad", self.pad, self.dtype))
        if self.mask is not None and not isinstance(self.mask, str):
            raise TypeError(f"mask must be the name of the extra column, not {self.mask!r}.")

    def _names(self, name: str) -> list[str]:
        return [name] if self.mask is None else [name, self.mask]

    def _requests(self, name: str) -> list[Request]:
        return [Request(stored_key(self.key, name), self.dtype)]

    def _build(self, name: str, stored: Sequence[Stored], draw_keys: DrawKeys) -> Columns:
        rows = Ragged(stored[0].values, stored[0].offsets)
        return {name: rows} if self.length is None else self._pad(name, {name: rows})

    def _finisher(self, name: str) -> Callable[[Columns], Columns] | None:
        return partial(self._pad, name) if self.length is None else None

    def _pad(self, name: str, columns: Columns) -> Columns:
        lengths = columns[name].lengths
        length = int(lengths.max(initial=0)) if self.length is None else self.length
        padded = {name: columns[name].to_padded(length, self.pad, self.keep)}
        return padded if self.mask is None else padded | {self.mask: np.arange(length) < lengths[:, None]}

    def _extra_bytes(self) -> int:
        return (self.length or 0) * (8 if self.dtype == "bytes" else numpy_dtype(self.dtype).itemsize)


@dataclass(frozen=True, repr=False)
class Concat(Spec):
    """Several features side by side, in the order given: an array `[B, total width]` of `dtype`.

    `parts` is a list of names, whose widths are learnt from the data, or a dict of name to `Fixed`.
    """

    parts: Any
    dtype: Any

    def __post_init__(self) -> None:
        given, named = self.parts, isinstance(self.parts, Mapping)
        self._set(dtype=dtype_name(self.dtype), parts=_named_parts(given))
        if isinstance(given, str | set | frozenset) or not self.parts:
            raise UsageError(f"parts must be a list of names or a dict of name to hr.Fixed, not {given!r}.")
        if self.dtype == "bytes":
            raise UsageError("hr.Concat joins numbers, not bytes.")
        for name in self.parts:
            part = self.parts[name] if named else None
            if not isinstance(name, str) or (named and not (isinstance(part, Fixed) and part.dtype != "bytes")):
                raise UsageError(f"Part {name!r} must be a name, or a name with a numeric hr.Fixed.")
            if part is not None and is_float(part.dtype) and not is_float(self.dtype):
                raise UsageError(f"Part {name!r} is {part.dtype}, which a column of {self.dtype} cannot hold.")
            if part is not None and part.default is not None:
                constant(f"The default of {name!r}", part._default_values(), self.dtype)
        if not named and len(set(self.parts)) < len(self.parts):
            raise UsageError("parts names a feature twice. To repeat one, use a dict and hr.Fixed(..., key=name).")

    def _resolve(self, name: str, survey: Callable[[], Survey]) -> Spec:
        if isinstance(self.parts, dict):
            return self
        seen = survey().features
        widths = {part: max(seen[part].longest, 1) if part in seen else 1 for part in self.parts}
        return replace(self, parts={part: Fixed(self.dtype, (width,)) for part, width in widths.items()})

    def _requests(self, name: str) -> list[Request]:
        return [part._requests(key)[0] for key, part in self.parts.items()]

    def _dense(self, name: str) -> Dense | None:
        parts = []
        for key, part in self.parts.items():
            if part.dtype not in (self.dtype, "int64", "float32"):
                return None
            default = None if part.default is None else constant("default", part._default_values(), self.dtype)
            parts.append(DensePart(part._requests(key)[0], math.prod(part.shape), default))
        return Dense(self.dtype, (sum(part.size for part in parts),), parts)

    def _build(self, name: str, stored: Sequence[Stored], draw_keys: DrawKeys) -> Columns:
        rows, blocks = len(stored[0].present), []
        for (key, part), found in zip(self.parts.items(), stored, strict=True):
            values = part._build(key, [found], draw_keys)[key].reshape(rows, math.prod(part.shape))
            block, changed = convert(values, self.dtype)
            if changed is not None:
                problem = problems.inexact(self.dtype, values[changed][0])
                raise BadRows(np.flatnonzero(changed.any(axis=1)), stored_key(part.key, key), problem)
            blocks.append(block)
        column = empty_array((rows, sum(block.shape[1] for block in blocks)), numpy_dtype(self.dtype))
        return {name: np.concatenate(blocks, axis=1, out=column)}


def _named_parts(parts: Any) -> dict[Any, Any] | list[Any]:
    names = [str(name) if isinstance(name, Integral) else name for name in parts]
    return dict(zip(names, parts.values(), strict=True)) if isinstance(parts, Mapping) else names


@dataclass(frozen=True, repr=False)
class Buffer(Spec):
    """An array stored as its raw little-endian bytes in one byte string: `[B, *shape]`.

    If the first size in `shape` is None it may vary, and the column is a `Ragged`.
    """

    dtype: Any
    shape: Any
    key: str | int | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        self._set(dtype=dtype_name(self.dtype), shape=check_open_shape(self.shape))
        if None in self.shape[1:]:
            raise UsageError(f"Raw bytes do not tell their shape, so only its first size may vary, not {self.shape}.")
        if self.dtype == "bytes":
            raise UsageError('hr.Buffer holds numbers. For the byte string itself, use hr.Fixed("bytes").')

    def _requests(self, name: str) -> list[Request]:
        return [Request(stored_key(self.key, name), "bytes")]

    def _build(self, name: str, stored: Sequence[Stored], draw_keys: DrawKeys) -> Columns:
        key, dtype = stored_key(self.key, name), numpy_dtype(self.dtype)
        strings = one_string_each(stored[0], key)
        varies = self.shape[:1] == (None,)
        inner = self.shape[varies:]
        size, lengths = math.prod(inner) * dtype.itemsize, strings.lengths
        wrong = np.flatnonzero(lengths % size if varies else lengths != size)
        if len(wrong):
            needed = f"{'a multiple of ' * varies}{size}"
            problem = f"holds {lengths[wrong[0]]} bytes, but {self!r} needs {needed}. Check its dtype and shape."
            raise BadRows(wrong, key, problem)
        # NumPy's bools must be 0 or 1.
        flat = strings.values != 0 if self.dtype == "bool" else strings.values.view(dtype)
        values: Array = np.require(flat, requirements=("A", "W")).reshape(-1, *inner)
        return {name: Ragged(values, strings.offsets // size) if varies else values}


@dataclass(frozen=True, repr=False)
class Steps(Spec):
    """A SequenceExample's feature list: a `Ragged` with one entry of `spec`'s column for each step.

    A record without the list has no steps. To `spec`, a step without values is like a record without the feature.
    """

    spec: Any
    key: str | int | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if not (isinstance(self.spec, Spec) or tensorflow_class(self.spec)) or isinstance(self.spec, Steps | Origin):
            raise UsageError(f'hr.Steps takes the spec of one step, such as hr.Fixed("int64"), not {self.spec!r}.')

    def _resolve(self, name: str, survey: Callable[[], Survey]) -> Spec:
        def survey_of_steps() -> Survey:
            return replace(survey(), features=survey().feature_lists, feature_lists={})

        return replace(self, spec=self.spec._resolve(stored_key(self.key, name), survey_of_steps))

    def _names(self, name: str) -> list[str]:
        return list(self.spec._names(name))

    def _requests(self, name: str) -> list[Request]:
        return [request._replace(steps=True) for request in self.spec._requests(stored_key(self.key, name))]

    def _build(self, name: str, stored: Sequence[Stored], draw_keys: DrawKeys) -> Columns:
        steps, key = stored[0].steps, stored_key(self.key, name)
        assert steps is not None
        for request, other in zip(self._requests(name)[1:], stored[1:], strict=True):
            assert other.steps is not None
            if len(uneven := np.flatnonzero(np.diff(other.steps) != np.diff(steps))):
                raise BadRows(uneven, request.key, "has another number of steps than the lists it is joined with.")

        def step_keys() -> Keys:
            records = np.repeat(np.arange(len(steps) - 1), np.diff(steps))
            if self.spec._shares_draws():
                return draw_keys()[records]
            return _native.derive_each(0, draw_keys()[records], np.arange(len(records)) - steps[records])

        by_step = [Stored(each.values, each.offsets, np.diff(each.offsets) > 0) for each in stored]
        # Built under its key, which errors then name, unless that is also the name of an extra column.
        label = name if key in self._names(name)[1:] else key
        try:
            built = self.spec._build(label, by_step, step_keys)
        except BadRows as bad:
            rows = rows_holding(bad.rows, steps)
            problem = f"(step {bad.rows[0] - steps[rows[0]]}) {bad.problem}"
            raise BadRows(rows, bad.feature, problem, corrupt=bad.corrupt) from None
        names = dict(zip(self.spec._names(label), self._names(name), strict=True))
        return {names.get(inner, inner): Ragged(column, steps.copy()) for inner, column in built.items()}

    def _finisher(self, name: str) -> Callable[[Columns], Columns] | None:
        inner = self.spec._finisher(name)
        return None if inner is None else partial(_finish_steps, name, inner)

    def _extra_bytes(self) -> int:
        return int(self.spec._extra_bytes())


def _finish_steps(name: str, finish: Callable[[Columns], Columns], columns: Columns) -> Columns:
    steps = columns[name]
    return {inner: Ragged(column, steps.offsets.copy()) for inner, column in finish({name: steps.values}).items()}


@dataclass(frozen=True)
class Raw:
    """In place of the features: each record's own bytes, as the column "record". `hr.decode` parses them later."""

    def __repr__(self) -> str:
        return "hr.Raw()"
