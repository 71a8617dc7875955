"""A list of files as a source. It reads each through its format."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from headrace._features.finish import finisher_for
from headrace._features.infer import Features, Wanted
from headrace._features.survey import Survey
from headrace._formats.csv_options import CSV
from headrace._formats.folder_columns import resolve_with_folders
from headrace._formats.format import FileSet, Format
from headrace._records.source import Chunk, Decoded, Extent, Profile, ShardTable, Span
from headrace._sources.decoding import FileDecoder
from headrace._sources.memo import Memo
from headrace._sources.parts import ShardPart, narrowed
from headrace._sources.probe import Probe
from headrace._sources.remains import Remains
from headrace._storage.files import File
from headrace._types import Columns, Ints, Json


class _Arguments(NamedTuple):
    """Those of `FileSource`, from which others like it are made."""

    files: Sequence[File]
    wanted: Wanted
    format: str | CSV | None
    compression: str | None
    skip_damage: bool
    given: Sequence[str]
    as_stored: bool
    parts: Sequence[ShardPart]


class FileSource:
    def __init__(
        self,
        files: Sequence[File],
        wanted: Wanted,
        format: str | CSV | None,
        compression: str | None,
        skip_damage: bool,
        given: Sequence[str] = (),
        as_stored: bool = False,
        parts: Sequence[ShardPart] = (),
    ) -> None:
        """See `FileSet` for `given` and `as_stored`. `parts` has one for each file, if a catalog lists them."""
        self._arguments = _Arguments(files, wanted, format, compression, skip_damage, given, as_stored, parts)
        self._wanted, self._parts = wanted, parts
        format_name, csv = ("csv", format) if isinstance(format, CSV) else (format, CSV())
        self._inferred = wanted is None or isinstance(wanted, list)
        self.fileset = FileSet(
            files, skip_damage, {}, given, as_stored, self.features, csv=csv, named=_stored_names(wanted)
        )
        self.remote = any(file.remote for file in files)
        self.skips = skip_damage
        self._memo = Memo()
        self._probe = Probe(self.fileset, format_name, compression, parts, self._filled(), self._memo)
        self.fileset.sampled = self._probe.sampled
        self._decoder = FileDecoder(
            self.fileset, self._probe, self._memo, inferred=self._inferred, watch=wanted is None
        )
        self._remains = Remains(self._every_chunk, self._decoder.any_fits)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(self._arguments), self._memo.known("features", "warned")

    def __setstate__(self, known: dict[str, Any]) -> None:
        self._memo.update(known)

    def _alike(self, **changes: Any) -> "FileSource":
        return FileSource(*self._arguments._replace(**changes))

    def with_features(self, wanted: Wanted, *, as_stored: bool = False) -> "FileSource":
        source = self._alike(wanted=wanted, as_stored=as_stored)
        source.fileset.encodings, source._probe.detector = self.fileset.encodings, self._probe.detector
        source._memo.update(self._memo.known("shards", "survey"))
        return source

    def with_files(self, files: Sequence[File]) -> "FileSource":
        """Other files, read with the same features."""
        parts = {id(file): part for file, part in zip(self.fileset.files, self._parts, strict=False)}
        source = self._alike(files=files, parts=[parts[id(file)] for file in files if parts])
        source._memo["features"], numbers = self.features(), {id(file): n for n, file in enumerate(self.fileset.files)}
        source._decoder.numbers = np.array([numbers.get(id(file), -1) for file in files], np.int64)
        return source

    def alone(self, shard: int) -> "FileSource":
        """One shard, with every column that it has. A fault in another cannot get in its way."""
        files, parts = [self.fileset.files[shard]], self._parts[shard : shard + 1]
        source = FileSource(*self._arguments._replace(files=files, wanted=None, as_stored=True, parts=parts))
        self.format_of(shard)
        source.fileset.encodings[0] = self.fileset.encodings[shard]
        return source

    def as_stored(self) -> "FileSource":
        """The same records in the same order, for a reader that can take any Arrow type."""
        if not self._inferred:
            return self
        return self._memo.once("as_stored", partial(self.with_features, self._wanted, as_stored=True))

    def shards(self) -> ShardTable:
        def table() -> ShardTable:
            files, arguments = self.fileset.files, self._arguments
            read_as = f"{arguments.format} {arguments.compression} {arguments.skip_damage}"
            versions = [f"{file.size} {file.version} {read_as}" for file in files]
            table = ShardTable(
                [file.path for file in files], np.array([file.size for file in files], np.int64), None, versions
            )
            return narrowed(table, self._parts, skip=self.fileset.skip_damage) if self._parts else table

        return self._memo.once("shards", table)

    def _filled(self) -> Ints:
        """The shards that may be sampled."""
        return np.flatnonzero(self.shards().weights)

    def format_of(self, shard: int) -> Format:
        return self._probe.format_of(shard)

    def recognised(self, shards: Sequence[int]) -> list[int]:
        return self._probe.recognised(shards)

    def profile(self) -> Profile:
        return self._probe.profile()

    def extents(self, shards: Sequence[int]) -> list[list[Extent]]:
        return self._probe.extents(shards)

    def survey(self) -> Survey:
        return self._probe.survey()

    def read(self, spans: Sequence[Span], mark: Json, grain: int) -> Iterator[Chunk]:
        chunks = self.read_whatever_is_left(spans, mark, grain)
        return (
            self._remains.watch(chunks, [self.fileset.files[span.shard].path for span in spans])
            if self.fileset.skip_damage
            else chunks
        )

    def read_whatever_is_left(self, spans: Sequence[Span], mark: Json, grain: int) -> Iterator[Chunk]:
        """As `read`, but it is no error if all records are passed over."""
        self.profile()
        shard, file = spans[0].shard, self.fileset.files[spans[0].shard]
        if self._parts and not self._parts[shard].is_whole(file.size):
            chunks = self.format_of(shard).read([Span(shard, 0, file.size)], None, 0)
            return self._parts[shard].cut(chunks, file.path, skip=self.fileset.skip_damage)
        groups = [(format, list(alike)) for format, alike in groupby(spans, lambda span: self.format_of(span.shard))]
        if len(groups) == 1:
            return groups[0][0].read(spans, mark, grain)
        return (chunk._replace(mark=None) for format, alike in groups for chunk in format.read(alike, None, grain))

    def _every_chunk(self) -> Iterator[Chunk]:
        for shard in np.flatnonzero(self.shards().weights).tolist():
            for start, stop, _, _ in self.extents([shard])[0]:
                yield from self.read_whatever_is_left([Span(shard, start, stop)], None, 0)

    def features(self) -> Features:
        def resolve() -> Features:
            format = self._probe.first_format(surveys=self._inferred)
            if isinstance(self._wanted, list) and not format.TABULAR:
                return resolve_with_folders(format, self._wanted, self.survey)
            return format.resolve(self._wanted, self.survey)

        return self._memo.once("features", resolve)

    def row_bytes(self) -> float:
        return self._decoder.row_bytes()

    def finisher(self) -> Callable[[Columns], Columns] | None:
        return finisher_for(self.features())

    def decode(self, chunks: list[Any], refs: Ints, key: int) -> Decoded:
        decoded, errors = self._decoder.decode_what_fits(chunks, refs, key)
        self._remains.note_decoded(len(refs if decoded.kept is None else decoded.kept), errors[0] if errors else None)
        return decoded


def _stored_names(wanted: Wanted) -> set[str]:
    if isinstance(wanted, dict):
        return {*wanted, *(str(key) for spec in wanted.values() if (key := getattr(spec, "key", None)))}
    return set(wanted) if isinstance(wanted, list) else set()
