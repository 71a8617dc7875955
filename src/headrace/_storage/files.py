"""A file that can be read at any offset."""

import errno
import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from headrace import _native
from headrace._errors import HeadraceError

TAIL = 64 << 10


class StorageError(HeadraceError, OSError):
    """A file's bytes could not be got or stored. It says nothing of their soundness, so it is never passed over."""


class RefusedError(StorageError, PermissionError):
    """The store does not allow the request."""


class MissingError(StorageError, FileNotFoundError):
    """The store has no such object."""


@dataclass(frozen=True, slots=True)
class File(ABC):
    """A file as it was listed. It holds no descriptor between reads, and can be pickled."""

    path: str  # without credentials, so fit for messages
    size: int
    version: str  # changes when the content does: a modification time or an entity tag

    remote: ClassVar[bool] = True  # reads mostly wait, so many should run at once

    @property
    def modified(self) -> int | None:
        """When it was last written, in nanoseconds since 1970. None where the store does not say."""
        return None

    @abstractmethod
    def read_into(self, offset: int, buffer: memoryview) -> int:
        """Fills `buffer` from `offset` on, and returns fewer bytes than it holds only at the end of the file."""

    def read(self, offset: int, size: int) -> bytes:
        buffer = bytearray(self.available(offset, size))
        return bytes(buffer[: self.read_into(offset, memoryview(buffer))]) if buffer else b""

    def read_ranges(self, ranges: Sequence[tuple[int, int]]) -> list[memoryview]:
        """The bytes of each (offset, size), cut at the end of the file. A store is asked for all of them at once."""
        buffers = [_native.allocate(self.available(offset, size)).data for offset, size in ranges]
        return [buffer[: self.read_into(offset, buffer)] for (offset, _), buffer in zip(ranges, buffers, strict=True)]

    def tail(self) -> bytes:
        """The last 64 KiB, where a format may keep its footer."""
        return self.read(max(self.size - TAIL, 0), TAIL)

    def in_order(self, start: int = 0, stop: int | None = None) -> "File":
        """The same file, for one reader that goes through it from `start`. A store is read ahead of that reader.

        Without `stop` the reader may give up early, so the reading ahead builds up slowly.
        """
        return self

    def is_at_hand(self, offset: int, size: int) -> bool:
        """Whether this range is likely to be read without waiting for a store."""
        return not (self.remote and self.available(offset, size))

    def verify(self) -> None:  # noqa: B027
        """Raises if the file is no longer the one that was listed. Every read does so too."""

    def available(self, offset: int, size: int) -> int:
        return max(min(size, self.size - offset), 0)


@dataclass(frozen=True, slots=True)
class LocalFile(File):
    remote: ClassVar[bool] = False

    @property
    def modified(self) -> int:
        return int(self.version)

    def read_into(self, offset: int, buffer: memoryview) -> int:
        wanted, done = self.available(offset, len(buffer)), 0
        descriptor = os.open(self.path, os.O_RDONLY)
        try:
            while done < wanted:
                if not (got := os.preadv(descriptor, [buffer[done:wanted]], offset + done)):
                    raise changed_error(self.path)
                done += got
            self._compare(os.fstat(descriptor))
        finally:
            os.close(descriptor)
        return done

    def verify(self) -> None:
        self._compare(os.stat(self.path))

    def _compare(self, status: os.stat_result) -> None:
        if status.st_size != self.size or str(status.st_mtime_ns) != self.version:
            raise changed_error(self.path)


def changed_error(path: str) -> OSError:
    return StorageError(errno.ESTALE, "The file changed after the dataset listed it. Call hr.dataset again", path)
