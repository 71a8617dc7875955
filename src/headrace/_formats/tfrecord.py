"""The TFRecord format."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from typing import cast

import numpy as np

from headrace import _native
from headrace._errors import SchemaError
from headrace._features.base import Whole
from headrace._features.example import ExampleDecoder
from headrace._features.infer import Features, Wanted, resolve_features
from headrace._features.specs import Raw
from headrace._features.survey import Survey, survey_examples
from headrace._formats.format import Decoder, FileSet, Format
from headrace._formats.raw import RawDecoder
from headrace._formats.tfrecord_reader import TFRecordReader
from headrace._records.source import Chunk, Extent, Span
from headrace._types import Json

_FRAMING = 16
_FURTHEST_NUMBERED = 1 << 30


class TFRecord(Format):
    def __init__(self, fileset: FileSet) -> None:
        super().__init__(fileset)
        self._reader = TFRecordReader(fileset, self.damaged)

    @staticmethod
    def recognises(head: bytes) -> bool:
        return _native.is_tfrecord_header(head)

    def _is_plain(self, shard: int) -> bool:
        return self.fileset.encodings[shard].compression == "none"

    def extents(self, shard: int) -> list[Extent]:
        return [Extent(0, self.fileset.files[shard].size, cuttable=self._is_plain(shard))]

    def read(self, spans: Sequence[Span], mark: Json, grain: int) -> Iterator[Chunk]:
        if self._is_plain(spans[0].shard):
            return self._reader.read_spans(spans, mark, grain)
        return self._reader.read_stream(spans[0].shard)

    def sample(self, shard: int, size: int) -> _native.Records:
        if self._is_plain(shard):
            return self._reader.scan([(shard, 0, size, 0)], skip=True).records
        records = next(self._reader.stream(shard, skip=True, size=size))[0].records
        assert isinstance(records, _native.Records)
        return records

    def weigh(self, sample: Sequence[_native.Records]) -> tuple[int, bytes]:
        count = sum(map(len, sample))
        weight = _FRAMING + sum(int(records.offsets[-1]) for records in sample) // max(count, 1)
        # Enough to finish a range's last record, and for small records to check the eight after it.
        self._reader.slack = max(min(10 * weight, 16 << 10), min(weight, 64 << 10), 1024)
        self._reader.record_bytes = weight
        self._reader.nested = any(map(_native.embeds_tfrecords, sample))
        digest = hashlib.blake2b(digest_size=8)
        for records in sample:
            digest.update(records.offsets.data)
            digest.update(_native.gather_records([records], np.arange(min(len(records), 4)))[0][:4096].data)
        return weight, digest.digest()

    def survey(self, records: _native.Records, *, ranges: bool = False) -> Survey:
        return survey_examples(records, ranges=ranges)

    def resolve(self, wanted: Wanted, survey: Callable[[], Survey]) -> Features:
        def survey_of_examples() -> Survey:
            found = survey()
            # A few are damage, which is reported when they are reached.
            odd_file = None if self.fileset.skip_damage else found.foreign_file
            if foreign := (found.first_foreign if 2 * found.foreign > found.records else odd_file):
                shard, position = foreign
                raise SchemaError(
                    f"{self.place(shard, position)}: the records are not Examples or SequenceExamples. Read their "
                    "bytes with .records(), or with features=hr.Raw(), or leave the file out with pattern=.",
                    path=self.fileset.files[shard].path,
                    offset=position,
                )
            return found

        return resolve_features(wanted, survey_of_examples)

    def decoder(self, features: Features, *, watch: bool) -> Decoder:
        if isinstance(features, Whole):
            return cast(Decoder, features._decoder())
        return RawDecoder() if isinstance(features, Raw) else ExampleDecoder(features, watch=watch)

    def record_number(self, shard: int, position: int) -> int | None:
        if position > _FURTHEST_NUMBERED:
            return None
        count = 0
        if self._is_plain(shard):
            start = 0
            while start < position:
                scan = self._reader.scan([(shard, start, min(start + (4 << 20), position), start)], skip=True)
                if scan.end <= start:
                    return None
                count, start = count + len(scan.records), scan.end
            return count
        for chunk, _, _ in self._reader.stream(shard, skip=True):
            count += (before := int(np.searchsorted(chunk.records.positions, position)))
            if before < len(chunk.records):
                break
        return count
