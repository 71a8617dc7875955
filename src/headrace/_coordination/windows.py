"""The windows that a worker forms from one claim after another, until it finds no file free."""

from collections.abc import Callable, Iterator

from headrace._coordination.ledger import ChunkOrigin, Ledger
from headrace._coordination.reading import ClaimedFile, read_file
from headrace._order.interleave import Interleaver, WindowDraft
from headrace._order.keys import FULL, Use, derive
from headrace._order.plan import Plan
from headrace._order.reads import KeptChunk
from headrace._order.windows import Window, permute
from headrace._stages.read_ahead import CHUNKS_AHEAD
from headrace._tally import Tally
from headrace._workers.ahead import Ahead
from headrace._workers.threads import Pool

_FILES_PER_WINDOW = 256  # they are all held until the window is delivered


class _FileEnded(Exception):
    """Interrupts the filling of a window before the next file is claimed."""

    def __init__(self, file: ClaimedFile) -> None:
        self.file = file


class _FileReader:
    def __init__(self, file: ClaimedFile, chunks: Iterator[KeptChunk], origins: dict[int, ChunkOrigin]) -> None:
        self._file, self._chunks, self._origins = file, chunks, origins
        self._records = 0
        self.latest = 0  # the id of its last chunk
        self.ended = False

    def __iter__(self) -> "_FileReader":
        return self

    def __next__(self) -> KeptChunk:
        if self.ended:
            raise StopIteration
        if (chunk := next(self._chunks, None)) is None:
            self.ended = True
            raise _FileEnded(self._file)
        self.latest = id(chunk.records)
        self._origins[self.latest] = (self._file, self._records)
        self._records += len(chunk.records)
        return chunk


class ClaimedWindows:
    """It claims a file only when the interleaver has a slot free."""

    def __init__(
        self, plan: Plan, key: int, pool: Pool, ledger: Ledger, claim: Callable[[Tally], ClaimedFile | None]
    ) -> None:
        self._plan, self._key, self._pool, self._ledger, self._claim = plan, key, pool, ledger, claim
        self._origins: dict[int, ChunkOrigin] = {}  # by the id of a chunk
        self._readers: list[_FileReader] = []

    def open(self, tally: Tally) -> tuple[ClaimedFile, Iterator[KeptChunk]] | None:
        if (file := self._claim(tally)) is None:
            return None
        chunks = Ahead(self._pool, read_file(self._plan.source, self._plan.options, file), CHUNKS_AHEAD)
        self._readers.append(_FileReader(file, chunks, self._origins))
        return file, self._readers[-1]

    def restart(self) -> None:
        """No file is read before it is opened."""

    def __iter__(self) -> Iterator[Window]:
        layout, more = self._plan.layout, True
        interleaver = Interleaver(self, layout)
        while more:
            draft, failure = WindowDraft(), None
            finished: list[ClaimedFile] = []
            try:
                more = self._fill(interleaver, draft, finished)
            except Exception as error:
                failure = error  # what was read before it is still delivered
            key = derive(self._key, Use.WINDOW, self._ledger.formed)
            refs = permute(draft.refs(), layout, key)
            cursor_at = self._ledger.add(refs, [self._origins[id(chunk)] for chunk in draft.chunks], finished)
            self._readers = [reader for reader in self._readers if not reader.ended]
            for stale in self._origins.keys() - {reader.latest for reader in self._readers}:
                del self._origins[stale]
            yield Window(self._plan.source, draft.chunks, refs, (0, FULL), cursor_at, key, key, draft.tally)
            if failure is not None:
                raise failure

    def _fill(self, interleaver: Interleaver[ClaimedFile], draft: WindowDraft, finished: list[ClaimedFile]) -> bool:
        """A window that is not shuffled ends with a file, so that the file is done as early as can be."""
        layout = self._plan.layout
        count, max_bytes = layout.window, layout.max_bytes
        most_files = min(len(self._plan.source.shards().weights), _FILES_PER_WINDOW) if layout.permutes else 1
        while True:
            try:
                if not interleaver.fill(draft, count, max_bytes):
                    return False
            except _FileEnded as end:
                finished.append(end.file)
                if len(finished) < most_files:
                    continue
            if not (short := -draft.count % (layout.batch_group or 1)):
                return True
            count, max_bytes = draft.count + short, FULL
