"""Builds the specs' columns from rows of Arrow tables."""

import math
from collections.abc import Iterator
from typing import Any, Protocol

import pyarrow as pa

from headrace import _native
from headrace._decoders.arrow.answers import KEEP_NULLS, Question, absent, answer, questions_of
from headrace._decoders.arrow.borrow import levels_of, single_run
from headrace._decoders.arrow.carried import Carried, carried_schema, check_extensions, decode_carried
from headrace._decoders.arrow.flat import FlatColumns
from headrace._decoders.arrow.leaves import Leaf, by_name, dtype_of, leaves_of, width_of
from headrace._decoders.arrow.table import PARSED, Form, Table
from headrace._errors import SchemaError
from headrace._features import problems
from headrace._features.base import BadRows, DrawKeys, Spec, Stored
from headrace._features.dtypes import numpy_dtype
from headrace._native.arrow import gather
from headrace._records.refs import decode_by_owner
from headrace._types import Columns, Ints

_NO_COLUMNS = Form(pa.schema([]), "", ())


class Unread(Protocol):
    """A sample whose rows are read only on demand."""

    def read(self) -> Iterator[Table]: ...


def stored_keys(features: dict[str, Spec]) -> dict[str, str | None]:
    """The stored names that the features ask for, each with a dtype unless it keeps its own."""
    keys: dict[str, str | None] = {}
    for name, spec in features.items():
        keys |= {name: None} if isinstance(spec, Carried) else {each.key: each.dtype for each in spec._requests(name)}
    return keys


class _Plan:
    """How to decode the tables of one form."""

    def __init__(self, features: dict[str, Spec], form: Form, *, quick: bool) -> None:
        self._features, self._form = features, form
        leaves = by_name(leaves_of(form.schema))
        self._flat = FlatColumns(features if quick else {}, leaves)
        self._general = {
            name: [(question, self._leaf(question.request.key, leaves)) for question in questions_of(name, spec)]
            for name, spec in features.items()
            if name not in self._flat.names
        }
        self._paths = [leaf.path for asked in self._general.values() for _, leaf in asked if leaf is not None]
        used = [*self._flat.sources, *(path[0] for path in self._paths)]
        # Two features of one column must not share memory.
        self._borrows = len(set(used)) == len(used) and all(len(path) == 1 for path in self._paths)

    def _leaf(self, key: str, leaves: dict[str, list[Leaf]]) -> Leaf | None:
        found, path = leaves.get(key), self._form.path
        if found is None or [leaf.name for leaf in found] == [key]:
            return None if found is None else found[0]
        problem = f"several columns are named {key!r}. Rename one, or leave them out."
        if found[0].name != key:
            problem = f"column {key!r} has fields, and a spec reads one of them, such as {found[0].name!r}."
        raise SchemaError(f"{path}: {problem}", path=path, feature=key)

    def _borrow(self, tables: list[Table], refs: Ints) -> tuple[Columns | None, list[Any]] | None:
        if not self._borrows or (run := single_run(refs)) is None:
            return None
        table, rows = tables[run.table], slice(run.start, run.stop)
        if (columns := self._flat.borrow(table, rows)) is None:
            return None
        levels = [
            levels_of(table.batch.column(path[0]), run.start, run.stop, owned=table.owned) for path in self._paths
        ]
        return (columns, levels) if all(levels) else None

    def _gather(self, tables: list[Table], refs: Ints) -> tuple[Columns | None, list[Any]]:
        described, size = self._flat.lay_out(len(refs))
        memory, batches = _native.allocate(size), [table.native for table in tables]
        with_nulls, nulls, levels = gather(batches, refs, described, memory, self._paths)
        return self._flat.columns(memory, len(refs), with_nulls, nulls), levels

    def decode(self, tables: list[Table], refs: Ints, draw_keys: DrawKeys) -> Columns:
        columns, gathered = self._borrow(tables, refs) or self._gather(tables, refs) if len(refs) else ({}, [])
        if columns is None:
            return _Plan(self._features, self._form, quick=False).decode(tables, refs, draw_keys)
        levels = iter(gathered)
        for name, asked in self._general.items():
            stored = [
                absent(question.request, len(refs)) if leaf is None else answer(question, leaf, next(levels), len(refs))
                for question, leaf in asked
            ]
            columns |= self._build(name, asked, stored, draw_keys)
        return dict.fromkeys(self._features) | columns

    def _build(
        self, name: str, asked: list[tuple[Question, Leaf | None]], stored: list[Stored], draw_keys: DrawKeys
    ) -> Columns:
        try:
            return self._features[name]._build(name, stored, draw_keys)
        except BadRows as bad:
            for (request, *_), leaf in asked:
                if request.key == bad.feature and bad.problem == problems.missing(request.dtype):
                    bad.problem = f"{self._absence(leaf)}. {bad.problem.partition('. ')[2]} {KEEP_NULLS}"
            raise

    def _absence(self, leaf: Leaf | None) -> str:
        if self._form.path == PARSED:  # whether the column is there rests on the records beside this one
            return "is missing or null"
        return "is missing: the file has no such column" if leaf is None else "is null"


