"""Objects in a store as files: fetched in parallel ranges, resumed after failures, and checked for replacement."""

import math
import operator
import threading
import time
from collections import OrderedDict, deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

from headrace import _native
from headrace._storage.files import TAIL, File, MissingError, changed_error
from headrace._storage.retry import LAST_TRY_SECONDS, Streak, is_timeout
from headrace._storage.store import Stamp, Store, requests
from headrace._workers.threads import Task, pause

_PART = 4 << 20  # a longer range is fetched as several requests
_SMALLEST_RETRY = 4 << 10
_SHARING_PATIENCE = 0.5  # seconds that a reader waits for another's comparison, which may be stalled
_SHARING_BELOW = 2 << 20  # bytes; longer ranges are so few that to wait for a shared comparison only slows them
_LISTING_LEEWAY = 1.0  # seconds: a store may round a time one way in a listing and another way for one object

# Detecting, sampling and reading all begin at a file's start, and share one request for it.
_HEAD, _HEADS_KEPT = 160 << 10, 128

_FIRST_BLOCK, _BLOCK, _MOST_AHEAD = 256 << 10, 2 << 20, 16 << 20
_LEAD = 16  # a reader is read ahead by this many times what it has taken


@dataclass(frozen=True, slots=True)
class RemoteFile(File):
    store: Store = field(repr=False, compare=False)
    key: str = field(repr=False)
    listed: Stamp = field(repr=False)

    @property
    def modified(self) -> int | None:
        return None if self.listed.time is None else round(self.listed.time * 1e6) * 1000  # a float holds no more

    def read_into(self, offset: int, buffer: memoryview) -> int:
        # Requests never get the caller's memory, which may be gone while one that was abandoned still runs.
        return _copy(self.read_ranges([(offset, len(buffer))])[0], buffer)

    def read_ranges(self, ranges: Sequence[tuple[int, int]]) -> list[memoryview]:
        if all(offset + self.available(offset, size) <= _HEAD for offset, size in ranges):
            head = self._ends()[0]
            return [head[offset : offset + size] for offset, size in ranges]
        buffers = fetch_unverified([(self, offset, size) for offset, size in ranges])
        self.verify()
        return buffers

    def tail(self) -> bytes:
        self.store.wants_tails = True  # a dataset's other files are likely to be of the same format
        ends = self._kept_ends().get(self.key, ())
        return bytes(ends[1]) if len(ends) > 1 else File.tail(self)

    def in_order(self, start: int = 0, stop: int | None = None) -> File:
        return read_ahead(self, start, stop)

    def identity(self) -> tuple[str, str]:
        """Which object this is, and which version. A listing may give only a time, in whole seconds, so it asks."""
        self._pin()
        pin = self.store.pins[self.key]
        return self.store.identity(self.key), f"{pin.size} {pin.tag or pin.time or self.version}"

    def verify(self) -> None:
        """Most clients cannot make a read conditional. If the object is the same after it, so were its bytes."""
        if not self.store.checks_each_read:
            requests.call(self._compare)

    def _kept_ends(self) -> OrderedDict[str, list[memoryview]]:
        return self.store.own("ends", OrderedDict)

    def _ends(self) -> list[memoryview]:
        """The head, and the tail too if it is likely to be asked for next."""
        kept = self._kept_ends()
        if (ends := kept.get(self.key)) is None:
            tails = [(self, self.size - TAIL, TAIL)] if self.store.wants_tails and self.size > _HEAD else []
            ends = [each.toreadonly() for each in fetch_unverified([(self, 0, _HEAD), *tails])]
            self.verify()
            with self.store.lock:
                kept[self.key] = ends
                if len(kept) > _HEADS_KEPT:
                    kept.popitem(last=False)
        elif self.size <= _HEAD:  # no later read would notice that it was replaced
            requests.call(self._compare)
        return ends

    def _compare(self) -> None:
        now = self.store.current(self.key)
        if now is None:
            raise MissingError(f"{self.path} was removed after the dataset listed it.")
        if not (
            now.matches(self.listed, leeway=_LISTING_LEEWAY) and now.matches(self.store.pins.setdefault(self.key, now))
        ):
            raise changed_error(self.path)

    def _compare_after(self, moment: float) -> None:
        """A comparison vouches for all reads that ended before it began, so the readers of an object share them."""
        turn = self.store.own("comparing", dict[str, threading.Lock]).setdefault(self.key, threading.Lock())
        compared, locked = self.store.own("compared", dict[str, float]), turn.acquire(timeout=_SHARING_PATIENCE)
        try:
            if compared.get(self.key, -math.inf) <= moment:
                began = time.monotonic()
                self._compare()
                compared[self.key] = began
        finally:
            if locked:
                turn.release()

    def _pin(self) -> None:
        if self.key not in self.store.pins:
            self._compare()

    def _fill(self, offset: int, buffer: memoryview) -> None:
        streak, done, most = self.store.streak(self.key), 0, len(buffer)
        while done < len(buffer):
            pause(0)
            began = time.monotonic()
            try:
                if not (got := self._fetch(offset + done, buffer[done : done + most], streak)):
                    raise ConnectionError(f"the response ended at byte {offset + done}")
            except Exception as error:
                self._explain_failure(error)
                streak.failed(error, self.store.unanswered(began))
                # A client that keeps part of a response to itself gets on only if requests are short enough.
                most = max(min(most, len(buffer) - done) // 2, _SMALLEST_RETRY)
            else:
                streak.end()
                done, most = done + got, most + most // 4

    def _fetch(self, offset: int, buffer: memoryview, streak: Streak) -> int:
        if not self.store.needs_watching(streak):
            return self.store.fetch(self.key, offset, buffer)
        own = _native.allocate(len(buffer)).data  # a try that is left behind may write to it at any later time
        got = self.store.attempt(partial(self.store.fetch, self.key, offset, own), streak)
        return _copy(own[:got], buffer)

    def _explain_failure(self, error: Exception) -> None:
        """A range fails in many ways once its object is replaced by a shorter one, or its generation is gone."""
        if self.store.checks_each_read or is_timeout(error):
            return
        try:
            now = self.store.watch(partial(self.store.stat, self.key), LAST_TRY_SECONDS)
        except Exception:
            return
        if now is not None and not now.matches(self.store.pins[self.key]):
            raise changed_error(self.path) from None


def fetch_unverified(ranges: Sequence[tuple[RemoteFile, int, int]]) -> list[memoryview]:
    """Fetches each (file, offset, size) at once. Verify the files before anything rests on the bytes."""
    new = {file for file, _, _ in ranges if file.key not in file.store.pins}
    requests.map(RemoteFile._pin, new)
    buffers = [_native.allocate(file.available(offset, size)).data for file, offset, size in ranges]
    parts = []
    for (file, offset, _), buffer in zip(ranges, buffers, strict=True):
        step = -(-len(buffer) // max(round(len(buffer) / _PART), 1))
        parts += [partial(file._fill, offset + at, buffer[at : at + step]) for at in range(0, len(buffer), step or 1)]
    requests.map(operator.call, parts)
    return buffers


def hold(ranges: Sequence[tuple[File, int, int]]) -> list[File]:
    """A file to read each (file, offset, size) through. The ranges of objects are all fetched now, and verified."""
    files = [file for file, _, _ in ranges]
    wanted = {
        index: (file, offset, size)
        for index, (file, offset, size) in enumerate(ranges)
        if isinstance(file, RemoteFile) and size > 0
    }
    if wanted:
        fetched = fetch_unverified(list(wanted.values()))
        unchecked = {file for file, _, _ in wanted.values() if not file.store.checks_each_read}
        shared = partial(RemoteFile._compare_after, moment=time.monotonic())
        requests.map(shared if min(map(len, fetched)) < _SHARING_BELOW else RemoteFile._compare, unchecked)
        for (index, (file, offset, _)), data in zip(wanted.items(), fetched, strict=True):
            files[index] = _Held(file.path, file.size, file.version, file, offset, data)
    uncached = [index for index, (file, *at) in enumerate(ranges) if index not in wanted and not file.is_at_hand(*at)]
    for index, held in zip(uncached, requests.map(_hold_one, [ranges[index] for index in uncached]), strict=True):
        files[index] = held
    return files


def _hold_one(wanted: tuple[File, int, int]) -> File:
    file, offset, size = wanted
    return _Held(file.path, file.size, file.version, file, offset, file.read_ranges([(offset, size)])[0])


@dataclass(frozen=True, slots=True)
class _Held(File):
    """An object, of which one range is in memory."""

    file: File
    start: int
    data: memoryview

    def read_into(self, offset: int, buffer: memoryview) -> int:
        done = _copy(self.data[offset - self.start :], buffer) if offset >= self.start else 0
        if done < self.available(offset, len(buffer)):
            done += self.file.read_into(offset + done, buffer[done:])
        return done


def _copy(data: memoryview, buffer: memoryview) -> int:
    count = min(len(data), len(buffer))
    _native.copy(data[:count], buffer)
    return count


def read_ahead(file: File, start: int, stop: int | None) -> File:
    """`File.in_order`, for a file whose reads wait."""
    return _ReadAhead(file.path, file.size, file.version, _Blocks(file, start, stop))


class _Blocks:
    """The blocks of a file that are on their way, or lie just behind its reader."""

    def __init__(self, file: File, start: int, stop: int | None) -> None:
        self._file, self._start, self._sure = file, start, stop is not None
        self._stop = file.size if stop is None else min(stop, file.size)
        self._next = start
        self._blocks: deque[tuple[int, int, Task[list[memoryview]]]] = deque()

    def __del__(self) -> None:
        for _, _, call in self._blocks:
            call.cancel()

    def read_into(self, offset: int, buffer: memoryview) -> int:
        wanted, done = self._file.available(offset, len(buffer)), 0
        while done < wanted:
            at = offset + done
            self._advance(at, offset + wanted)
            block = next((block for block in self._blocks if block[0] <= at < block[1]), None)
            if block is None:
                return done + self._file.read_into(at, buffer[done:wanted])
            done += _copy(block[2].result()[0][at - block[0] :], buffer[done:wanted])
        return done

    def _advance(self, at: int, end: int) -> None:
        # Readers of records come back for the one that their last read ended in.
        while self._blocks and self._blocks[0][1] + _FIRST_BLOCK <= at:
            self._blocks.popleft()[2].cancel()
        if at > self._next:
            while self._blocks:
                self._blocks.pop()[2].cancel()
            self._next = at
        probing = not self._sure and end <= _HEAD
        lead = 0 if probing else min(max(_LEAD * (end - self._start), _PART * self._sure), _MOST_AHEAD)
        while self._next < min(at + max(lead, 1), self._stop):
            size = _HEAD - self._next if probing else min(max(lead // 4, _FIRST_BLOCK), _BLOCK)
            size = min(size, self._stop - self._next)
            call = requests.submit(partial(self._file.read_ranges, [(self._next, size)]))
            self._blocks.append((self._next, self._next + size, call))
            self._next += size


@dataclass(frozen=True, slots=True)
class _ReadAhead(File):
    blocks: _Blocks

    def read_into(self, offset: int, buffer: memoryview) -> int:
        return self.blocks.read_into(offset, buffer)
