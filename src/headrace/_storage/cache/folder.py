"""The cache's folder, and the room in it that all its users share."""

import contextlib
import fcntl
import logging
import os
import shutil
import time
import zlib
from collections.abc import Callable, Iterator
from typing import IO, Any

from headrace._errors import UsageError, check_count
from headrace._workers.threads import ProcessLock, pause

_VERSION = 1
_LOCK_SECONDS, _REST_SECONDS = 2.0, 30.0
_SPARE_BYTES, _SPARE_SHARE = 1 << 30, 0.05  # the lesser of the two stays free, for checkpoints and logs


class Cache:
    """Keeps what a dataset reads from remote and compressed files on a local disk, so later epochs read it there.

    It never changes the order or a state. Ranks and jobs may share a folder, and it may be deleted at any time.

    Args:
        folder: Where to keep it. It is made when first needed.
        max_bytes: The most that the folder may hold. None leaves only 1 GiB of the disk free, or 5% of a small one.
            A full cache keeps what it has, since evicting gains nothing when each epoch reads everything.
    """

    def __init__(self, folder: str | os.PathLike[str], max_bytes: int | None = None) -> None:
        given = os.fsdecode(folder)
        self.folder = os.path.abspath(os.path.expanduser(given))
        if not given or "://" in given or os.path.isfile(self.folder):
            raise UsageError("A cache's folder must be a folder on a local disk, and not a URL, a file or empty.")
        self.max_bytes = None if max_bytes is None else check_count("max_bytes", max_bytes, 0)

    def __repr__(self) -> str:
        return f"hr.Cache({self.folder!r}, max_bytes={self.max_bytes})"


class Space:
    """Grants room for files. The file `total` holds the sum of their sizes, and is locked while one of them grows.

    A file gets its full size before its bytes are written, so a killed process leaves the sum right, or too high
    until the next count.
    """

    def __init__(self, cache: Cache) -> None:
        self.root = os.path.join(cache.folder, f"v{_VERSION}")
        self._cache = cache
        self._lock = ProcessLock()
        self._counted = self._warned = False
        self._rests_until = 0.0

    def __reduce__(self) -> tuple[Any, ...]:
        return Space, (self._cache,)

    def reserve(self, path: str, size: int) -> bool:
        """Makes `path` a file of `size` bytes, if there is room."""
        return self._change(path, lambda: size - _size(path), lambda file: file.truncate(size))

    def append(self, path: str, data: bytes) -> None:
        self._change(path, lambda: len(data), lambda file: file.write(data))

    def remove(self, path: str) -> None:
        if os.path.exists(path):
            self._change(path, lambda: -_size(path), lambda _: os.unlink(path))

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        """A failure costs only speed. Nothing is written for a while after it."""
        try:
            yield
        except OSError as error:
            self._rests_until = time.monotonic() + _REST_SECONDS
            self._warn(f"cannot be written to ({error})")

    def _change(self, path: str, growth: Callable[[], int], apply: Callable[[IO[bytes]], object]) -> bool:
        with self._lock, self.writing():
            if time.monotonic() < self._rests_until:
                return False
            with _locked(self.root) as total:
                folder = os.path.dirname(path)
                # Beside an entry's folder lie only those of the same file's other versions.
                if not os.path.isdir(folder) and (stale := _size_below(os.path.dirname(folder))):
                    shutil.rmtree(os.path.dirname(folder))
                    total.add(-stale)
                if self._grant(total, growth()):
                    os.makedirs(folder, exist_ok=True)
                    with open(path, "ab") as file:
                        apply(file)
                    return True
        return False

    def _grant(self, total: "_Total", growth: int) -> bool:
        limit, disk = self._cache.max_bytes, shutil.disk_usage(self.root)
        if growth > 0 and disk.free - growth < min(_SPARE_BYTES, disk.total * _SPARE_SHARE):
            self._warn("is on a disk that is nearly full")
            return False
        if growth > 0 and limit is not None:
            if total.bytes + growth > limit and not self._counted:  # someone may have deleted a part
                self._counted = True
                total.recount()
            if total.bytes + growth > limit:
                return False
        total.add(growth)
        return True

    def _warn(self, problem: str) -> None:
        if not self._warned:
            self._warned = True
            message = f"The cache in {self._cache.folder} {problem}. What it lacks is read from the source."
            logging.getLogger("headrace").warning(message)


class _Total:
    """The bytes in the folder. They are counted afresh if the stored number is missing or damaged."""

    def __init__(self, root: str, descriptor: int) -> None:
        self._root, self._descriptor = root, descriptor
        stored = os.pread(descriptor, 32, 0)
        self.bytes = int.from_bytes(stored[:8])
        if stored != self._encoded():
            self.recount()

    def _encoded(self) -> bytes:
        number = self.bytes.to_bytes(8)
        return number + zlib.crc32(number).to_bytes(4)

    def recount(self) -> None:
        os.ftruncate(self._descriptor, len(self._encoded()))
        self.add(_size_below(self._root) - self.bytes)

    def add(self, growth: int) -> None:
        self.bytes = max(self.bytes + growth, 0)
        os.pwrite(self._descriptor, self._encoded(), 0)


@contextlib.contextmanager
def _locked(root: str) -> Iterator[_Total]:
    os.makedirs(root, exist_ok=True)
    descriptor, end = os.open(f"{root}/total", os.O_RDWR | os.O_CREAT, 0o666), time.monotonic() + _LOCK_SECONDS
    try:
        while True:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if time.monotonic() > end:  # its holder may have been suspended
                    raise TimeoutError("another process keeps it locked") from None
                pause(0.001)
        try:
            yield _Total(root, descriptor)
        finally:
            fcntl.flock(descriptor, fcntl.LOCK_UN)  # closing would not do, if a forked child has the descriptor too
    finally:
        os.close(descriptor)


def _size(path: str) -> int:
    try:
        return os.path.getsize(path)
    except FileNotFoundError:
        return 0


def _size_below(folder: str) -> int:
    return sum(_size(os.path.join(parent, name)) for parent, _, names in os.walk(folder) for name in names)