class TableDecoder:
    def __init__(self, features: dict[str, Spec], *, watch: bool) -> None:
        self._features, self._watch = features, watch
        self._carried = carried_schema(features)
        self._carried_names: list[str] = self._carried.names
        self._plans: dict[Form, _Plan] = {}
        self._checked: set[Form] = set()
        self._units: dict[str, tuple[str | None, str]] = {}

    def decode(
        self, chunks: list[Table], refs: Ints, draw_keys: DrawKeys, *, all_faults: bool = False
    ) -> tuple[Columns, list[str]]:
        def decode(form: Form, tables: list[Table], refs: Ints, rows: Any) -> tuple[Columns, list[str]]:
            missed = list(form.left_out) if self._watch else []
            if self._carried:
                if form not in self._checked:
                    check_extensions(self._carried, form)
                    self._checked.add(form)
                return decode_carried(self._carried, self._carried_names, tables, refs), missed
            return self._plan(form).decode(tables, refs, lambda: draw_keys()[rows]), missed

        if not len(refs):
            return decode(_NO_COLUMNS, [], refs, slice(None))
        return decode_by_owner([table.form for table in chunks], chunks, refs, decode)

    def _plan(self, form: Form) -> _Plan:
        if form not in self._plans:
            self._check_units(form)
            self._plans[form] = _Plan(self._features, form, quick=True)
        return self._plans[form]

    def _check_units(self, form: Form) -> None:
        """A time that is read as an integer is a count of its file's unit, so all files must have the same."""
        times = {leaf.name: dtype_of(leaf.type) for leaf in leaves_of(form.schema) if pa.types.is_temporal(leaf.type)}
        for name, spec in self._features.items() if times else ():
            for key, dtype, *_ in spec._requests(name):
                if key in times and dtype.startswith(("int", "uint")):
                    unit, path = self._units.setdefault(key, (times[key], form.path))
                    if unit != times[key]:
                        raise SchemaError(
                            f"Column {key!r} is {unit} in {path} but {times[key]} in {form.path}, so its values as "
                            f'{dtype} would not compare. Declare it with the finer dtype, such as "{unit}".',
                            path=form.path,
                            feature=key,
                        )

    def row_bytes(self, sample: Table | Unread) -> float:
        """An unread sample is read only if its rows vary in size."""
        widths = [width_of(type) if pa.types.is_primitive(type) else 0 for type in self._carried.types]
        if widths and all(widths):
            return sum(widths)
        denses = [spec._dense(name) for name, spec in self._features.items()]
        size = sum(math.prod(each.shape) * numpy_dtype(each.dtype).itemsize for each in denses if each is not None)
        tables = [] if None not in denses else [sample] if isinstance(sample, Table) else sample.read()
        sizes = [(len(table), table.offsets.item(-1)) for table in tables]
        stored = sum(size for _, size in sizes) / max(sum(rows for rows, _ in sizes), 1)
        return max(size, stored) + sum(spec._extra_bytes() for spec in self._features.values())
