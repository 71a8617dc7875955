"""Reads the records of TFRecord files: plain ones by byte ranges, compressed ones as streams."""

import errno
import os
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, repeat
from time import perf_counter
from typing import NamedTuple

from headrace import _limits, _native
from headrace._errors import CorruptDataError
from headrace._formats.format import FileSet
from headrace._records.source import Chunk, Span
from headrace._storage.compression import open_stream
from headrace._storage.files import changed_error
from headrace._storage.remote import Held, RemoteFile, fetch_unverified, verify_all
from headrace._workers.meter import charge
from headrace._workers.threads import ProcessLock

# In the order of the kernel's enums.
_READ, _UNSURE, _MISLEADING = range(3)
_BAD_HEADER, _BAD_PAYLOAD, _TRUNCATED, _TOO_LARGE, _LONG_GAP = range(5)

_GUESS = -1
_CHUNK_BYTES = 1 << 20
_STRICT_GAP = 1 << 20  # where damage is an error anyway, sampling and walking do not look far past it
_RECORDS_PAST_RANGE, _MOST_BYTES_PAST_RANGE = 11, 2 << 20  # its last record, and those that confirm a guess
_PROBLEMS = {
    _BAD_HEADER: "the checksum of the record's length is wrong",
    _BAD_PAYLOAD: "the checksum of the record's data is wrong",
    _TRUNCATED: "the file is truncated inside this record",
}
_UNRECOGNISED = (
    "the file does not start like any format or compression that can be read. If it is not data, leave it out with "
    "pattern=; if you passed compression= or format=, check them"
)

Damage = tuple[int, int, int, int]
Range = tuple[int, int, int, int]  # shard, start, stop, first record or `_GUESS`
ReadInto = Callable[[int, memoryview], int]


class Scan(NamedTuple):
    records: _native.Records
    damage: list[Damage]
    done: int  # ranges read without remark
    verdict: int  # on the range after those
    end: int  # where the record after the last range starts


