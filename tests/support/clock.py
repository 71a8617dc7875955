"""A clock that moves only when a test says so, so that no ranking of timings rests on the machine."""

import sys
import threading
import time

from headrace._stages.outlet import Outlet

LONG = 1000  # seconds


class PlantedClock:
    """Each thread has its own time, and a wait for batches takes one second.

    It reaches only the modules that are imported by now. What a kernel or a worker process times is real.
    """

    def __init__(self, monkeypatch):
        self._monkeypatch, self._local = monkeypatch, threading.local()
        for name, module in list(sys.modules.items()):
            if name.startswith("headrace.") and vars(module).get("perf_counter") is time.perf_counter:
                monkeypatch.setattr(module, "perf_counter", self.now)
        self.slow_down(Outlet, "get", 1)

    def now(self):
        return getattr(self._local, "seconds", 0.0)

    def spend(self, seconds=LONG):
        self._local.seconds = self.now() + seconds

    def slow_down(self, owner, name, seconds=LONG):
        original = getattr(owner, name)

        def slow(*arguments, **options):
            self.spend(seconds)
            return original(*arguments, **options)

        self._monkeypatch.setattr(owner, name, slow)
