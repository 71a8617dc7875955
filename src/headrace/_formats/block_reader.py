"""Reads the records of block files: plain ones by byte ranges, compressed ones as streams."""

import errno
import os
from array import array
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any, NamedTuple

from headrace import _limits, _native
from headrace._errors import CorruptDataError
from headrace._formats.format import FileSet
from headrace._native import block as kernel
from headrace._records.source import Chunk, Span
from headrace._storage.compression import open_stream
from headrace._storage.files import File, changed_error
from headrace._storage.remote import Held, RemoteFile, fetch_unverified, verify_all
from headrace._types import Json
from headrace._workers.meter import charge
from headrace._workers.threads import ProcessLock

# In the order of the kernel's enum.
_PROBLEMS = (
    "a block should start here, but there is no marker",
    "the block's length is wrong",
    "the block's version is not 1",
    "the block's header is damaged",
    "this record, or the length of its block, is damaged",
    "the file is truncated inside a block",
)
_TRUNCATED, _TOO_LARGE = 5, 6

_CHUNK_BYTES = 1 << 20
_MARGIN = 80 << 10  # how far past its end the kernel usually reads a range of a remote file
_LEAST_SPACING, _MOST_PLACES = 16 << 10, 1 << 21  # so all indexes together take at most 32 MiB

Place = tuple[int, int]  # a position that reading passes through, and the end of the block that it lies in
Range = tuple[int, int, int, Place]  # shard, start, stop, and a place at or before the start
Damage = tuple[int, int, int]  # kind, shard, position
Scanned = tuple[Chunk, list[Damage], str | None]  # with what went wrong in decompression, if anything did
_START = (0, 0)


class Scan(NamedTuple):
    records: _native.Records
    damage: list[Damage]
    done: int  # ranges read
    end: Place


@dataclass
class _Index:
    """The places found so far by hopping through a file from its start."""

    positions: "array[int]" = field(default_factory=lambda: array("q", [0]))
    block_ends: "array[int]" = field(default_factory=lambda: array("q", [0]))
    frontier: Place = _START
    lock: ProcessLock = field(default_factory=ProcessLock)


