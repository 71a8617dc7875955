"""Keeps a writer from replacing the shards of another that takes the same names.

Replacing the files of an earlier run is wanted, so a file counts as a rival's only if it appeared or changed while this
writer was open. Ranks need not overlap in time, so for them it also counts if it is younger than this process and not
its own. A lock covers the moment from that check until the shards have their names.
"""

import contextlib
import fcntl
import filecmp
import os
import secrets
import warnings
from collections.abc import Iterator
from typing import Any

from headrace._errors import UsageError
from headrace._ranks.detect import Ranks
from headrace._storage import IMPORTED_AT
from headrace._storage.locate import Locator
from headrace._storage.names import absolute
from headrace._storage.sinks import open_sink, remove
from headrace._storage.store import Stamp, requests
from headrace._writing.names import Target

_ADVICE = "Give each writer a name of its own; ranks get that with per_rank=True."

# The rank, folder and name of each shard that this process has written as one of several ranks.
_own: set[tuple[int, str, str]] = set()


class Rivals:
    """`ranks` are those that may be given the same names."""

    def __init__(self, target: Target, filesystem: Any, ranks: Ranks) -> None:
        self._target, self._filesystem, self._ranks = target, filesystem, ranks
        self._store, key = Locator(filesystem).locate(target.folder + target.query)
        self._folder = absolute(key or ".") if self._store is None else key.rstrip("/") or key
        self._at_start = self._stamps()

    @contextlib.contextmanager
    def kept_out(self, drafts: list[str]) -> Iterator[None]:
        """The block gives the `drafts` their names. It is not run if that would lose a rival's records."""
        with self._local_lock() if self._store is None else self._remote_lock():
            stamps = self._stamps()
            for name, draft in zip(self._target.names, drafts, strict=True):
                if name in stamps:
                    self._check(name, stamps[name], draft)
            yield
        if self._ranks.world > 1:
            _own.update((self._ranks.rank, self._folder, name) for name in self._target.names)

    def _stamps(self) -> dict[str, Stamp]:
        if (store := self._store) is not None:
            listing = requests.call(lambda: store.persist(self._folder, store.list, False)) or {}
            return {path.rpartition("/")[2]: stamp for path, stamp in listing.items() if stamp is not None}
        stamps = {}
        for name in self._target.names:
            with contextlib.suppress(FileNotFoundError, NotADirectoryError):
                status = os.stat(os.path.join(self._folder, name))
                stamps[name] = Stamp(status.st_size, status.st_mtime, f"{status.st_ino} {status.st_mtime_ns}")
        return stamps

    def _check(self, name: str, stamp: Stamp, draft: str) -> None:
        rank, world, group = self._ranks[:3]
        foreign = world > 1 and (rank, self._folder, name) not in _own
        rival = stamp != self._at_start.get(name) or (foreign and _is_recent(stamp))
        path, shown = os.path.join(self._folder, name), self._target.shown(name)
        if not stamp.size or (self._store is None and not os.path.isfile(path)):
            return
        if rival and (self._store is not None or not filecmp.cmp(draft, path, shallow=False)):
            raise self._refusal(shown)
        # Rank 0 of a group often writes alone, and a file that is older than the group cannot be another rank's.
        if rival or (foreign and (rank or group is None)):
            warnings.warn(
                f"{shown} is replaced. If another writer or rank of this job made it, its records are lost. {_ADVICE}",
                stacklevel=1,
            )

    def _refusal(self, shown: str) -> UsageError:
        return UsageError(
            f"{shown} is also being written by another writer or rank, whose records this one would replace, so it "
            f"wrote nothing. {_ADVICE} If the file should be replaced, delete it first."
        )

    @contextlib.contextmanager
    def _local_lock(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            with contextlib.suppress(OSError):  # some file systems cannot lock a folder
                descriptor = os.open(self._folder, os.O_RDONLY)
                stack.callback(os.close, descriptor)
                fcntl.flock(descriptor, fcntl.LOCK_EX)
                stack.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)  # a forked child shares the descriptor
            yield

    @contextlib.contextmanager
    def _remote_lock(self) -> Iterator[None]:
        """Each rank leaves a hidden marker and then looks for others, so of two at least one sees the other."""
        if self._ranks.world == 1:
            yield
            return
        start = f".{self._target.names[0]}.writer-"
        mine = start + secrets.token_hex(6)
        path = self._target.folder + mine + self._target.query
        with open_sink(path, self._filesystem):
            pass
        try:
            others = (stamp for name, stamp in self._stamps().items() if name.startswith(start) and name != mine)
            if any(map(_is_recent, others)):  # an older one was left by a job that was killed
                raise self._refusal(self._target.shown())
            yield
        finally:
            with contextlib.suppress(OSError):
                remove(path, self._filesystem)


def _is_recent(stamp: Stamp) -> bool:
    # Stores give whole seconds.
    return stamp.time is not None and stamp.time >= (IMPORTED_AT if stamp.time % 1 else IMPORTED_AT // 1)
