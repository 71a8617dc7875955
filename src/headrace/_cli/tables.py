"""A dataset as Arrow batches that hold everything stored, down to which records lack a feature."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from headrace._adapters.arrow import to_table
from headrace._cli.output import progress, warn_of
from headrace._cli.walk import filled_shards, specs_from, total_bytes, walk_files
from headrace._columns import Ragged
from headrace._decoders.arrow.arrays import to_array
from headrace._decoders.arrow.carried import Carried, carried_schema
from headrace._errors import SchemaError
from headrace._features.base import DrawKeys, Request, Spec, Stored
from headrace._features.feature_ids import id_of
from headrace._features.specs import Steps, VarLen
from headrace._features.survey import Survey
from headrace._formats.parsed import ParsedFormat
from headrace._loading.scan import scan
from headrace._sources.files import FileSource
from headrace._types import Columns


@dataclass(frozen=True, repr=False)
class _AsStored(Spec):
    """A feature's lists, and beside them the flags that tell an absent feature from an empty one."""

    _from_data = True

    request: Request
    single: bool  # each list holds exactly one value

    def _requests(self, name: str) -> list[Request]:
        return [self.request]

    def _build(self, name: str, stored: Sequence[Stored], draw_keys: DrawKeys) -> Columns:
        (found,) = stored
        lists = Ragged(found.values, found.offsets)
        return {name: lists if found.steps is None else Ragged(lists, found.steps), _flags(name): found.present}

    def to_arrow(self, column: Ragged, present: Any) -> Any:
        array = to_array(column.values if self.single else column)
        if present.all():
            return array
        rows = column.offsets[:-1] if self.single else np.arange(len(column))
        return array.take(pa.array(rows, mask=~present))


def _flags(name: str) -> str:
    return f"\ud800{name}"  # no stored name decodes to this


def of_records(source: FileSource, names: list[str] | None) -> Iterator[Any]:
    """It first surveys every record, since a sample could miss a rare feature."""
    shards = filled_shards(source)
    with progress("surveying", total_bytes(source)) as advance:
        survey = walk_files(source, shards, advance).survey
    if not survey.records:
        return iter(())
    inferred = specs_from(source, shards, survey, names)
    if odd := [name for name in inferred if name.encode(errors="replace").decode() != name]:
        raise SchemaError(f"Feature {odd[0]!r} has a name that is not UTF-8. Leave it out by naming the others.")
    specs = {name: _keeping_absence(name, spec, survey) for name, spec in inferred.items()}
    return (
        pa.record_batch({name: _to_arrow(name, spec, columns) for name, spec in specs.items()})
        for columns in scan(source.with_features(specs), bulk=True)
    )


def _keeping_absence(name: str, spec: Spec, survey: Survey) -> Spec:
    if not isinstance(spec, VarLen | Steps):
        return spec
    (request,) = spec._requests(name)
    # A survey of DataRecords knows only ids.
    seen = None if request.steps else survey.features.get(request.key) or survey.features.get(str(id_of(request.key)))
    return _AsStored(request, single=seen is not None and seen.shortest == seen.longest == 1)


def _to_arrow(name: str, spec: Spec, columns: Columns) -> Any:
    if isinstance(spec, _AsStored):
        return spec.to_arrow(columns[name], columns[_flags(name)])
    return to_array(columns[name])


def of_columns(source: FileSource, names: list[str] | None, *, flat: bool) -> Iterator[Any]:
    """With `flat`, each field of a struct is a column of its own. Every file's schema counts, not a sample's."""
    shards, survey = filled_shards(source), Survey()
    if any(isinstance(source.format_of(shard), ParsedFormat) for shard in shards):  # whose records are their schema
        with progress("surveying", total_bytes(source)) as advance:
            survey = walk_files(source, shards, advance).survey
    if flat:
        names = list(specs_from(source, shards, survey, names))
    specs = specs_from(source, shards, survey, names, as_stored=True)
    if schema := carried_schema(specs):
        schema = schema.with_metadata(_agreed_metadata(specs))
        # So that files without rows keep their columns. `Schema.empty_table` fails on some extension types.
        yield pa.table([pa.nulls(0, type) for type in schema.types], schema=schema)
        yield from map(to_table, scan(source.with_features(specs), bulk=True))
    else:
        for _ in scan(source):  # there are no records, or this says what is wrong with them
            pass


def _agreed_metadata(specs: dict[str, Spec]) -> dict[bytes, bytes]:
    each = next(spec.schema_metadata for spec in specs.values() if isinstance(spec, Carried))
    merged = {key: value for metadata in reversed(each) for key, value in metadata.items()}
    # pandas notes each file's own length, and copes when that is wrong.
    disputed = {key for metadata in each for key, value in metadata.items() if merged[key] != value} - {b"pandas"}
    warn_of([f"The files' schemas differ in their metadata {key!r}, so it is left out." for key in sorted(disputed)])
    return {key: value for key, value in merged.items() if key not in disputed}