class BlockReader:
    def __init__(self, fileset: FileSet, damaged: Callable[[int, int, str], CorruptDataError]) -> None:
        self._fileset, self._damaged = fileset, damaged
        self._max_record = _limits.RECORD_BYTES.value
        self._spacing = max(sum(file.size for file in fileset.files) // _MOST_PLACES, _LEAST_SPACING)
        self._indexes: dict[int, _Index] = {}

    def _place_before(self, shard: int, position: int) -> Place:
        """Records may hold the marker, so the only safe way into a file is to follow its lengths from the start."""
        if position == 0:
            return _START
        index, file = self._indexes.get(shard) or self._indexes.setdefault(shard, _Index()), self._fileset.files[shard]
        with index.lock:
            if index.frontier[0] < position:
                with _reading():
                    source = _source(file, file.in_order(index.frontier[0], position + _MARGIN))
                    places, index.frontier = kernel.hop(source, file.size, index.frontier, position, self._spacing)
                index.positions.frombytes(places[0::2].tobytes())
                index.block_ends.frombytes(places[1::2].tobytes())
            at = bisect_right(index.positions, position) - 1
            return index.positions[at], index.block_ends[at]

    def _scan(self, ranges: Sequence[Range], via: Sequence[File | Held], *, skip: bool) -> Scan:
        """Reads ranges, up to the first that is damaged. `via` has what stands in for the file of each."""
        files = self._fileset.files
        requests = [
            (_source(files[shard], through), files[shard].size, shard, start, stop, place)
            for (shard, start, stop, place), through in zip(ranges, via, strict=True)
        ]
        with _reading():
            scan = Scan(*kernel.read_ranges(requests, skip, self._max_record))
            verify_all({each.file for each in via[: scan.done] if isinstance(each, Held)})
            for shard in {shard for shard, *_ in ranges if not files[shard].remote}:
                files[shard].verify()  # the kernel compares only the size
        return scan

    def _fetch(self, ranges: Sequence[Range]) -> list[File | Held]:
        """Asks the store for all ranges at once."""
        via: list[File | Held] = [self._fileset.files[shard] for shard, *_ in ranges]
        wanted = {
            index: (file, place[0], stop + _MARGIN - place[0])
            for index, (file, (_, _, stop, place)) in enumerate(zip(via, ranges, strict=True))
            if isinstance(file, RemoteFile)
        }
        if wanted:
            with _reading():
                for index, data in zip(wanted, fetch_unverified(list(wanted.values())), strict=True):
                    via[index] = Held(*wanted[index][:2], data)
        return via

    def read_spans(self, spans: Sequence[Span], mark: Json, grain: int) -> Iterator[Chunk]:
        if len(spans) == 1 and (mark is not None or spans[0].stop - spans[0].start > max(grain, _CHUNK_BYTES)):
            for chunk, damage, _ in self.scan_long(spans[0], mark, skip=self._fileset.skip_damage):
                yield from self._deliver(chunk, damage)
            return
        pending = [(span.shard, span.start, span.stop, self._place_before(span.shard, span.start)) for span in spans]
        via = self._fetch(pending)
        while pending:
            scan = self._scan(pending, via, skip=self._fileset.skip_damage)
            del pending[: scan.done], via[: scan.done]
            yield from self._deliver(Chunk(scan.records), scan.damage)

    def scan_long(self, span: Span, mark: Json, *, skip: bool, size: int = _CHUNK_BYTES) -> Iterator[Scanned]:
        place: Place = self._place_before(span.shard, span.start) if mark is None else tuple(mark)
        start = span.start if mark is None else place[0]
        # A sample is given up early, so it is not read far ahead.
        via = self._fileset.files[span.shard].in_order(place[0], span.stop + _MARGIN if size >= _CHUNK_BYTES else None)
        # A file that ends too soon is damaged at its very end, which only a range that reaches there reports.
        while True:
            stop = min(start + size, span.stop)
            scan = self._scan([(span.shard, start, stop, place)], [via], skip=skip)
            left = max(span.stop - scan.end[0], 0) / max(span.stop - span.start, 1)
            yield Chunk(scan.records, mark, left), scan.damage, None
            place, start, mark = scan.end, max(scan.end[0], stop), list(scan.end)
            if stop == span.stop or (start >= span.stop and span.stop < self._fileset.files[span.shard].size):
                return

    def stream(self, shard: int, *, skip: bool, size: int = _CHUNK_BYTES) -> Iterator[Scanned]:
        """A compressed file's chunks."""
        file = self._fileset.files[shard]
        stream = open_stream(file, self._fileset.encodings[shard].compression)
        scanner = kernel.Stream(stream.read_into, shard, skip, self._max_record)
        ended, cut = False, False
        while not ended:
            records, damage, ended, position = scanner.next(size)
            cut = cut or any(kind == _TRUNCATED for kind, _, _ in damage)
            if ended and stream.problem and not cut and not (damage and damage[-1][0] == _TOO_LARGE):
                damage.append((_TRUNCATED, shard, position))
            yield Chunk(records, left=1 - stream.consumed / max(file.size, 1)), damage, stream.problem

    def read_stream(self, shard: int) -> Iterator[Chunk]:
        for chunk, damage, problem in self.stream(shard, skip=self._fileset.skip_damage):
            yield from self._deliver(chunk, damage, problem)

    def _deliver(self, chunk: Chunk, damage: list[Damage], cut_by: str | None = None) -> Iterator[Chunk]:
        errors = [
            self._damaged(shard, position, cut_by if cut_by and kind == _TRUNCATED else _PROBLEMS[kind])
            for kind, shard, position in damage
            if kind != _TOO_LARGE
        ]
        skip = self._fileset.skip_damage
        yield chunk._replace(damage=list(map(str, errors))) if skip else chunk
        if len(errors) < len(damage):  # never passed over: the record may well be sound
            _, shard, position = damage[-1]
            path = self._fileset.files[shard].path
            message = f"{path}, byte {position}: the record has too many bytes. {_limits.RECORD_BYTES.advice}"
            raise CorruptDataError(message, path=path, offset=position)
        if errors and not skip:
            raise errors[0]


def _source(file: File, via: File | Held) -> Any:
    """What the kernel reads a file through."""
    return via.read_into if file.remote else os.fsencode(file.path)


@contextmanager
def _reading() -> Iterator[None]:
    began = perf_counter()
    try:
        yield
    except OSError as error:
        raise (changed_error(error.filename) if error.errno == errno.ESTALE else error) from None
    charge("storage", perf_counter() - began)
