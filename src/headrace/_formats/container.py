"""The base of formats whose files are a run of records: cut into ranges when plain, streamed when compressed."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from headrace._errors import CorruptDataError
from headrace._formats.format import FileSet, Format
from headrace._formats.reader import ByteReader, Input
from headrace._limits import RECORD_BYTES
from headrace._records.source import Chunk, Extent, RecordSet, Span
from headrace._types import Json

CHUNK_BYTES = 1 << 20
END = 1 << 62  # the stop of a span that is a whole stream, whose length is not known

_FURTHEST_NUMBERED = 1 << 30


class Damage(NamedTuple):
    shard: int
    position: int
    problem: str
    truncated: bool = False  # the bytes ended inside a record; if decompression knows why, that is told instead
    refused: bool = False  # the data may be sound but is over a limit, so it is never passed over

    @classmethod
    def too_large(cls, shard: int, position: int) -> "Damage":
        return cls(shard, position, f"the record has too many bytes. {RECORD_BYTES.advice}", refused=True)


class Scanned(NamedTuple):
    chunk: Chunk
    damage: Sequence[Damage] = ()  # met while the chunk was read


class Container(Format):
    """A subclass finds records in bytes, in `scan`. Fetching, decompression, sampling and reporting are done here."""

    margins = (0, 64 << 10)  # how far before and after its span `scan` usually reads

    def __init__(self, fileset: FileSet) -> None:
        super().__init__(fileset)
        self.bytes = ByteReader(fileset)

    @abstractmethod
    def scan(self, span: Span, data: Input, mark: Json, *, skip: bool, size: int) -> Iterator[Scanned]:
        """The records that start in `span`, in one or more chunks of about `size` bytes.

        `data` stands at the span's start, which may lie inside a record, or else at `mark`, the position that a chunk
        gave as its mark. Without `skip`, the records after any damage are not wanted.
        """

    def cuttable(self, shard: int) -> bool:
        return self.bytes.is_plain(shard)

    def extents(self, shard: int) -> list[Extent]:
        return [Extent(0, self.fileset.files[shard].size, self.cuttable(shard))]

    def read(self, spans: Sequence[Span], mark: Json, grain: int) -> Iterator[Chunk]:
        span, skip = spans[0], self.fileset.skip_damage
        if not self.cuttable(span.shard):
            scans = self._scan_stream(span.shard, skip=skip, size=CHUNK_BYTES)
        elif len(spans) == 1 and (mark is not None or span.stop - span.start > max(grain, CHUNK_BYTES)):
            scans = self.scan_long(span, mark, grain, skip=skip, size=CHUNK_BYTES)
        else:
            scans = self.scan_short(spans, grain)
        for chunk, damage in scans:
            errors = [self.damaged(*each[:3]) for each in damage if not each.refused]
            yield chunk._replace(damage=list(map(str, errors))) if errors and skip else chunk
            if errors and not skip:
                raise errors[0]
            self.refuse(damage)

    def refuse(self, damage: Sequence[Damage]) -> None:
        """Raises if any of it is never passed over."""
        for shard, position, problem, _, refused in damage:
            if refused:
                path = self.fileset.files[shard].path
                raise CorruptDataError(f"{path}, byte {position}: {problem}", path=path, offset=position)

    def scan_short(self, spans: Sequence[Span], grain: int) -> Iterator[Scanned]:
        """Spans that are small enough to be fetched all at once."""
        before, after = self.margins
        files = self.bytes.fetch([(span.shard, max(span.start - before, 0), span.stop + after) for span in spans])
        for span in spans:
            data = Input(files.pop(0), span.start)
            for chunk, damage in self.scan(span, data, None, skip=self.fileset.skip_damage, size=CHUNK_BYTES):
                yield Scanned(chunk._replace(mark=None), damage)

    def scan_long(self, span: Span, mark: Json, grain: int, *, skip: bool, size: int) -> Iterator[Scanned]:
        """One span of a file that can be cut, which is fetched as it is read."""
        (before, after), start = self.margins, span.start if mark is None else mark
        # A sample is given up early, so it is not read far ahead.
        data = self.bytes.open(span.shard, max(start - before, 0), span.stop + after if size >= CHUNK_BYTES else None)
        data.seek(start)
        for chunk, damage in self.scan(span, data, mark, skip=skip, size=size):
            left = max(span.stop - data.position, 0) / max(span.stop - span.start, 1)
            yield Scanned(chunk._replace(left=left), damage)

    def _scan_stream(self, shard: int, *, skip: bool, size: int) -> Iterator[Scanned]:
        data, stored, told = self.bytes.open(shard), max(self.fileset.files[shard].size, 1), False

        def explained(position: int) -> Damage:
            advice = "" if position else ". If you passed compression=, check it"
            return Damage(shard, position, f"{data.problem}{advice}", truncated=True)

        for chunk, damage in self.scan(Span(shard, 0, END), data, None, skip=skip, size=size):
            told = told or any(each.truncated for each in damage)
            damage = [explained(each.position) if each.truncated and data.problem else each for each in damage]
            yield Scanned(chunk._replace(mark=None, left=1 - data.consumed / stored), damage)
        if data.problem and not told:
            yield Scanned(Chunk(chunk.records.take(np.arange(0))), [explained(data.position)])

    def scan_file(self, shard: int, size: int) -> Iterator[RecordSet]:
        """All of a file's records, ignoring damage."""
        if self.cuttable(shard):
            scans = self.scan_long(Span(shard, 0, self.fileset.files[shard].size), None, 0, skip=True, size=size)
        else:
            scans = self._scan_stream(shard, skip=True, size=size)
        for chunk, damage in scans:
            yield chunk.records
            if any(each.refused for each in damage):
                return

    def sample(self, shard: int, size: int) -> RecordSet:
        for records in self.scan_file(shard, size):
            if len(records):
                break
        return records

    def record_number(self, shard: int, position: int) -> int | None:
        if position > _FURTHEST_NUMBERED:
            return None
        count = 0
        for records in self.scan_file(shard, CHUNK_BYTES):
            count += (before := int(np.searchsorted(records.positions, position)))
            if before < len(records):
                break
        return count
