"""The windows that a worker forms from one claim after another, until it finds no file free."""

from collections.abc import Callable, Iterator

from headrace._coordination.reading import BLANK, ClaimedFile, read_file
from headrace._coordination.trail import Origin, Trail
from headrace._order.interleave import Interleaver, Taken
from headrace._order.keys import FULL, Use, derive
from headrace._order.pieces import Fetched, Piece
from headrace._order.route import Lot
from headrace._order.windows import Course, Window, permute
from headrace._tally import Tally
from headrace._workers.ahead import Ahead
from headrace._workers.threads import Pool

_CHUNKS_AHEAD = 3
_FILES_PER_WINDOW = 256  # they are all held until the window is delivered


class _FileEnded(Exception):
    """Interrupts the filling of a window before the next file is claimed."""

    def __init__(self, file: ClaimedFile) -> None:
        self.file = file


class _Reader:
    def __init__(self, file: ClaimedFile, chunks: Iterator[Fetched], origins: dict[int, Origin]) -> None:
        self._file, self._chunks, self._origins = file, chunks, origins
        self._records = 0
        self.latest = 0  # the id of its last chunk
        self.ended = False

    def __iter__(self) -> "_Reader":
        return self

    def __next__(self) -> Fetched:
        if self.ended:
            raise StopIteration
        if (chunk := next(self._chunks, None)) is None:
            self.ended = True
            raise _FileEnded(self._file)
        self.latest = id(chunk.records)
        self._origins[self.latest] = (self._file, self._records)
        self._records += len(chunk.records)
        return chunk


class Stint:
    """The interleaver's supply. It claims a file only when a slot is empty."""

    def __init__(self, course: Course, reads: Pool, trail: Trail, claim: Callable[[Tally], ClaimedFile | None]) -> None:
        self._course, self._reads, self._trail, self._claim = course, reads, trail, claim
        self._origins: dict[int, Origin] = {}  # by the id of a chunk
        self._readers: list[_Reader] = []
        self._taken = Taken()

    def take(self) -> tuple[Piece, Iterator[Fetched]] | None:
        if (file := self._claim(self._taken.tally)) is None:
            return None
        chunks = Ahead(self._reads, read_file(self._course.source, self._course.options, file), _CHUNKS_AHEAD)
        self._readers.append(_Reader(file, chunks, self._origins))
        return BLANK, self._readers[-1]

    def restart(self) -> None:
        """Nothing is read before it is taken."""

    def state(self) -> tuple[Lot, ...]:
        return ()

    def windows(self) -> Iterator[Window]:
        course, layout, more = self._course, self._course.layout, True
        interleaver = Interleaver(self, layout, 0, 0, 0)
        while more:
            taken = self._taken = Taken()
            finished: list[ClaimedFile] = []
            failure = None
            try:
                more = self._fill(interleaver, finished)
            except Exception as error:
                failure = error  # what was read before it is still delivered
            key = derive(course.key, Use.WINDOW, self._trail.formed)
            refs = permute(taken.refs(), layout, key)
            bounds = self._trail.add(refs, [self._origins[id(chunk)] for chunk in taken.chunks], finished)
            self._readers = [reader for reader in self._readers if not reader.ended]
            for stale in self._origins.keys() - {reader.latest for reader in self._readers}:
                del self._origins[stale]
            yield Window(taken.chunks, refs, 0, bounds, key, key, taken.tally, [], False)
            if failure is not None:
                raise failure

    def _fill(self, interleaver: Interleaver, finished: list[ClaimedFile]) -> bool:
        """A window that is not shuffled ends with a file, so that the file is done as early as can be."""
        layout, taken = self._course.layout, self._taken
        count, max_bytes = layout.window, layout.max_bytes
        most_files = min(len(self._course.source.shards().weights), _FILES_PER_WINDOW) if layout.permutes else 1
        while True:
            try:
                if not interleaver.fill(taken, count, max_bytes):
                    return False
            except _FileEnded as end:
                finished.append(end.file)
                if len(finished) < most_files:
                    continue
            if not (short := -taken.count % (layout.batch_group or 1)):
                return True
            count, max_bytes = taken.count + short, FULL
