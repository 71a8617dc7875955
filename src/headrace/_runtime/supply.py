"""Starts reading pieces before their turn comes."""

from collections import deque
from collections.abc import Iterator

from headrace._order.pieces import Fetched, Piece, bytes_fetched, fetch
from headrace._order.plan import Feed
from headrace._order.route import Lot
from headrace._records.source import Source
from headrace._workers.ahead import Ahead
from headrace._workers.threads import Pool, pause

_CHUNKS_AHEAD = 3  # for each piece
_BYTES_AHEAD = 256 << 20
_BYTES_REQUESTED, _PIECES_REQUESTED = 128 << 20, 32


class ReadAhead:
    """The next pieces are being read. If their readers take much memory, those after them are only requested.

    Few decoded pieces fit in memory, which is too short a lead to hide a store's delay. As stored, many do.
    """

    def __init__(self, source: Source, pool: Pool, feed: Feed) -> None:
        self._source, self._pool, self._feed = source, pool, feed
        self._started: deque[tuple[Piece, Ahead[Fetched]]] = deque()
        self._requested: deque[tuple[Piece, Iterator[Fetched]]] = deque()
        self._most, self._open_bytes = 1, source.profile().open_bytes
        self._latest: Piece | None = None
        self._failure: Exception | None = None  # of the feed, which waits until the pieces before it are taken

    def take(self) -> tuple[Piece, Ahead[Fetched]] | None:
        self._top_up()
        if not self._started:
            failure, self._failure = self._failure, None
            if failure is not None:
                raise failure
            return None
        # The lead grows by a piece at a time, and not at once, so that it does not hold up the first batch.
        if self._latest is not None and self._source.remote and self._open_bytes:
            for _ in range(2):
                if self._may_request(self._latest):
                    self._request()
        taken = self._started.popleft()
        self._latest = taken[0]
        return taken

    def _top_up(self) -> None:
        pause(0)
        while len(self._started) < self._most and (self._requested or self._request()):
            piece, chunks = self._requested.popleft()
            self._started.append((piece, Ahead(self._pool, chunks, _CHUNKS_AHEAD)))
            self._most = min(self._pool.size + 2, max(_BYTES_AHEAD // self._bytes_held(piece), 2))

    def _may_request(self, typical: Piece) -> bool:
        pieces = [typical, *(piece for piece, _ in self._requested)]
        held = sum(bytes_fetched(piece.spans, self._open_bytes) for piece in pieces)
        return len(pieces) <= _PIECES_REQUESTED and held <= _BYTES_REQUESTED

    def _request(self) -> bool:
        """False if no piece is left."""
        try:
            piece = self._feed.claim()
        except Exception as error:
            piece, self._failure = None, error
        if piece is not None:
            self._requested.append((piece, fetch(self._source, piece)))
        return piece is not None

    def _bytes_held(self, piece: Piece) -> int:
        fetched = bytes_fetched(piece.spans, self._open_bytes) if self._source.remote else 0
        return max(len(piece.spans) * piece.grain, fetched, self._open_bytes, 1)

    def restart(self) -> None:
        for _, reader in self._started:
            reader.stop()
        pieces = [piece for piece, _ in (*self._started, *self._requested)]
        self._started, self._requested = deque(), deque((piece, fetch(self._source, piece)) for piece in pieces)
        self._top_up()

    def state(self) -> tuple[Lot, ...]:
        return self._feed.state(self._latest)
