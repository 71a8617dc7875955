"""The base of containers whose records a kernel finds in bytes that are fetched for it: lines, and tar samples."""

import hashlib
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from time import perf_counter
from typing import Protocol

import numpy as np

from headrace import _native
from headrace._formats.container import END, Damage, Scanned
from headrace._formats.guessing import GUESS, GuessingContainer, Range, RangesRead
from headrace._formats.reader import Input
from headrace._formats.stray import no_records
from headrace._limits import RECORD_BYTES
from headrace._native import RangeVerdict
from headrace._native.framing import FrameFault
from headrace._records.source import Chunk, RecordSet, Span
from headrace._storage.files import File
from headrace._types import Json
from headrace._workers.meter import charge

Framed = tuple[_native.Records, list[tuple[FrameFault, int]], int, bool]  # see native/core/framed.h

_LEAST_MARGIN, _MOST_MARGIN = 4 << 10, 2 << 20
_PROBLEMS = {
    FrameFault.BAD_QUOTE: 'a quoted cell does not end with its closing quote. A quote inside one is written twice: ""',
    FrameFault.BAD_HEADER: "a tar header should be here, but its checksum is wrong",
    FrameFault.TRUNCATED: "the file is truncated here: the archive has no end",
}


class Bytestream(Protocol):
    """The part of `Input` that a scan needs."""

    @property
    def problem(self) -> str | None: ...

    def read(self, size: int, after: bytes | memoryview = b"") -> memoryview: ...


class FramedContainer(GuessingContainer):
    FRAMING = 0  # the bytes between one record and the next

    @abstractmethod
    def frame(self, shard: int, data: memoryview, position: int, stop: int, at_end: bool) -> Framed:
        """The records in `data`, which lies at `position`, where one may start."""

    @abstractmethod
    def guess(self, shard: int, file: File, start: int, stop: int, horizon: int) -> int | None:
        """The first record at or past `start`, or any position from `stop` on if none is before. None if unsure."""

    def misleads(self, shard: int, last: _native.Records, stop: int, end: int, horizon: int) -> bool:
        """Whether a guess from `stop` on could land inside a range's last record, which the next follows at `end`."""
        return False

    def scan(self, span: Span, data: Bytestream, mark: Json, *, skip: bool, size: int) -> Iterator[Scanned]:
        held, position, done, limit = memoryview(b""), span.start, False, RECORD_BYTES.value
        while not done:
            asked = len(held) + max(size, len(held))  # doubling, so that a long record is not searched too often
            held = data.read(asked - len(held), after=held)
            cut = len(held) < asked and data.problem is not None
            records, damage, end, done = self._frame(
                span.shard, held, position, span.stop, len(held) < asked and not cut
            )
            held, position = held[end - position :], end
            if cut:
                damage.append(Damage(span.shard, position, "", truncated=True))
            elif len(held) > limit:
                damage.append(Damage.too_large(span.shard, position))
            done = done or cut or len(held) > limit
            yield Scanned(Chunk(records), damage)

    def _frame(
        self, shard: int, data: memoryview, position: int, stop: int, at_end: bool
    ) -> tuple[_native.Records, list[Damage], int, bool]:
        began = perf_counter()
        records, faults, end, done = self.frame(shard, data, position, stop, at_end)
        charge("checksum", perf_counter() - began)
        damage = [Damage(shard, at, _PROBLEMS[kind], truncated=kind is FrameFault.TRUNCATED) for kind, at in faults]
        if damage and not self.fileset.skip_damage:
            records = records.take(np.flatnonzero(records.positions < damage[0].position))
        if len(data) > RECORD_BYTES.value and (sizes := np.diff(records.offsets)).max(initial=0) > RECORD_BYTES.value:
            damage.append(Damage.too_large(shard, int(records.positions[sizes.argmax()])))
        return records, damage, end, done

    def read_ranges(
        self, ranges: Sequence[Range], files: Sequence[File], *, skip: bool, horizon: int = 0
    ) -> RangesRead:
        (shard, start, stop, first), file = ranges[0], files[0]
        if first == GUESS:
            if (guessed := self.guess(shard, file, start, stop, horizon)) is None:
                return RangesRead(no_records(), [], 0, RangeVerdict.UNSURE, GUESS)
            first = guessed if guessed < stop else GUESS
        if not 0 <= first < stop:
            return RangesRead(no_records(), [], 1, RangeVerdict.READ, first)
        data, held, more, done = Input(file, first), memoryview(b""), stop - first + self.margins[1], False
        while not done:
            held = data.read(more, after=held)
            records, damage, end, done = self._frame(shard, held, first, stop, data.position >= file.size)
            if not done and data.position - end > RECORD_BYTES.value:
                return RangesRead(records, [*damage, Damage.too_large(shard, end)], 1, RangeVerdict.READ, end)
            more = len(held)
        if horizon and len(records) and end > stop:
            last = records.take(np.array([len(records) - 1]))
            if self.misleads(shard, last, stop, end, horizon):
                return RangesRead(records, damage, 0, RangeVerdict.MISLEADING, end)
        return RangesRead(records, damage, 1, RangeVerdict.READ, end)

    def sample(self, shard: int, size: int) -> RecordSet:
        """Always as a stream, so that it is the same before and after the margins are set."""
        scans = self.scan(Span(shard, 0, END), self.bytes.open(shard), None, skip=True, size=size)
        return next((chunk.records for chunk, _ in scans if len(chunk.records)), no_records())

    def weigh(self, sample: Sequence[_native.Records]) -> tuple[int, bytes]:
        weight = self.FRAMING + sum(int(records.offsets[-1]) for records in sample) // max(sum(map(len, sample)), 1)
        margin = min(max(3 * weight, _LEAST_MARGIN), _MOST_MARGIN)
        self.margins = margin, margin
        digest = hashlib.blake2b(digest_size=8)
        for records in sample:
            digest.update(records.positions.data)
            digest.update(_native.gather_records([records], np.arange(min(len(records), 4)))[0][:4096].data)
        return max(weight, 1), digest.digest()
