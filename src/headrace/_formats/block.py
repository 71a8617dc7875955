"""The block format of twml and elephant-bird, whose records are usually Thrift DataRecords."""

import hashlib
from array import array
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, cast

import numpy as np

from headrace import _limits, _native
from headrace._decoders.datarecord import DataRecordDecoder
from headrace._decoders.serialized import decoder_for
from headrace._errors import SchemaError
from headrace._features.datarecord_infer import resolve_datarecord_features, survey_datarecords
from headrace._features.hashed import Hashed
from headrace._features.infer import Features, Wanted
from headrace._features.survey import Survey
from headrace._formats.container import CHUNK_BYTES, Container, Damage, Scanned
from headrace._formats.format import Decoder, FileSet
from headrace._formats.reader import Input, for_kernel, reading, waiting
from headrace._native import block as kernel
from headrace._native.block import MARKER, BlockFault
from headrace._records.source import Chunk, Span
from headrace._storage.files import File
from headrace._types import Json
from headrace._workers.threads import ProcessLock

_FRAMING = 3
_CHECKED_BYTES = 16 << 10
_MARGIN = 80 << 10  # how far past its end the kernel usually reads a range of a remote file
_LEAST_SPACING, _MOST_PLACES = 16 << 10, 1 << 21  # so all indexes together take at most 32 MiB
_PROBLEMS = {
    BlockFault.NO_MARKER: "a block should start here, but there is no marker",
    BlockFault.BAD_LENGTH: "the block's length is wrong",
    BlockFault.BAD_VERSION: "the block's version is not 1",
    BlockFault.BAD_HEADER: "the block's header is damaged",
    BlockFault.BAD_RECORD: "this record, or the length of its block, is damaged",
    BlockFault.TRUNCATED: "the file is truncated inside a block",
}

_Place = tuple[int, int]  # a position that reading passes through, and the end of the block that it lies in
_Range = tuple[int, int, int, _Place]  # shard, start, stop, and a place at or before the start
_START = (0, 0)


class _Blocks(NamedTuple):
    records: _native.Records
    damage: list[Damage]
    done: int  # ranges read
    end: _Place


@dataclass
class _Index:
    """The places found so far by hopping through a file from its start."""

    positions: "array[int]" = field(default_factory=lambda: array("q", [0]))
    block_ends: "array[int]" = field(default_factory=lambda: array("q", [0]))
    frontier: _Place = _START
    lock: ProcessLock = field(default_factory=ProcessLock)


class Block(Container):
    TITLE = "block"

    """The kernel reads the ranges of plain files itself, so `scan` sees only compressed ones."""

    def __init__(self, fileset: FileSet) -> None:
        super().__init__(fileset)
        self._max_record = _limits.RECORD_BYTES.value
        self._spacing = max(sum(file.size for file in fileset.files) // _MOST_PLACES, _LEAST_SPACING)
        self._indexes: dict[int, _Index] = {}

    @staticmethod
    def recognises(head: bytes) -> bool:
        """Half a marker is proof enough, so that a file whose start is damaged still gets the right error."""
        return MARKER[:8] in head or MARKER[8:] in head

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
            wanted._check(cast(_native.Records, self.sample(min(known), _CHECKED_BYTES)))
        return resolve_datarecord_features(wanted, survey_of_datarecords)

    def decoder(self, features: Features, *, watch: bool) -> Decoder:
        return decoder_for(features, DataRecordDecoder, watch=watch)

    def scan(self, span: Span, data: Input, mark: Json, *, skip: bool, size: int) -> Iterator[Scanned]:
        stream, ended = kernel.BlockStream(data.readinto, span.shard, skip, self._max_record), False
        while not ended:
            records, damage, ended = stream.next(size)
            yield Scanned(Chunk(records), [_worded(*each) for each in damage])

    def scan_short(self, spans: Sequence[Span], grain: int) -> Iterator[Scanned]:
        pending = [(span.shard, span.start, span.stop, self._place_before(span.shard, span.start)) for span in spans]
        files = self.bytes.fetch([(shard, place[0], stop + _MARGIN) for shard, _, stop, place in pending])
        while pending:
            scan = self._read_ranges(pending, files, skip=self.fileset.skip_damage)
            del pending[: scan.done], files[: scan.done]
            yield Scanned(Chunk(scan.records), scan.damage)

    def scan_long(self, span: Span, mark: Json, grain: int, *, skip: bool, size: int) -> Iterator[Scanned]:
        place: _Place = self._place_before(span.shard, span.start) if mark is None else tuple(mark)
        start = span.start if mark is None else place[0]
        # A sample is given up early, so it is not read far ahead.
        file = self.fileset.files[span.shard].in_order(place[0], span.stop + _MARGIN if size >= CHUNK_BYTES else None)
        # A file that ends too soon is damaged at its very end, which only a range that reaches there reports.
        while True:
            stop = min(start + size, span.stop)
            scan = self._read_ranges([(span.shard, start, stop, place)], [file], skip=skip)
            left = max(span.stop - scan.end[0], 0) / max(span.stop - span.start, 1)
            yield Scanned(Chunk(scan.records, mark, left), scan.damage)
            place, start, mark = scan.end, max(scan.end[0], stop), list(scan.end)
            if stop == span.stop or (start >= span.stop and span.stop < file.size):
                return

    def _read_ranges(self, ranges: Sequence[_Range], files: Sequence[File], *, skip: bool) -> _Blocks:
        """Reads ranges, each through its file, up to the first that is damaged."""
        requests = [(for_kernel(file), file.size, *each) for file, each in zip(files, ranges, strict=True)]
        with waiting(), reading():
            records, damage, done, end = kernel.read_ranges(requests, skip, self._max_record)
        return _Blocks(records, [_worded(*each) for each in damage], done, end)

    def _place_before(self, shard: int, position: int) -> _Place:
        """Records may hold the marker, so the only safe way into a file is to follow its lengths from the start."""
        if position == 0:
            return _START
        index, file = self._indexes.get(shard) or self._indexes.setdefault(shard, _Index()), self.fileset.files[shard]
        with index.lock:
            if index.frontier[0] < position:
                with waiting(), reading():
                    source = for_kernel(file.in_order(index.frontier[0], position + _MARGIN))
                    places, index.frontier = kernel.hop(source, file.size, index.frontier, position, self._spacing)
                index.positions.frombytes(places[0::2].tobytes())
                index.block_ends.frombytes(places[1::2].tobytes())
            at = bisect_right(index.positions, position) - 1
            return index.positions[at], index.block_ends[at]


def _worded(kind: BlockFault, shard: int, position: int) -> Damage:
    if kind is BlockFault.TOO_LARGE:
        return Damage.too_large(shard, position)
    return Damage(shard, position, _PROBLEMS[kind], truncated=kind is BlockFault.TRUNCATED)
