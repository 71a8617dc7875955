"""Looks at the starts of files, each when it is first needed, for their formats, extents and first records."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from headrace._features.survey import Survey, combine
from headrace._formats.detect import FORMATS
from headrace._formats.format import FileSet, Format
from headrace._formats.stray import STRAY, Stray
from headrace._order.rules import Rules
from headrace._records.source import Extent, Profile, RecordSet
from headrace._sources.encodings import Detector
from headrace._sources.memo import Memo
from headrace._sources.parts import ShardPart, digest_of
from headrace._types import Ints
from headrace._workers.cpus import parallel_map, probe_all, serial_map

T = TypeVar("T")

_SURVEY_FILES, _SURVEY_BYTES = 32, 4 << 20


class Probe:
    def __init__(
        self,
        fileset: FileSet,
        format: str | None,
        compression: str | None,
        parts: Sequence[ShardPart],
        filled: Ints,
        memo: Memo,
    ) -> None:
        """Samples are taken from the shards in `filled`."""
        self._fileset, self._format, self._parts, self._filled, self._memo = fileset, format, parts, filled, memo
        self._remote = any(file.remote for file in fileset.files)
        self._profiled = self._spread(Rules.PROFILE_FILES)
        self.formats: dict[str, Format] = {}  # those met so far
        self.detector = Detector(fileset.files, format, compression, self._profiled)

    def _map(self, function: Callable[[int], T], shards: Sequence[int]) -> list[T]:
        return probe_all(function, shards) if self._remote else serial_map(function, shards)

    def format_of(self, shard: int) -> Format:
        if shard not in self._fileset.encodings:
            self._fileset.encodings[shard] = self.detector.encoding(shard)
        return self._format_named(self._fileset.encodings[shard].format)

    def recognised(self, shards: Sequence[int]) -> list[int]:
        """Those that show their format. The others say nothing of the dataset's features."""
        self._map(self.format_of, shards)
        encodings = self._fileset.encodings
        return [shard for shard in shards if encodings[shard].format != STRAY and not encodings[shard].guessed]

    def _format_named(self, name: str) -> Format:
        return self.formats.get(name) or self.formats.setdefault(name, FORMATS.get(name, Stray)(self._fileset))

    def _spread(self, count: int) -> list[int]:
        """Up to `count` files that are not empty, evenly spaced from the first to the last."""
        filled, count = self._filled, min(count, len(self._filled))
        return [int(filled[index * (len(filled) - 1) // max(count - 1, 1)]) for index in range(count)]

    def sampled(self) -> list[int]:
        return self.recognised(self._spread(_SURVEY_FILES))

    def first_format(self, *, surveys: bool) -> Format:
        if self._remote and not self.formats:  # all that are about to be sampled, in one round of requests
            surveyed = self._spread(_SURVEY_FILES) if surveys else []
            self.extents(sorted({*self._profiled, *surveyed}))
        first = self.recognised(self._profiled[:1]) or self.sampled()
        return self.format_of(first[0]) if first else self._format_named(self._format or "tfrecord")

    def _samples(self) -> list[tuple[int, RecordSet]]:
        def sample(shard: int) -> tuple[int, RecordSet]:
            return shard, self.format_of(shard).sample(shard, Rules.PROFILE_BYTES)

        return self._memo.once("samples", lambda: self._map(sample, self._profiled))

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

        return self._memo.once("profile", measure)

    def extents(self, shards: Sequence[int]) -> list[list[Extent]]:
        def of(shard: int) -> list[Extent]:
            stored = self.format_of(shard).extents(shard)
            return self._parts[shard].extents(stored, skip=self._fileset.skip_damage) if self._parts else stored

        return self._map(of, shards)

    def small_samples(self) -> list[tuple[Format, RecordSet]]:
        """Those that the profile is measured on."""
        return [(self.format_of(shard), records) for shard, records in self._samples()]

    def large_samples(self) -> list[tuple[Format, RecordSet]]:
        """As large as those of the survey."""
        shards = self.sampled()
        size = _SURVEY_BYTES // max(len(shards), 1)
        return self._map(lambda shard: (self.format_of(shard), self.format_of(shard).sample(shard, size)), shards)

    def survey(self) -> Survey:
        """Of the first records of files from all over the list."""

        def survey_files(shards: Sequence[int]) -> Survey:
            size = _SURVEY_BYTES // min(max(len(shards), 1), _SURVEY_FILES)

            def survey_file(shard: int) -> Survey:
                format = self.format_of(shard)
                return format.survey(format.sample(shard, size))

            return combine(parallel_map(survey_file, shards, waits=self._remote))

        def run() -> Survey:
            found, filled = survey_files(self._spread(_SURVEY_FILES)), self._spread(len(self._fileset.files))
            # Compressed shards without records are not empty files, and may be all that the first try met.
            for start in range(0, len(filled) if len(filled) > _SURVEY_FILES else 0, _SURVEY_FILES):
                found = found if found.records else survey_files(filled[start : start + _SURVEY_FILES])
            return found

        return self._memo.once("survey", run)