class TFRecordReader:
    def __init__(self, fileset: FileSet, damaged: Callable[[int, int, str], CorruptDataError]) -> None:
        self._fileset, self._damaged = fileset, damaged
        self._bounds = _limits.RECORD_BYTES.value, _limits.GAP_BYTES.value if fileset.skip_damage else _STRICT_GAP
        self.slack = 4096
        self.record_bytes = 0  # on average
        self.nested = False  # payloads embed TFRecords, as every rank knows, so no range is guessed
        self._nested_shards: set[int] = set()  # the same, as found by this process alone
        self._walked: dict[int, list[int]] = {}  # by shard: the first record at or past each step
        self._walking: dict[int, ProcessLock] = {}

    def scan(
        self, ranges: Sequence[Range], *, skip: bool, horizon: int = 0, via: Sequence[ReadInto | None] = ()
    ) -> Scan:
        """Reads ranges, up to the first that needs attention. `via` has what stands in for each remote file."""
        files, requests = self._fileset.files, []
        for (shard, start, stop, first), read_into in zip(ranges, chain(via, repeat(None)), strict=False):
            file = files[shard]
            source = (read_into or file.read_into) if file.remote else (os.fsencode(file.path), int(file.version))
            requests.append((source, file.size, shard, start, stop, first))
        began = perf_counter()
        try:
            *found, waited = _native.read_tfrecord_ranges(requests, horizon, self.slack, skip, *self._bounds)
        except OSError as error:
            raise (changed_error(error.filename) if error.errno == errno.ESTALE else error) from None
        charge("storage", waited)
        charge("checksum", perf_counter() - began - waited)
        return Scan(*found)  # type: ignore[arg-type]

    def read_spans(self, spans: Sequence[Span], mark: int | None, grain: int) -> Iterator[Chunk]:
        if len(spans) == 1 and (mark is not None or spans[0].stop - spans[0].start > max(grain, _CHUNK_BYTES)):
            yield from self._read_long(spans[0], mark, grain)
            return
        pending = [(span.shard, span.start, span.stop, self._first(span.shard, span.start)) for span in spans]
        horizon = 0 if self.nested else grain
        held = self._fetch(pending, horizon)
        while pending:
            via = [each and each.read_into for each in held[-len(pending) :]]
            scan = self.scan(pending, skip=self._fileset.skip_damage, horizon=horizon, via=via)
            if held:
                self._verify(held[-len(pending) :][: scan.done + 1])
            del pending[: scan.done]
            if not pending:
                held, via = [], []  # this generator may now wait long for its turn
            realigns = scan.verdict == _MISLEADING and self._check_seam(spans[-len(pending)], scan)
            yield from self._deliver(Chunk(scan.records, realigns=realigns), scan.damage)
            if scan.verdict == _UNSURE:
                shard, start, stop, _ = pending[0]
                pending[0] = (shard, start, stop, self._walk(shard, start))
            elif scan.verdict == _MISLEADING:
                del pending[0]

    @property
    def _margin(self) -> int:
        """How far past its end a range is likely to be read."""
        return self.slack + min(_RECORDS_PAST_RANGE * self.record_bytes, _MOST_BYTES_PAST_RANGE) + 1024

    def _fetch(self, ranges: Sequence[Range], horizon: int) -> list[Held | None]:
        """Asks the store for all ranges at once, each in one piece. Empty if all are local."""
        wanted = {}
        for index, (shard, start, stop, first) in enumerate(ranges):
            if isinstance(file := self._fileset.files[shard], RemoteFile) and first < stop:
                low, high = (start, max(stop, start + horizon)) if first == _GUESS else (first, stop)
                wanted[index] = (file, low, high + self._margin - low)
        if not wanted:
            return []
        began = perf_counter()
        fetched = dict(zip(wanted, fetch_unverified(list(wanted.values())), strict=True))
        charge("storage", perf_counter() - began)
        return [Held(*wanted[index][:2], fetched[index]) if index in wanted else None for index in range(len(ranges))]

    def _verify(self, held: Sequence[Held | None]) -> None:
        began = perf_counter()
        verify_all({each.file for each in held if each})
        charge("storage", perf_counter() - began)

    def _read_long(self, span: Span, mark: int | None, grain: int) -> Iterator[Chunk]:
        shard, skip, horizon = span.shard, self._fileset.skip_damage, 0 if self.nested else grain
        start, first = (span.start, self._first(shard, span.start)) if mark is None else (mark, mark)
        via = [self._fileset.files[shard].in_order(start, span.stop + self._margin).read_into]
        while start < span.stop:
            stop = min(start + _CHUNK_BYTES, span.stop)
            scan = self.scan([(shard, start, stop, first)], skip=skip, horizon=horizon, via=via)
            if scan.verdict == _UNSURE or scan.end == _GUESS:
                first = self._walk(shard, start)
                continue
            realigns = scan.verdict == _MISLEADING and scan.end > span.stop and self._check_seam(span, scan)
            mark = int(scan.records.positions[0]) if len(scan.records) else None
            left = max(span.stop - scan.end, 0) / (span.stop - span.start)
            yield from self._deliver(Chunk(scan.records, mark, left, realigns=realigns), scan.damage)
            start = first = scan.end

    def _first(self, shard: int, start: int) -> int:
        if start == 0:
            return 0
        return self._walk(shard, start) if self.nested or shard in self._nested_shards else _GUESS

    def _walk(self, shard: int, position: int) -> int:
        """The first record at or past `position`, found by following the file from its start."""
        step = max(self._fileset.files[shard].size // 4096, 64 << 10)

        def advance(first: int, stop: int, via: Sequence[ReadInto] = ()) -> int:
            scan = self.scan([(shard, first, stop, first)], skip=True, via=via)
            self._refuse_over_limit(scan.damage)
            return scan.end

        with self._walking.setdefault(shard, ProcessLock()):
            walked = self._walked.setdefault(shard, [0])
            via = [self._fileset.files[shard].in_order(walked[-1], position + self._margin).read_into]
            while len(walked) <= position // step:
                walked.append(advance(walked[-1], len(walked) * step, via))
        return advance(walked[position // step], position)

    def _check_seam(self, span: Span, scan: Scan) -> bool:
        """Handles a record whose payload would pass for records in a later range."""
        self._nested_shards.add(span.shard)
        if scan.end <= span.ordered_until:
            return True
        path = self._fileset.files[span.shard].path
        raise CorruptDataError(
            f"{path}, byte {span.stop}: a record here embeds a long run of TFRecords, which a reader that starts "
            'inside it would take for the real ones. Read whole files: pass partition="files" and, to shuffle, '
            "hr.Shuffle(interleave=16).",
            path=path,
            offset=span.stop,
        )

    def stream(
        self, shard: int, *, skip: bool, size: int = _CHUNK_BYTES
    ) -> Iterator[tuple[Chunk, list[Damage], str | None]]:
        """A compressed file's chunks, each with its damage and, for the last, what went wrong in decompression."""
        file = self._fileset.files[shard]
        stream = open_stream(file, self._fileset.encodings[shard].compression)
        scanner = _native.TFRecordStream(stream.read_into, shard, skip, *self._bounds)
        ended = False
        while not ended:
            records, damage, ended, position = scanner.next(size)
            ended = ended or (bool(damage) and (not skip or damage[-1][0] not in _PROBLEMS))
            problem = stream.problem if ended else None
            if problem and not (damage and damage[-1][0] in (_TRUNCATED, _TOO_LARGE, _LONG_GAP)):
                damage.append((_TRUNCATED, shard, position, len(records)))
            yield Chunk(records, left=1 - stream.consumed / max(file.size, 1)), damage, problem

    def read_stream(self, shard: int) -> Iterator[Chunk]:
        for chunk, damage, problem in self.stream(shard, skip=self._fileset.skip_damage):
            yield from self._deliver(chunk, damage, problem)

    def _deliver(self, chunk: Chunk, damage: list[Damage], cut_by: str | None = None) -> Iterator[Chunk]:
        errors = [self._error(each, cut_by) for each in damage if each[0] in _PROBLEMS]
        skip = self._fileset.skip_damage
        yield chunk._replace(damage=[str(error) for error in errors]) if errors and skip else chunk
        self._refuse_over_limit(damage)
        if errors and not skip:
            raise errors[0]

    def _error(self, damage: Damage, cut_by: str | None = None) -> CorruptDataError:
        kind, shard, position, _ = damage
        problem = _UNRECOGNISED if (kind, position) == (_BAD_HEADER, 0) else _PROBLEMS[kind]
        if cut_by and kind == _TRUNCATED:
            problem = cut_by if position else f"{cut_by}. If you passed compression=, check it"
        return self._damaged(shard, position, problem)

    def _refuse_over_limit(self, damage: list[Damage]) -> None:
        # Never passed over: the record, or those beyond the gap, may well be sound.
        if not damage or damage[-1][0] in _PROBLEMS:
            return
        kind, shard, position, _ = damage[-1]
        if kind == _TOO_LARGE:
            problem = f"the record has too many bytes. {_limits.RECORD_BYTES.advice}"
        elif self._fileset.skip_damage:
            problem = f"too many bytes with no record in them follow the damage here. {_limits.GAP_BYTES.advice}"
        else:
            raise self._error(damage[-2])
        path = self._fileset.files[shard].path
        raise CorruptDataError(f"{path}, byte {position}: {problem}", path=path, offset=position)
