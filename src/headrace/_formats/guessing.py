"""The base of containers with no index, whose readers guess where the first record of a range starts.

A guess stands if the records from there run clean to a horizon. If not, the file is walked from its start. A payload
may embed records that would pass that test, so the reader of the record that holds them checks the seam too.
"""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import ClassVar, NamedTuple

from headrace import _native
from headrace._errors import CorruptDataError
from headrace._formats.container import Container, Damage, Scanned
from headrace._formats.format import FileSet
from headrace._native import RangeVerdict
from headrace._records.source import Chunk, Span
from headrace._storage.files import File
from headrace._types import Json
from headrace._workers.threads import ProcessLock

GUESS = -1

Range = tuple[int, int, int, int]  # shard, start, stop, first record or `GUESS`


class RangesRead(NamedTuple):
    records: _native.Records
    damage: list[Damage]
    done: int  # ranges read without remark
    verdict: RangeVerdict  # on the range after those
    end: int  # where the record after the last range starts


class GuessingContainer(Container):
    """A kernel reads the ranges of plain files, in `read_ranges`, so `scan` sees only streams."""

    RECORDS: ClassVar[str]  # what messages call them

    def __init__(self, fileset: FileSet) -> None:
        super().__init__(fileset)
        self.nested = False  # payloads embed records, as every rank knows, so no range is guessed
        self._nested_shards: set[int] = set()  # the same, as found by this process alone
        self._walked: dict[int, list[int]] = {}  # by shard: the first record at or past each step
        self._walking: dict[int, ProcessLock] = {}

    @abstractmethod
    def read_ranges(
        self, ranges: Sequence[Range], files: Sequence[File], *, skip: bool, horizon: int = 0
    ) -> RangesRead:
        """Reads ranges, each through its file, up to the first that needs attention.

        `horizon` is the longest range that any reader guesses in, or 0 if none does.
        """

    def scan_short(self, spans: Sequence[Span], grain: int) -> Iterator[Scanned]:
        pending = [(span.shard, span.start, span.stop, self._first(span.shard, span.start)) for span in spans]
        horizon = 0 if self.nested else grain
        files = [self.fileset.files[span.shard] for span in spans]
        if self.bytes.remote:
            files = self.bytes.fetch([self._likely_read(*each, horizon) for each in pending])
        while pending:
            scan = self.read_ranges(pending, files, skip=self.fileset.skip_damage, horizon=horizon)
            misleading = scan.verdict is RangeVerdict.MISLEADING
            del pending[: scan.done], files[: scan.done]
            realigns = misleading and self._check_seam(spans[-len(pending)], scan.end)
            yield Scanned(Chunk(scan.records, realigns=realigns), scan.damage)
            if misleading:
                del pending[0], files[0]
            elif scan.verdict is RangeVerdict.UNSURE:
                shard, start, stop, _ = pending[0]
                pending[0] = (shard, start, stop, self._walk(shard, start))

    def scan_long(self, span: Span, mark: Json, grain: int, *, skip: bool, size: int) -> Iterator[Scanned]:
        shard, horizon = span.shard, 0 if self.nested else grain
        start, first = (span.start, self._first(shard, span.start)) if mark is None else (mark, mark)
        files = [self.fileset.files[shard].in_order(max(start - self.margins[0], 0), span.stop + self.margins[1])]
        while start < span.stop:
            stop = min(start + size, span.stop)
            scan = self.read_ranges([(shard, start, stop, first)], files, skip=skip, horizon=horizon)
            if scan.verdict is RangeVerdict.UNSURE or scan.end == GUESS:
                first = self._walk(shard, start)
                continue
            misleading = scan.verdict is RangeVerdict.MISLEADING and scan.end > span.stop
            realigns = misleading and self._check_seam(span, scan.end)
            mark = int(scan.records.positions[0]) if len(scan.records) else None
            left = max(span.stop - scan.end, 0) / (span.stop - span.start)
            yield Scanned(Chunk(scan.records, mark, left, realigns=realigns), scan.damage)
            start = first = scan.end

    def _likely_read(self, shard: int, start: int, stop: int, first: int, horizon: int) -> tuple[int, int, int]:
        if first == GUESS:
            return shard, max(start - self.margins[0], 0), max(stop, start + horizon) + self.margins[1]
        return shard, first, stop + self.margins[1] if first < stop else first

    def _first(self, shard: int, start: int) -> int:
        if start == 0:
            return 0
        return self._walk(shard, start) if self.nested or shard in self._nested_shards else GUESS

    def _walk(self, shard: int, position: int) -> int:
        """The first record at or past `position`, found by following the file from its start."""
        file = self.fileset.files[shard]
        step = max(file.size // 4096, 64 << 10)

        def advance(first: int, stop: int, through: File) -> int:
            scan = self.read_ranges([(shard, first, stop, first)], [through], skip=True)
            self.refuse(scan.damage)
            return scan.end

        with self._walking.setdefault(shard, ProcessLock()):
            walked = self._walked.setdefault(shard, [0])
            ahead = file.in_order(walked[-1], position + self.margins[1])
            while len(walked) <= position // step:
                walked.append(advance(walked[-1], len(walked) * step, ahead))
        return advance(walked[position // step], position, file)

    def _check_seam(self, span: Span, end: int) -> bool:
        """Handles a record, up to `end`, whose payload would pass for records in a later range."""
        self._nested_shards.add(span.shard)
        if end <= span.ordered_until:
            return True
        path = self.fileset.files[span.shard].path
        raise CorruptDataError(
            f"{path}, byte {span.stop}: a record here embeds a long run of {self.RECORDS}, which a reader that starts "
            'inside it would take for the real ones. Read whole files: pass partition="files" and, to shuffle, '
            "hr.Shuffle(interleave=16).",
            path=path,
            offset=span.stop,
        )
