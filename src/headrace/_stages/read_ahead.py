"""Starts reads before their turn comes."""

from collections import deque
from collections.abc import Iterator, Sequence
from functools import partial

from headrace._order.cursor import Slice
from headrace._order.plan import Plan
from headrace._order.reads import KeptChunk, Read, kept_chunks
from headrace._records.source import Extent, Source, Span
from headrace._tally import Tally
from headrace._workers.ahead import Ahead
from headrace._workers.threads import Pool, pause

CHUNKS_AHEAD = 3  # for each read
_BYTES_AHEAD = 128 << 20
_BYTES_REQUESTED, _READS_REQUESTED = 128 << 20, 32
_REMOTE_STREAM_BYTES = 16 << 20  # what a long read holds while it waits, since its store is read ahead too


def start_read(source: Source, read: Read) -> Iterator[KeptChunk]:
    """As with `Source.read`, the call itself may start requests."""
    return kept_chunks(source.read(read.spans, read.offset.mark, read.grain), read)


def bytes_fetched(spans: Sequence[Span], open_bytes: int) -> int:
    """About the most that a remote read holds before its turn. A reader of many columns holds some of each."""
    return min(sum(span.stop - span.start for span in spans), max(_REMOTE_STREAM_BYTES, open_bytes))


def _find_extents(source: Source, shards: list[int], following: list[int]) -> list[list[Extent]]:
    found = source.extents(shards)
    if following and source.remote:  # or reading would stall at each group; any error comes again then
        Pool(1).submit(source.extents, following)
    return found


class ReadAhead:
    """The reads of some slices, in order. The next are under way; if those take much memory, more are only requested.

    Few decoded reads fit in memory, which is too short a lead to hide a store's delay. As stored, many do.
    """

    def __init__(self, pool: Pool, lanes: int, plan: Plan, slices: tuple[Slice, ...]) -> None:
        """It shares the pool and the memory with the others of `lanes`."""
        self._source, self._pool, self._lanes, self._slices = plan.source, pool, lanes, slices
        self._reads = (
            (index, *each)
            for index, part in enumerate(slices)
            for each in plan.share(part.rank, part.world).reads(part, partial(_find_extents, plan.source))
        )
        self._started: deque[tuple[tuple[int, Slice, Read], Ahead[KeptChunk]]] = deque()
        self._requested: deque[tuple[tuple[int, Slice, Read], Iterator[KeptChunk]]] = deque()
        self._most, self._open_bytes = 1, self._source.profile().open_bytes
        self._latest: tuple[int, Slice, Read] | None = None
        self._failure: Exception | None = None  # it waits until the reads before it are opened

    def open(self, tally: Tally) -> tuple[tuple[Slice, Read], Ahead[KeptChunk]] | None:
        self._top_up()
        if not self._started:
            failure, self._failure = self._failure, None
            if failure is not None:
                raise failure
            return None
        # The lead grows by a read at a time, and not at once, so that it does not hold up the first batch.
        if self._latest is not None and self._source.remote and self._open_bytes:
            for _ in range(2):
                if self._may_request(self._latest[2]):
                    self._request()
        self._latest, chunks = self._started.popleft()
        _, part, read = self._latest
        if read.warning:
            tally.warn([read.warning])
        return (part, read), chunks

    def unopened(self) -> tuple[Slice, ...]:
        if self._latest is None:
            return self._slices
        index, part, _ = self._latest
        whole, rest = self._slices[index], self._slices[index + 1 :]
        return (Slice(whole.rank, whole.world, part.stop, whole.stop), *rest) if part.stop < whole.stop else rest

    def restart(self) -> None:
        for _, chunks in self._started:
            chunks.stop()
        reads = [each for each, _ in (*self._started, *self._requested)]
        self._started, self._requested = deque(), deque((each, start_read(self._source, each[2])) for each in reads)
        self._top_up()

    def _top_up(self) -> None:
        pause(0)
        while len(self._started) < self._most and (self._requested or self._request()):
            read, chunks = self._requested.popleft()
            self._started.append((read, Ahead(self._pool, chunks, CHUNKS_AHEAD)))
            fitting = max(min(self._pool.size + 2, _BYTES_AHEAD // self._bytes_held(read[2])), 2)
            self._most = -(-fitting // self._lanes)

    def _may_request(self, typical: Read) -> bool:
        reads = [typical, *(each[2] for each, _ in self._requested)]
        held = sum(bytes_fetched(read.spans, self._open_bytes) for read in reads)
        return len(reads) * self._lanes <= _READS_REQUESTED and held * self._lanes <= _BYTES_REQUESTED

    def _request(self) -> bool:
        """False if no read is left."""
        try:
            found = next(self._reads, None)
        except Exception as error:
            found, self._failure = None, error
        if found is not None:
            self._requested.append((found, start_read(self._source, found[2])))
        return found is not None

    def _bytes_held(self, read: Read) -> int:
        fetched = bytes_fetched(read.spans, self._open_bytes) if self._source.remote else 0
        return max(len(read.spans) * read.grain, fetched, self._open_bytes, 1)
