"""What each kind of remote store provides. Its methods make one try; `persist` and `RemoteFile` retry."""

import os
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import IO, Any, NamedTuple, TypeVar

from headrace._storage.retry import Retry, Streak
from headrace._workers.threads import ProcessLock, SharedPool, pause

T = TypeVar("T")

CONNECTIONS = 96
SILENCE_SECONDS = 30  # a request that gets no byte for this long has failed

# Shared by all datasets, which bounds the requests and the threads of a process.
requests = SharedPool(64, linger=2.0)
os.register_at_fork(after_in_child=requests.reset)

_inherited: list[Any] = []  # a parent's clients: freeing one here would close the parent's connections


class Stamp(NamedTuple):
    """What tells one version of an object from another."""

    size: int
    time: float | None = None
    tag: str | None = None

    def matches(self, other: "Stamp", *, leeway: float = 0.0) -> bool:
        if self.size != other.size:
            return False
        if self.tag is not None and other.tag is not None:
            return self.tag == other.tag
        return self.time is None or other.time is None or abs(self.time - other.time) <= leeway


Listing = dict[str, Stamp | None]  # by key; None for a folder


class Store(ABC):
    """Can be pickled. It connects on first use in each process."""

    can_list = True
    checks_each_read = False  # whether `fetch` itself notices an object that was replaced

    def __init__(self, retry: Retry, secrets: tuple[str, ...] = ()) -> None:
        self.retry, self.secrets = retry, secrets
        self.pins: dict[str, Stamp] = {}  # each object as it was before its first read
        self.wants_tails = False
        self.lock = ProcessLock()
        self._own: dict[int, dict[str, Any]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_own": {}, "pins": self.pins.copy()}

    def own(self, name: str, make: Callable[[], T]) -> T:
        """Something of this process alone, such as a client, which is made on first use."""
        if os.getpid() not in self._own:
            _inherited.extend(self._own.values())
        mine = self._own.setdefault(os.getpid(), {})
        if name not in mine:
            with self.lock:
                if name not in mine:
                    mine[name] = make()
        found: T = mine[name]
        return found

    def streak(self, key: str) -> Streak:
        return Streak(self.retry, self.name(key), self.secrets)

    def persist(self, key: str, request: Callable[..., T], *arguments: Any) -> T:
        """Returns `request(key, *arguments)`, after as many tries as it takes and `retry` allows."""
        streak = self.streak(key)
        while True:
            pause(0)
            try:
                return request(key, *arguments)
            except Exception as error:
                streak.failed(error)

    def split_query(self, key: str) -> tuple[str, str]:
        return key, ""

    def version(self, key: str, stamp: Stamp) -> str:
        """With neither a tag nor a time, nothing that was cached for this name can be trusted."""
        return stamp.tag or (uuid.uuid4().hex if stamp.time is None else str(stamp.time))

    @abstractmethod
    def name(self, key: str) -> str:
        """What users see."""

    @abstractmethod
    def stat(self, key: str) -> Stamp | None:
        """As the object is now, never from a cache. None if there is none, or it is a folder."""

    @abstractmethod
    def list(self, folder: str, deep: bool) -> Listing | None:
        """None if there is no such folder. Folders within a deep listing may be left out."""

    @abstractmethod
    def fetch(self, key: str, offset: int, buffer: memoryview) -> int:
        """Makes one request for a range inside a pinned object, and returns how many bytes arrived."""

    @abstractmethod
    def upload(self, key: str, content: IO[bytes], size: int) -> None:
        """Stores `content` from its start. If that fails, `key` is left as it was."""

    @abstractmethod
    def remove(self, key: str) -> None: ...
