"""Follows claimed files from being read to being delivered, and keeps reading from running far ahead."""

import threading
from collections import deque
from typing import NamedTuple

import numpy as np

from headrace._coordination.delivered import Delivered
from headrace._coordination.reading import ClaimedFile
from headrace._order.route import Leg, Route
from headrace._order.windows import Bounds
from headrace._records.refs import ROW_MASK
from headrace._types import Ints

Origin = tuple[ClaimedFile, int]  # a chunk's file, and how many of its records come before the chunk


class Place(NamedTuple):
    """A point in a worker's stream of records."""

    window: int
    row: int = 0


def route_to(window: int) -> Route:
    return Route((Leg(0, 0, window, ()),))


def place_of(route: Route) -> Place:
    leg = route.legs[0]
    return Place(leg.window, leg.part[0] if leg.part else 0)


class _Entry(NamedTuple):
    """A window, without its records."""

    refs: Ints
    origins: list[Origin]
    finished: list[ClaimedFile]


class Trail:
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

    def add(self, refs: Ints, origins: list[Origin], finished: list[ClaimedFile]) -> Bounds:
        with self._changed:
            self._entries.append(_Entry(refs, origins, finished))
            self.formed += 1
            return Bounds(route_to(self.formed - 1).legs[0], len(refs), route_to(self.formed))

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

    def settle(self, place: Place) -> tuple[list[int], dict[int, Delivered]]:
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
