"""A list of files as a source. Each file is probed when first needed, and handed to its format."""

import threading
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from itertools import groupby
from typing import Any, TypeVar

import numpy as np

from headrace._errors import CorruptDataError, DataError, SchemaError
from headrace._features.base import BadRows
from headrace._features.finish import finisher_for
from headrace._features.infer import Features, Wanted
from headrace._features.survey import Survey, combine
from headrace._formats.csv_options import CSV
from headrace._formats.detect import FORMATS
from headrace._formats.folder_columns import decoder_with_folders, resolve_with_folders
from headrace._formats.format import Decoder, FileSet, Format
from headrace._formats.stray import STRAY, Stray
from headrace._order.rules import Rules
from headrace._records.refs import ROW_MASK, decode_by_owner, record_keys
from headrace._records.source import Chunk, Decoded, Extent, Profile, RecordSet, ShardTable, Span
from headrace._sources.encodings import Detector
from headrace._sources.origins import decoder_with_origins
from headrace._sources.parts import ShardPart, digest_of, narrowed
from headrace._sources.remains import Remains
from headrace._sources.unmatched import NameCheck
from headrace._storage.files import File
from headrace._types import Columns, Ints, Json
from headrace._workers.cpus import parallel_map, probe_all

T = TypeVar("T")

