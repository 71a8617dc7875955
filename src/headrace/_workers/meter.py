"""Adds up where a loader's threads spend their time."""

import threading
from collections import defaultdict

_local = threading.local()


class Meter:
    """Seconds by stage, over all threads that are attached to it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._seconds: defaultdict[str, float] = defaultdict(float)

    def attach(self) -> None:
        """Sends the calling thread's charges here."""
        _local.meter = self

    def add(self, stage: str, seconds: float) -> None:
        with self._lock:
            self._seconds[stage] += seconds

    def read(self) -> dict[str, float]:
        with self._lock:
            return dict(self._seconds)


def charge(stage: str, seconds: float) -> None:
    """Counts `seconds` toward the loader that this thread works for, if any."""
    if (meter := getattr(_local, "meter", None)) is not None:
        meter.add(stage, seconds)
