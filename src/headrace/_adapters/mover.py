"""What a loader asks of whatever moves its batches to a device."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple


class RowSplit(NamedTuple):
    """The part of a global array's rows that this process holds. Replicas hold the same part."""

    rank: int
    world: int
    has_replicas: bool


class Mover(ABC):
    @abstractmethod
    def __call__(self, batch: Any) -> Any:
        """Runs on a background thread."""

    def global_shapes(self, batch: Any, rows: int | None) -> list[Any]:
        """The names and shapes that all processes must agree on. `rows` is the batch size, if that is fixed."""
        return []

    def hand_out(self, batch: Any) -> None:  # noqa: B027
        """Runs on the user's thread, just before they get a moved batch."""