_SURVEY_FILES, _SURVEY_BYTES = 32, 4 << 20
_PICKLED = ("features", "warned")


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
        self._arguments = (files, wanted, format, compression, skip_damage, given, as_stored, parts)
        self._wanted, self._compression, self._parts = wanted, compression, parts
        self._format, csv = ("csv", format) if isinstance(format, CSV) else (format, CSV())
        self._inferred = wanted is None or isinstance(wanted, list)
        self.fileset = FileSet(files, skip_damage, {}, given, as_stored, self.features, self._sampled)
        self.fileset.csv, self.fileset.named = csv, _stored_names(wanted)
        self.remote = any(file.remote for file in files)
        self.skips = skip_damage
        self._lock = threading.RLock()
        self._formats: dict[str, Format] = {}
        self._known: dict[Any, Any] = {}
        self._numbers: Ints | None = None
        self._profiled = self._spread(Rules.PROFILE_FILES)
        self._detector = Detector(files, self._format, compression, self._profiled)
        self._remains = Remains(self._every_chunk, self._decodes)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._arguments, {"_known": {k: v for k, v in self._known.items() if k in _PICKLED}}

    def _alike(self, *arguments: Any) -> "FileSource":
        return FileSource(*arguments)

    def with_features(self, wanted: Wanted, *, as_stored: bool = False) -> "FileSource":
        source = self._alike(self.fileset.files, wanted, *self._arguments[2:6], as_stored, self._parts)
        source.fileset.encodings, source._detector = self.fileset.encodings, self._detector
        source._known |= {name: self._known[name] for name in ("shards", "survey") if name in self._known}
        return source

    def with_files(self, files: Sequence[File]) -> "FileSource":
        """Other files, read with the same features."""
        parts = {id(file): part for file, part in zip(self.fileset.files, self._parts, strict=False)}
        source = self._alike(files, *self._arguments[1:7], [parts[id(file)] for file in files if parts])
        source._known["features"], numbers = self.features(), {id(file): n for n, file in enumerate(self.fileset.files)}
        source._numbers = np.array([numbers.get(id(file), -1) for file in files], np.int64)
        return source

    def alone(self, shard: int) -> "FileSource":
        """One shard, with every column that it has. A fault in another cannot get in its way."""
        source = FileSource(
            [self.fileset.files[shard]], None, *self._arguments[2:6], True, self._parts[shard : shard + 1]
        )
        self.format_of(shard)
        source.fileset.encodings[0] = self.fileset.encodings[shard]
        return source

    def as_stored(self) -> "FileSource":
        """The same records in the same order, for a reader that can take any Arrow type."""
        if not self._inferred:
            return self
        return self._once("as_stored", partial(self.with_features, self._wanted, as_stored=True))

    def _once(self, name: Any, make: Callable[[], T]) -> T:
        if name not in self._known:
            with self._lock:
                if name not in self._known:
                    self._known[name] = make()
        known: T = self._known[name]
        return known

    def _map(self, function: Callable[[int], T], shards: Sequence[int]) -> list[T]:
        return probe_all(function, shards) if self.remote else list(map(function, shards))

    def format_of(self, shard: int) -> Format:
        if shard not in self.fileset.encodings:
            self.fileset.encodings[shard] = self._detector.encoding(shard)
        return self._format_named(self.fileset.encodings[shard].format)

    def recognised(self, shards: Sequence[int]) -> list[int]:
        """Those that show their format. The others say nothing of the dataset's features."""
        self._map(self.format_of, shards)
        encodings = self.fileset.encodings
        return [shard for shard in shards if encodings[shard].format != STRAY and not encodings[shard].guessed]

    def _format_named(self, name: str) -> Format:
        return self._formats.get(name) or self._formats.setdefault(name, FORMATS.get(name, Stray)(self.fileset))

    def shards(self) -> ShardTable:
        def table() -> ShardTable:
            files, read_as = self.fileset.files, f"{self._arguments[2]} {self._compression} {self.fileset.skip_damage}"
            versions = [f"{file.size} {file.version} {read_as}" for file in files]
            table = ShardTable(
                [file.path for file in files], np.array([file.size for file in files], np.int64), None, versions
            )
            return narrowed(table, self._parts, skip=self.fileset.skip_damage) if self._parts else table

        return self._once("shards", table)

    def _spread(self, count: int) -> list[int]:
        """Up to `count` files that are not empty, evenly spaced from the first to the last."""
        filled = np.flatnonzero(self.shards().weights)
        count = min(count, len(filled))
        return [int(filled[index * (len(filled) - 1) // max(count - 1, 1)]) for index in range(count)]

    def _sampled(self) -> list[int]:
        return self.recognised(self._spread(_SURVEY_FILES))

    def _first_format(self) -> Format:
        if self.remote and not self._formats:  # all that are about to be sampled, in one round of requests
            surveyed = self._spread(_SURVEY_FILES) if self._inferred else []
            self.extents(sorted({*self._profiled, *surveyed}))
        first = self.recognised(self._profiled[:1]) or self._sampled()
        return self.format_of(first[0]) if first else self._format_named(self._format or "tfrecord")

    def _samples(self) -> list[tuple[int, RecordSet]]:
        def sample(shard: int) -> tuple[int, RecordSet]:
            return shard, self.format_of(shard).sample(shard, Rules.PROFILE_BYTES)

        return self._once("samples", lambda: self._map(sample, self._profiled))

    def profile(self) -> Profile:
        def measure() -> Profile:
            by_format: dict[Format, list[RecordSet]] = {}
            for shard, records in self._samples():
                stray = isinstance(format := self.format_of(shard), Stray)
                by_format.setdefault(self._format_named("tfrecord") if stray else format, []).append(records)
            weighed = [format.weigh(sample) for format, sample in by_format.items()]
            extents = self.extents([shard for shard, _ in self._samples()])
            open_bytes = max((format.open_bytes(sample) for format, sample in by_format.items()), default=0)
            streams = min(max(Rules.UNCUT_OPEN_BYTES // max(open_bytes, 1), 2), Rules.UNCUT_OPEN)
            return Profile(
                record_weight=max((weight for weight, _ in weighed), default=1),
                interleave=1 if all(extent.cuttable for each in extents for extent in each) else streams,
                digest=b"".join(digest for _, digest in weighed).hex() + digest_of(self._parts),
                open_bytes=open_bytes,
            )

        return self._once("profile", measure)

    def extents(self, shards: Sequence[int]) -> list[list[Extent]]:
        def of(shard: int) -> list[Extent]:
            stored = self.format_of(shard).extents(shard)
            return self._parts[shard].extents(stored, skip=self.fileset.skip_damage) if self._parts else stored

        return self._map(of, shards)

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

    def survey(self) -> Survey:
        """Of the first records of files from all over the list."""

        def survey_files(shards: Sequence[int]) -> Survey:
            size = _SURVEY_BYTES // min(max(len(shards), 1), _SURVEY_FILES)

            def survey_file(shard: int) -> Survey:
                format = self.format_of(shard)
                return format.survey(format.sample(shard, size))

            return combine(parallel_map(survey_file, shards, waits=self.remote))

        def run() -> Survey:
            found, filled = survey_files(self._spread(_SURVEY_FILES)), self._spread(len(self.fileset.files))
            # Compressed shards without records are not empty files, and may be all that the first try met.
            for start in range(0, len(filled) if len(filled) > _SURVEY_FILES else 0, _SURVEY_FILES):
                found = found if found.records else survey_files(filled[start : start + _SURVEY_FILES])
            return found

        return self._once("survey", run)

    def features(self) -> Features:
        def resolve() -> Features:
            format = self._first_format()
            if isinstance(self._wanted, list) and not format.TABULAR:
                return resolve_with_folders(format, self._wanted, self.survey)
            return format.resolve(self._wanted, self.survey)

        return self._once("features", resolve)

    def _decoder(self, format: Format) -> Decoder:
        def make() -> Decoder:
            of_format = format.decoder if format.TABULAR else partial(decoder_with_folders, format)
            decoder = decoder_with_origins(
                partial(of_format, watch=self._wanted is None), self.features(), self._numbers
            )
            if not self._inferred:
                self._once("warned", self._name_check.warn)
            return decoder

        return self._once(format, make)

    @cached_property
    def _name_check(self) -> NameCheck:
        def small() -> list[tuple[Format, Any]]:
            return [(self.format_of(shard), records) for shard, records in self._samples()]

        def large() -> list[tuple[Format, Any]]:
            shards = self._sampled()
            size = _SURVEY_BYTES // max(len(shards), 1)
            return self._map(lambda shard: (self.format_of(shard), self.format_of(shard).sample(shard, size)), shards)

        return NameCheck(self.features(), self.fileset.partitions, small, large)

    def row_bytes(self) -> float:
        self.features()
        for shard, records in self._samples():
            if len(records):
                return self._once("row_bytes", partial(self._decoder(self.format_of(shard)).row_bytes, records))
        return 1.0

    def finisher(self) -> Callable[[Columns], Columns] | None:
        return finisher_for(self.features())

    def decode(self, chunks: list[Any], refs: Ints, key: int) -> Decoded:
        decoded, errors = self._decode_what_fits(chunks, refs, key)
        self._remains.note_decoded(len(refs if decoded.kept is None else decoded.kept), errors[0] if errors else None)
        return decoded

    def _decodes(self, records: RecordSet) -> bool:
        """Whether any of them fits the features."""
        step = max(int(Rules.UNIT_BYTES // max(self.row_bytes(), 1)), 1)
        units = (np.arange(start, min(start + step, len(records))) for start in range(0, len(records), step))
        return any((kept := self._decode_what_fits([records], unit, 0)[0].kept) is None or len(kept) for unit in units)

    def _decode_what_fits(self, chunks: list[Any], refs: Ints, key: int) -> tuple[Decoded, list[DataError]]:
        kept, errors = None, []
        while True:
            live = refs if kept is None else refs[kept]
            try:
                columns, missed = self._decode_rows(chunks, live, key)
            except BadRows as bad:
                error = self._locate(bad, chunks, int(live[bad.rows[0]]))
                if not self.fileset.skip_damage:
                    raise error from None
                errors.append(error)
                kept = np.delete(np.arange(len(refs)) if kept is None else kept, bad.rows)
            else:
                notes = [f"{error} Passed over." for error in errors] + list(map(_missed_warning, missed))
                return Decoded(columns, kept, notes), errors

    def _decode_rows(self, chunks: list[Any], refs: Ints, key: int) -> tuple[Columns, list[str]]:
        def decode(format: Format, chunks: list[Any], refs: Ints) -> tuple[Columns, list[str]]:
            draw_keys = partial(record_keys, chunks, refs, key)
            return self._decoder(format).decode(chunks, refs, draw_keys, all_faults=self.fileset.skip_damage)

        if len(self._formats) == 1 or not chunks:
            return decode(next(iter(self._formats.values())) if chunks else self._first_format(), chunks, refs)
        owners = [self.format_of(int(chunk.shards[0])) for chunk in chunks]
        return decode_by_owner(owners, chunks, refs, lambda owner, chunks, refs, _: decode(owner, chunks, refs))

    def _locate(self, bad: BadRows, chunks: list[RecordSet], ref: int) -> DataError:
        chunk, row = chunks[ref >> 32], ref & ROW_MASK
        shard, position = int(chunk.shards[row]), int(chunk.positions[row])
        format = self.format_of(shard)
        place = format.place(shard, position, numbered=not self.fileset.skip_damage)
        subject = "the record" if bad.feature is None else f"feature {bad.feature!r}"
        inferred = self._inferred and not bad.corrupt
        note = " Its spec was inferred from a sample; pass your own in features=." if inferred else ""
        if bad.feature is not None and not (self._inferred or bad.corrupt):
            note = self._name_check.hint(bad.feature)
        error = CorruptDataError if bad.corrupt else SchemaError
        path, offset = self.fileset.files[shard].path, format.byte_offset(shard, position)
        return error(f"{place}: {subject} {bad.problem}{note}", path=path, offset=offset, feature=bad.feature)


def _stored_names(wanted: Wanted) -> set[str]:
    if isinstance(wanted, dict):
        return {*wanted, *(str(key) for spec in wanted.values() if (key := getattr(spec, "key", None)))}
    return set(wanted) if isinstance(wanted, list) else set()


def _missed_warning(name: str) -> str:
    return (
        f"Feature {name!r} was in none of the records sampled to infer the schema, so it is left out. "
        "To read it, declare it in features=."
    )
