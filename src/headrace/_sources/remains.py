"""Refuses a dataset of which `on_corrupt="skip"` leaves nothing, since an empty epoch would pass for success."""

from collections.abc import Callable, Iterator
from typing import Any

from headrace._errors import CorruptDataError, DataError
from headrace._records.source import Chunk
from headrace._workers.threads import ProcessLock


def nothing_left(first: str, error: type[DataError] = CorruptDataError, **where: Any) -> DataError:
    """`first` is the warning about the first thing that was passed over."""
    cause = first.removesuffix(" Passed over.")
    return error(f"{cause} All records were passed over, so nothing is left to read.", **where)


class Remains:
    """When a reader finds only faults, it looks through the whole dataset for one good record.

    So the verdict is the same on every rank, and the search usually ends at the first chunk.
    """

    def __init__(self, every_chunk: Callable[[], Iterator[Chunk]], decodes: Callable[[Any], bool]) -> None:
        self._every_chunk, self._decodes = every_chunk, decodes
        self._has_records = self._has_rows = False
        self._lock = ProcessLock()

    def watch(self, chunks: Iterator[Chunk], paths: list[str]) -> Iterator[Chunk]:
        """`paths` are the files that the chunks come from."""
        for chunk in chunks:
            if len(chunk.records):
                self._has_records = True
            elif chunk.damage and not self._has_records:
                with self._lock:
                    self._has_records = self._has_records or any(len(each.records) for each in self._every_chunk())
                if not self._has_records:
                    path = max(filter(chunk.damage[0].startswith, paths), key=len, default=None)
                    raise nothing_left(chunk.damage[0], path=path)
            yield chunk

    def note_decoded(self, rows: int, error: DataError | None) -> None:
        """`error` is about the first record that was passed over, if any was."""
        if rows:
            self._has_rows = True
        elif error is not None and not self._has_rows:
            with self._lock:
                filled = (chunk.records for chunk in self._every_chunk() if len(chunk.records))
                self._has_rows = self._has_rows or any(map(self._decodes, filled))
            if not self._has_rows:
                raise nothing_left(str(error), type(error), path=error.path, offset=error.offset, feature=error.feature)
