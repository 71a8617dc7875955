"""The base of formats whose records name their fields but have no schema, which is inferred from a sample."""

from __future__ import annotations

import warnings
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from headrace import _native
from headrace._decoders.raw import RawDecoder
from headrace._errors import SchemaError
from headrace._features.base import Spec
from headrace._features.infer import Features, Wanted, resolve_features
from headrace._features.specs import Raw
from headrace._features.survey import Seen, Survey, combine
from headrace._formats.format import Decoder
from headrace._formats.framed import FramedContainer

if TYPE_CHECKING:  # these import pyarrow
    from headrace._decoders.parsed.decoder import Parser
    from headrace._decoders.parsed.shape import Shape


class ParsedFormat(FramedContainer):
    TABULAR = True
    _left_out = False  # a field was, with a warning, and is not to be reported again as a new one

    @abstractmethod
    def shape_of(self, records: _native.Records) -> Shape:
        """Of the records of one file that can be parsed."""

    @abstractmethod
    def parser(self, wanted: dict[str, Any], features: dict[str, Spec] | None, *, watch: bool) -> Parser:
        """`wanted` has the Arrow types of the names that `features` ask for, or without them, of whole columns."""

    def columns_in(self, shape: Shape, names: list[str] | None) -> Shape:
        """The columns to infer, from the shape of several files' records."""
        return shape

    @property
    def _names(self) -> set[str]:
        return {*self.fileset.named, *self.fileset.tested}

    def survey(self, records: _native.Records, *, ranges: bool = False) -> Survey:
        if not len(records):
            return Survey()
        shape = self.shape_of(records).narrowed(self._names)
        return replace(self.survey_columns(records, self.columns_in(shape, None), ranges=ranges), shape=shape)

    def outline(self, sample: _native.Records) -> Survey:
        """A field of several kinds is no column, but a spec may still name it."""
        found = self.survey(sample)
        leaves = self.columns_in(found.shape, list(found.shape.fields)).leaves() if found.shape else ()
        mixed = {leaf.name: Seen(frozenset(), 0, 0, 0) for leaf in leaves if leaf.shape.conflict}
        return replace(found, features=mixed | found.features)

    def survey_columns(self, records: _native.Records, columns: Shape, *, ranges: bool) -> Survey:
        from headrace._decoders.arrow.survey import survey_table
        from headrace._decoders.parsed.decoder import table_of

        parser = self.parser({each.name: each.type for each in _fields(columns)}, None, watch=False)
        parsed, bad = parser.parse_all([records], np.arange(len(records)), all_faults=True)
        found = combine(survey_table(table_of(batch), ranges=ranges) for batch in parsed.batches)
        if bad is not None:
            first = int(records.shards[bad.rows[0]]), int(records.positions[bad.rows[0]])
            found = replace(found, foreign=len(bad.rows), first_foreign=first)
        return replace(found, records=len(records))

    def resolve(self, wanted: Wanted, survey: Callable[[], Survey]) -> Features:
        import pyarrow as pa

        from headrace._decoders.arrow.infer import infer_from_schemas, nulls_in

        if not (wanted is None or isinstance(wanted, list)):
            return resolve_features(wanted, survey)
        fileset, found, shards = self.fileset, survey(), self.fileset.sampled()
        shape = found.shape and found.shape.narrowed(self._names)  # only some files may have shown a named key
        if shape and (problem := shape.conflict):
            path = fileset.files[shards[0]].path
            raise SchemaError(f"{path}: the records hold {problem}. Name those that you need in features=.", path=path)
        if shape is None or not shape.fields:  # any bad records are reported when they are read
            return infer_from_schemas({}, wanted, as_stored=False) or self._anything(found)
        columns = self.columns_in(shape, wanted)
        self._report(columns, wanted, fileset.files[shards[0]].path)
        schema = pa.schema(_fields(columns))
        schemas = {
            fileset.files[each].path: fileset.partitions.add_fields(schema, each, wanted or ()) for each in shards
        }
        nulls, folders = nulls_in(replace(found, records=found.records - found.foreign)), fileset.partitions
        nulls = nulls._replace(rows=nulls.rows - folders.names | folders.incomplete)
        return infer_from_schemas(schemas, wanted, as_stored=fileset.as_stored, nulls=nulls)

    def _anything(self, found: Survey) -> Features:
        if found.records > found.foreign:
            raise SchemaError(f"None of the {found.records:,} records sampled has any field. Declare the features.")
        return {}

    def _report(self, columns: Shape, names: list[str] | None, path: str) -> None:
        for leaf in columns.leaves():
            if names is not None and not any(f"{leaf.name}.".startswith(f"{name}.") for name in names):
                continue
            if leaf.shape.note:
                warnings.warn(f"{path}: column {leaf.name!r} {leaf.shape.note}", stacklevel=1)
            if leaf.shape.conflict is None:
                continue
            problem = f"{path}: field {leaf.name!r} holds {leaf.shape.conflict}"
            if leaf.listed and leaf.name not in (names or ()):  # as a tuple does, which no spec could read either
                self._left_out = True
                warnings.warn(f"{problem} in its lists, so it is left out.", stacklevel=1)
            else:
                advice = "Give it a spec, which makes the others bad records, or leave it out by naming the features."
                raise SchemaError(f"{problem}. {advice}", path=path, feature=leaf.name)

    def decoder(self, features: Features, *, watch: bool) -> Decoder:
        if isinstance(features, Raw):
            return RawDecoder()
        if not isinstance(features, dict):
            raise SchemaError(f"{features!r} reads block files, not {self.TITLE} files. Name columns in features=.")
        from headrace._decoders.parsed.decoder import ParsedDecoder, is_carried, wanted_types

        watch = watch and not self._left_out
        parser = self.parser(wanted_types(features), None if is_carried(features) else features, watch=watch)
        return ParsedDecoder(parser, features, self.fileset.partitions, watch=watch)


def _fields(columns: Shape) -> list[Any]:
    return list(columns.type() or ()) if columns.fields else []
