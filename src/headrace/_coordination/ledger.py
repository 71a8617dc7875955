"""Follows claimed files from being read to being delivered, and keeps reading from running far ahead."""

import threading
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from headrace._coordination.delivered import Delivered
from headrace._coordination.reading import ClaimedFile
from headrace._order.windows import Window
from headrace._records.refs import ROW_MASK
from headrace._records.source import Source
from headrace._tally import Tally
from headrace._types import Ints

ChunkOrigin = tuple[ClaimedFile, int]  # a chunk's file, and how many of its records come before the chunk


class WindowRow(NamedTuple):
    """A point in a worker's stream of records."""

    window: int
    row: int = 0


def _row_at(window: int, row: int, stop: int) -> WindowRow:
    return WindowRow(window, row) if row < stop else WindowRow(window + 1)


class _Entry(NamedTuple):
    """A window, without its records."""

    refs: Ints
    origins: list[ChunkOrigin]
    finished: list[ClaimedFile]


class Ledger:
    """Windows are added by the thread that reads, asked for by the one that cuts batches, and passed by the user's."""

    def __init__(self) -> None:
        self.formed = 0  # windows
        self._entries: deque[_Entry] = deque()  # those that the user has not passed
        self._files: set[ClaimedFile] = set()  # that are not done
        self._wanted = 0
        self._closed = False
        self._changed = threading.Condition()

    def open(self, file: ClaimedFile) -> None:
        with self._changed:
            self._files.add(file)

    def add(
        self, refs: Ints, origins: list[ChunkOrigin], finished: list[ClaimedFile]
    ) -> Callable[[int, int], WindowRow]:
        """Returns the window's `cursor_at`."""
        with self._changed:
            self._entries.append(_Entry(refs, origins, finished))
            self.formed += 1
            return partial(_row_at, self.formed - 1)

    def empty_window(self, source: Source, tally: Tally) -> Window:
        """One that only carries counts."""
        refs = np.zeros(0, np.int64)
        return Window(source, [], refs, (0, 0), self.add(refs, [], []), 0, 0, tally)

    def want(self, windows: int) -> None:
        """The next batch cannot be made until that many windows are formed."""
        with self._changed:
            self._wanted = windows
            self._changed.notify()

    def wait_for_room(self) -> None:
        """Returns when another file may be claimed: a batch needs it, or the user is about to."""

        def has_room() -> bool:
            return self._closed or self._wanted > self.formed or sum(bool(e.finished) for e in self._entries) <= 1

        with self._changed:
            self._changed.wait_for(has_room)

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify()

    def pass_to(self, window: int) -> list[int]:
        """The user has had all that comes before a window. Returns the tickets of the files that this completes."""
        tickets = []
        with self._changed:
            while self.formed - len(self._entries) < window:
                refs, origins, finished = self._entries.popleft()
                for (file, _), count in zip(origins, np.bincount(refs >> 32).tolist(), strict=True):
                    file.passed += count
                self._files.difference_update(finished)
                tickets += [file.ticket for file in finished]
            if tickets:
                self._changed.notify()
        return tickets

    def settle(self, place: WindowRow) -> tuple[list[int], dict[int, Delivered]]:
        """For a user who stops at `place`: the tickets that are done, and what was delivered of the others."""
        with self._changed:
            done = self.pass_to(place.window)
            nothing = np.zeros(0, np.int64)
            current = _Entry(nothing, [], [])
            if self._entries and self.formed - len(self._entries) == place.window:
                current = self._entries[0]
            seen, unseen = current.refs[: place.row], current.refs[place.row :]
            taken = {file: [nothing] for file in self._files}
            for index, (file, before) in enumerate(current.origins):
                taken[file].append(before + (seen[seen >> 32 == index] & ROW_MASK))
            owing = {current.origins[index][0] for index in np.unique(unseen >> 32).tolist()}
            done += [file.ticket for file in current.finished if file not in owing]
            return done, {
                file.ticket: file.inherited.plus(file.passed, np.concatenate(parts)) for file, parts in taken.items()
            }
