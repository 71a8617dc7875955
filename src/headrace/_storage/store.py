"""What each kind of remote store provides, as single tries, and the retries around those."""

import contextlib
import math
import os
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import IO, Any, NamedTuple, TypeVar

from headrace._storage.retry import LAST_TRY_SECONDS, Retry, Streak, silence_seconds
from headrace._workers.threads import Pool, ProcessLock, SharedPool, pause

T = TypeVar("T")

CONNECTIONS = 96
_POLL_SECONDS = 0.2

# Shared by all datasets, which bounds the requests and the threads of a process.
requests = SharedPool(64, linger=2.0)
_watched = Pool(512, linger=2.0)  # it has room for threads that were left behind in a stalled client
os.register_at_fork(after_in_child=requests.reset)
os.register_at_fork(after_in_child=_watched.reset)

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
    notices_silence = False  # whether `stat` and `fetch` fail by themselves after `silence` seconds without a byte

    def __init__(self, retry: Retry, secrets: tuple[str, ...] = ()) -> None:
        self.retry, self.secrets = retry, secrets
        self.silence = silence_seconds(retry)
        self.answered = -math.inf  # when a watched request last succeeded
        self.pins: dict[str, Stamp] = {}  # each object as it was before its first read
        self.wants_tails = False
        self.lock = ProcessLock()
        self._own: dict[int, dict[str, Any]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_own": {}, "answered": -math.inf, "pins": self.pins.copy()}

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
        """Returns `request(key, *arguments)`, after as many tries as it takes and `retry` allows.

        No try is left behind, since a write must not happen after its failure was reported.
        """
        return self._persist(key, lambda _: request(key, *arguments), self.silence)

    def current(self, key: str) -> Stamp | None:
        """`stat`, with retries."""
        return self._persist(key, lambda streak: self.attempt(partial(self.stat, key), streak))

    def listing(self, folder: str, *, deep: bool) -> Listing | None:
        """`list`, with retries. It may take any time while the store shows signs of life."""
        request, probe = partial(self.list, folder, deep), partial(self.probe, folder)
        return self._persist(folder, lambda streak: self.watch(request, streak.patience(), probe))

    def _persist(self, key: str, attempt: Callable[[Streak], T], longest_wait: float = math.inf) -> T:
        streak = self.streak(key)
        while True:
            pause(0)
            began = time.monotonic()
            try:
                return attempt(streak)
            except Exception as error:
                streak.failed(error, min(self.unanswered(began), longest_wait))

    def unanswered(self, began: float) -> float:
        """For how many seconds since `began` the store has now answered nothing."""
        return time.monotonic() - max(began, self.answered)

    def needs_watching(self, streak: Streak) -> bool:
        return streak.has_begun or not self.notices_silence

    def attempt(self, request: Callable[[], T], streak: Streak) -> T:
        """One try at a short request, which ends about at the deadline whatever the client does."""
        return self.watch(request, streak.patience()) if self.needs_watching(streak) else request()

    def watch(self, request: Callable[[], T], patience: float, probe: Callable[[], None] | None = None) -> T:
        """Runs `request` on another thread, and leaves it there once the store has answered nothing for `patience`.

        Few clients show a request's progress or can be interrupted. So the answers to other requests stand for
        progress: on a slow link they keep coming, and around a stalled request they soon dry up.
        """
        task, began = _watched.submit(request), time.monotonic()
        try:
            while not task.wait(_POLL_SECONDS):
                pause(0)
                if (left := patience - self.unanswered(began)) <= 0:
                    raise TimeoutError(f"no answer for {patience:.0f} seconds")
                if probe is not None and left < min(LAST_TRY_SECONDS, patience / 2):
                    with contextlib.suppress(Exception):
                        self.watch(probe, left)
        finally:
            task.cancel()
        result = task.result()
        self.answered = time.monotonic()
        return result

    def probe(self, folder: str) -> None:
        """Makes a small request that stalls if a listing of the folder does. It raises if there is none."""
        raise NotImplementedError

    def split_query(self, key: str) -> tuple[str, str]:
        return key, ""

    def identity(self, key: str) -> str:
        """With a tag or a time, it tells an object from all others that a cache may hold. It may show secrets."""
        return self.name(key)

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
