"""All that a back end provides: one text that can be swapped atomically, and the names of the living workers."""

from collections.abc import Set
from typing import NamedTuple, Protocol


class Unreachable(Exception):
    """The store did not answer, but may yet. A write that ends in this may or may not have happened."""


class Snapshot(NamedTuple):
    text: bytes  # empty if there is no job
    version: int | None  # None if nothing was ever written
    alive: Set[str]  # no older than the text


class JobStore(Protocol):
    """May be used from several threads. Each call gives up after about `patience` seconds."""

    def read(self, patience: float) -> Snapshot: ...

    def swap(self, text: bytes, version: int | None, patience: float) -> bool:
        """Writes the text, unless it has changed since `version` was read."""

    def enrol(self, worker: str, patience: float) -> None:
        """Lists the worker as alive, until the store is closed or has not heard from this process for a lease."""

    def close(self) -> None:
        """Never raises, and does not wait long."""
