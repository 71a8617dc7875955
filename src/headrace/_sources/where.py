"""Files with `where=`. It rules out files by their partition folders, and records by the columns that it names."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from headrace._columns import Ragged
from headrace._decoders.arrow.arrays import to_array
from headrace._errors import SchemaError
from headrace._features.feature_ids import id_of
from headrace._features.specs import Fixed, VarLen
from headrace._formats.condition import Condition
from headrace._records.refs import places_of
from headrace._records.source import Decoded, ShardTable
from headrace._sources.files import FileSource
from headrace._types import Array, Column, Ints


class FilteredSource(FileSource):
    """A file that cannot match weighs nothing, so it keeps its place in the list and is never opened."""

    def __init__(self, where: Condition, *arguments: Any) -> None:
        self.where = where
        super().__init__(*arguments)
        self.fileset.where = where
        self._stored = [name for name in where.columns if name not in self._folders.column_names]
        self.skips |= bool(self._stored)

    def __reduce__(self) -> tuple[Any, ...]:
        return FilteredSource, (self.where, *self._arguments), *super().__reduce__()[2:]

    def _alike(self, **changes: Any) -> "FilteredSource":
        return FilteredSource(self.where, *self._arguments._replace(**changes))

    @cached_property
    def _folders(self) -> Any:
        """A row for each file, with the folders that the condition names. A table needs some column to have rows."""
        partitions, count = self.fileset.partitions, len(self.fileset.files)
        table = pa.table({"": pa.nulls(count)})
        for name in filter(partitions.is_everywhere, self.where.columns):
            texts = pa.array([partitions.of(shard)[name] for shard in range(count)], pa.string())
            table = table.append_column(name, texts if partitions.dtype(name) == "bytes" else texts.cast(pa.int64()))
        return table

    def shards(self) -> ShardTable:
        def narrowed(table: ShardTable) -> ShardTable:
            folders = set(self._folders.column_names)
            implied = self.where.implied(lambda term: folders.issuperset(term.columns))
            wanted = True if implied is None or not table.names else self.where.holds(self._folders, implied)
            counts = None if table.counts is None else table.counts * wanted
            # What is counted is what is read, and that leaves out some row groups.
            versions = [f"{version} {self.where.digest}" for version in table.versions or ()]
            return replace(table, weights=table.weights * wanted, counts=counts, versions=versions)

        whole = super().shards()
        return self._memo.once("matching", lambda: narrowed(whole))

    def _filled(self) -> Ints:
        """If no file can match, one still shows what the columns are."""
        matching = super()._filled()
        return matching if len(matching) else np.flatnonzero(super().shards().weights)[:1]

    def decode(self, chunks: list[Any], refs: Ints, key: int) -> Decoded:
        if not self._stored or not len(refs):
            return super().decode(chunks, refs, key)
        judged, holds, notes = self._judge(chunks, refs)
        matching, filtered = judged[holds], judged[~holds]
        columns, kept, warnings, _ = super().decode(chunks, refs[matching], key)
        return Decoded(columns, matching if kept is None else matching[kept], [*notes, *warnings], filtered)

    def _judge(self, chunks: list[Any], refs: Ints) -> tuple[Ints, Array, list[str]]:
        """Which of the refs are not passed over as bad, whether the condition holds for each of those, and warnings."""
        source, single = self._memo.once("judge", self._source_of_columns)
        for chunk in chunks:
            source.format_of(int(chunk.shards[0]))
        decoded = source._decoder.decode_what_fits(chunks, refs, 0)[0]
        rows = np.arange(len(refs)) if decoded.kept is None else decoded.kept
        arrays = {
            name: _single(name, column) if name in single else to_array(column)
            for name, column in decoded.columns.items()
        }
        if folders := self._folders.column_names[1:]:
            shards = places_of(chunks, refs[rows])[0]
            arrays |= {name: self._folders[name].take(shards) for name in folders}
        return rows, self.where.holds(pa.table(arrays)), list(decoded.warnings)

    def _source_of_columns(self) -> tuple[FileSource, set[str]]:
        """One that decodes what the condition names from any record, and those of its lists that are single values."""
        try:
            specs = self.with_features(self._stored, as_stored=True).features()
        except SchemaError as error:
            raise SchemaError(f"For where={self.where.expression}: {error}", feature=error.feature) from None
        assert isinstance(specs, dict)
        # A record may lack any feature. A DataRecord does so to say that a bool is false, so that one stays as it is.
        lenient = {
            name: VarLen(spec.dtype, key=spec.key, _strict=True)
            for name, spec in specs.items()
            if isinstance(spec, VarLen) or (isinstance(spec, Fixed) and spec.dtype != "bool")
        }
        source = self.with_features(specs | lenient, as_stored=True)
        source._memo["warned"] = None  # the names are those that were found
        return source, set(filter(self._is_single, lenient))

    def _is_single(self, name: str) -> bool:
        features = self.survey().features
        seen = features.get(name) or features.get(str(id_of(name)))
        return seen is None or seen.longest <= 1


def _single(name: str, column: Column) -> Any:
    """A record without a value has a null."""
    assert isinstance(column, Ragged)
    if (longest := column.lengths.max(initial=0)) > 1:
        raise SchemaError(
            f"where= takes feature {name!r} for one value, as in the records sampled, but a record has {longest}. Use "
            "the loader's filter= for it.",
            feature=name,
        )
    return to_array(column.values).take(pa.array(column.offsets[:-1], mask=column.lengths == 0))
