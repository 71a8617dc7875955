"""The block format of twml and elephant-bird, whose records are usually Thrift DataRecords."""

import hashlib
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from headrace import _native
from headrace._errors import SchemaError
from headrace._features.base import Whole
from headrace._features.datarecord import DataRecordDecoder
from headrace._features.datarecord_infer import resolve_datarecord_features, survey_datarecords
from headrace._features.hashed import Hashed
from headrace._features.infer import Features, Wanted
from headrace._features.specs import Raw
from headrace._features.survey import Survey
from headrace._formats.block_reader import BlockReader
from headrace._formats.format import Decoder, FileSet, Format
from headrace._formats.raw import RawDecoder
from headrace._native.block import MARKER
from headrace._records.source import Chunk, Extent, Span
from headrace._types import Json

_FRAMING = 3
_CHECKED_BYTES = 16 << 10
_FURTHEST_NUMBERED = 1 << 30


class Block(Format):
    def __init__(self, fileset: FileSet) -> None:
        super().__init__(fileset)
        self._reader = BlockReader(fileset, self.damaged)

    @staticmethod
    def recognises(head: bytes) -> bool:
        """Half a marker is proof enough, so that a file whose start is damaged still gets the right error."""
        return MARKER[:8] in head or MARKER[8:] in head

    def _is_plain(self, shard: int) -> bool:
        return self.fileset.encodings[shard].compression == "none"

    def extents(self, shard: int) -> list[Extent]:
        return [Extent(0, self.fileset.files[shard].size, cuttable=self._is_plain(shard))]

    def read(self, spans: Sequence[Span], mark: Json, grain: int) -> Iterator[Chunk]:
        if self._is_plain(spans[0].shard):
            return self._reader.read_spans(spans, mark, grain)
        return self._reader.read_stream(spans[0].shard)

    def _chunks(self, shard: int, size: int) -> Iterator[_native.Records]:
        """All of a file's records, ignoring damage."""
        if self._is_plain(shard):
            chunks = self._reader.scan_long(Span(shard, 0, self.fileset.files[shard].size), None, skip=True, size=size)
        else:
            chunks = self._reader.stream(shard, skip=True, size=size)
        for chunk, *_ in chunks:
            assert isinstance(chunk.records, _native.Records)
            yield chunk.records

    def sample(self, shard: int, size: int) -> _native.Records:
        for records in self._chunks(shard, size):
            if len(records):
                break
        return records

    def weigh(self, sample: Sequence[_native.Records]) -> tuple[int, bytes]:
        digest = hashlib.blake2b(digest_size=8)
        for records in sample:
            digest.update(records.positions.data)
            digest.update(_native.gather_records([records], np.arange(min(len(records), 4)))[0][:4096].data)
        size = sum(int(records.offsets[-1]) for records in sample)
        return _FRAMING + size // max(sum(map(len, sample)), 1), digest.digest()

    def survey(self, records: _native.Records, *, ranges: bool = False) -> Survey:
        return survey_datarecords(records, ranges=ranges)

    def resolve(self, wanted: Wanted, survey: Callable[[], Survey]) -> Features:
        def survey_of_datarecords() -> Survey:
            found = survey()
            # A few are damage, which is reported when they are reached.
            if found.first_foreign is not None and 2 * found.foreign > found.records:
                shard, position = found.first_foreign
                message = (
                    f"{self.place(shard, position)}: the records are not DataRecords. Read their bytes with "
                    ".records(), or with features=hr.Raw()."
                )
                raise SchemaError(message, path=self.fileset.files[shard].path, offset=position)
            return found

        known = [shard for shard, encoding in [*self.fileset.encodings.items()] if encoding.format == "block"]
        if isinstance(wanted, Hashed) and known:
            wanted._check(self.sample(min(known), _CHECKED_BYTES))
        return resolve_datarecord_features(wanted, survey_of_datarecords)

    def decoder(self, features: Features, *, watch: bool) -> Decoder:
        if isinstance(features, Whole):
            decoder: Decoder = features._decoder()
            return decoder
        return RawDecoder() if isinstance(features, Raw) else DataRecordDecoder(features, watch=watch)

    def record_number(self, shard: int, position: int) -> int | None:
        if position > _FURTHEST_NUMBERED:
            return None
        count = 0
        for records in self._chunks(shard, 1 << 20):
            count += (before := int(np.searchsorted(records.positions, position)))
            if before < len(records):
                break
        return count
