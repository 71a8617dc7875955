"""What a source works out once, however many threads ask."""

import threading
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")


class Memo(dict[Any, Any]):
    """One answer may need another, so all share one lock, which cannot deadlock."""

    def __init__(self) -> None:
        super().__init__()
        self._lock = threading.RLock()

    def once(self, name: Any, make: Callable[[], T]) -> T:
        if name not in self:
            with self._lock:
                if name not in self:
                    self[name] = make()
        known: T = self[name]
        return known

    def known(self, *names: str) -> dict[str, Any]:
        """Those of them that have been worked out."""
        return {name: self[name] for name in names if name in self}
