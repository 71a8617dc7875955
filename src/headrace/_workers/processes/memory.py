"""Shared memory without names, so that none of it can outlive the processes that use it."""

import ctypes
import itertools
import mmap
import os
import tempfile
import weakref
from collections import deque
from functools import cache
from typing import Any

import numpy as np

from headrace._types import Array

_MOST_SEGMENTS = 2048  # of one fileset; the system allows a process about 65,000 mappings
_IDLE_SEGMENTS, _IDLE_BYTES = 8, 128 << 20  # a fileset keeps whichever is more

_forks = 0


def _count_fork() -> None:
    global _forks
    _forks += 1


os.register_at_fork(before=_count_fork)


@cache
def _libc() -> Any:
    libc = ctypes.CDLL(None, use_errno=True)
    libc.mmap.restype = ctypes.c_ssize_t
    libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_int64]
    libc.munmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t]
    return libc


def forks() -> int:
    """How often this process has forked. A child shares whatever was mapped at the time."""
    return _forks


def anonymous_file(size: int) -> int:
    """A descriptor. Its space is reserved, so a shortage is an OSError now and not a bus error later."""
    if hasattr(os, "memfd_create"):
        descriptor = os.memfd_create("headrace")
    else:
        with tempfile.TemporaryFile() as file:
            descriptor = os.dup(file.fileno())
    try:
        if hasattr(os, "posix_fallocate"):
            os.posix_fallocate(descriptor, 0, size)
        else:
            while (left := size - os.fstat(descriptor).st_size) > 0:
                os.write(descriptor, bytes(min(left, 1 << 20)))
    except OSError:
        os.close(descriptor)
        raise
    return descriptor


class Segment:
    """A mapping that, unlike one of Python's `mmap`, keeps no descriptor open."""

    def __init__(self, number: int, descriptor: int, size: int) -> None:
        flags = mmap.MAP_SHARED | getattr(mmap, "MAP_POPULATE", 0)
        self.number, self.size = number, size
        self.address: int = _libc().mmap(None, size, mmap.PROT_READ | mmap.PROT_WRITE, flags, descriptor, 0)
        if self.address == -1:
            raise OSError(ctypes.get_errno(), f"Cannot map {size:,} bytes of shared memory")
        weakref.finalize(self, _libc().munmap, self.address, size).atexit = False


class Lease:
    """The use of a segment. It lives for as long as any array over it does."""

    def __init__(self, segment: Segment) -> None:
        self.segment = segment
        self.__array_interface__ = {
            "data": (segment.address, False),
            "shape": (segment.size,),
            "typestr": "|u1",
            "version": 3,
        }

    def octets(self) -> Array:
        return np.asarray(self)


class SharedFiles:
    """The segments that one end of a channel writes. They are reused, since new pages cost more than a copy."""

    def __init__(self) -> None:
        self.created: list[tuple[int, int, int]] = []  # (number, size, descriptor) that the other end has yet to get
        self.retired: list[int] = []  # numbers that it has yet to forget
        self._numbers = itertools.count()
        self._count = 0
        self._released: deque[Segment] = deque()  # finalizers add to it, from any thread
        self._idle: list[Segment] = []
        self._idle_bytes = 0
        self._spoiled: set[int] = set()

    def take(self, size: int) -> Lease | None:
        """None if no shared memory is to be had."""
        self.tidy()
        fitting = next((each for each in reversed(self._idle) if size <= each.size <= 2 * size), None)
        if (segment := self._create(size) if fitting is None else self._use(fitting)) is None:
            return None
        lease = Lease(segment)
        weakref.finalize(lease, self._released.append, segment).atexit = False
        return lease

    def spoil(self, number: int) -> None:
        """Keeps a segment from being written again."""
        self._spoiled.add(number)

    def tidy(self) -> None:
        while self._released:
            segment = self._released.popleft()
            if segment.number in self._spoiled:
                self._retire(segment)
            else:
                self._idle.append(segment)
                self._idle_bytes += segment.size
        while len(self._idle) > _IDLE_SEGMENTS and self._idle_bytes > _IDLE_BYTES:
            self._retire(self._use(self._idle[0]))

    def _use(self, segment: Segment) -> Segment:
        self._idle.remove(segment)
        self._idle_bytes -= segment.size
        return segment

    def _retire(self, segment: Segment) -> None:
        self._spoiled.discard(segment.number)
        self.retired.append(segment.number)
        self._count -= 1

    def _create(self, size: int) -> Segment | None:
        if self._count >= _MOST_SEGMENTS:
            return None
        step = 1 << max(size.bit_length() - 4, 0)
        size = -(-size // step) * step  # so that batches of about one size fit each other's segments
        try:
            descriptor = anonymous_file(size)
        except OSError:
            return None
        try:
            segment = Segment(next(self._numbers), descriptor, size)
        except OSError:
            os.close(descriptor)
            return None
        self._count += 1
        self.created.append((segment.number, size, descriptor))
        return segment
