"""How many batches travel together."""

_MOST_BYTES, _MOST_BATCHES, _FASTEST_GROWTH = 1 << 20, 32, 4


class Grouping:
    """Handing work to another thread or process costs as much as making a small batch, so quick ones share a call."""

    def __init__(self, seconds: float) -> None:
        """A call should take no more than `seconds`."""
        self._seconds = seconds
        self.call_bytes = 0  # of the largest recent result
        self.batches = 1

    def note(self, batches: int, size: int, seconds: float) -> None:
        """What one call cost."""
        self.call_bytes = max(size, self.call_bytes * 7 // 8)
        growth = min(self._seconds / max(seconds, 1e-6), _MOST_BYTES / max(self.call_bytes, 1), _FASTEST_GROWTH)
        self.batches = min(max(int(batches * growth), 1), _MOST_BATCHES)
