"""One end of the link between a loader and a worker: a socket for pickles, and shared memory for large arrays."""

import itertools
import math
import os
import pickle
import socket
import struct
import weakref
from collections import deque
from typing import Any, NamedTuple

import numpy as np

from headrace._types import Array
from headrace._workers.processes.memory import Lease, Segment, SharedFiles, forks
from headrace._workers.processes.pickling import Packer, Shared, address_of, unpack

_LENGTH = struct.Struct("<Q")
_ALIGNMENT = 64
_SMALLEST_SHARED = 64 << 10  # bytes in one message; fewer go through the socket
_SMALLEST_IN_PLACE, _MOST_IN_PLACE = 256 << 10, 32


class Parcel(NamedTuple):
    """A message that has arrived."""

    body: bytes
    buffers: list[Any]

    @property
    def size(self) -> int:
        return len(self.body) + sum(map(len, self.buffers))

    def open(self) -> Any:
        return unpack(self.body, self.buffers)


def lay_out(buffers: list[Array]) -> list[int]:
    """Where each starts when they are laid end to end, and then the total."""
    return list(itertools.accumulate((-(-len(each) // _ALIGNMENT) * _ALIGNMENT for each in buffers), initial=0))


class Channel:
    """One thread may send while another receives.

    The receiver's arrays lie in the sender's segments. Once it has dropped them, it says so with its next message.
    """

    def __init__(self, link: socket.socket, shared: Shared | None) -> None:
        self._link, self._packer, self._fileset = link, Packer(shared), SharedFiles()
        self._in_place: list[Lease] = []
        self._lent: dict[int, Lease] = {}  # this end's segments, by number
        self._borrowed: dict[int, Segment] = {}  # the other end's
        self._dropped: deque[tuple[int, int]] = deque()  # (number, forks before it arrived), from finalizers
        self._returned: deque[tuple[int, bool]] = deque()  # (number, whether it can be reused)

    def empty(self, shape: tuple[int, ...], dtype: Any) -> Array:
        """An array that the next message can hold without its being copied."""
        size = math.prod(shape) * np.dtype(dtype).itemsize
        if size >= _SMALLEST_IN_PLACE and len(self._in_place) < _MOST_IN_PLACE and not np.dtype(dtype).hasobject:
            self._take_back()
            if (lease := self._fileset.take(size)) is not None:
                self._in_place.append(lease)
                return np.ndarray(shape, dtype, lease.octets())
        return np.empty(shape, dtype)

    def pack(self, message: Any) -> tuple[bytes, list[Array]]:
        return self._packer.pack(message)

    def send(self, body: bytes, buffers: list[Array]) -> None:
        self._take_back()
        places = self._place(buffers) if buffers else []
        self._in_place.clear()
        fileset = self._fileset
        created, retired, fileset.created, fileset.retired = fileset.created, fileset.retired, [], []
        dropped = [self._dropped.popleft() for _ in range(len(self._dropped))]
        # A child that was forked meanwhile may still look at its copy of a batch.
        returned = [(number, before == forks()) for number, before in dropped]
        envelope = pickle.dumps((body, places, [each[:2] for each in created], retired, returned), 5)
        header = _LENGTH.pack(len(envelope))
        if not created:
            self._link.sendall(header + envelope)
            return
        try:
            socket.send_fds(self._link, [header], [each[2] for each in created])
        finally:
            for _, _, descriptor in created:
                os.close(descriptor)
        self._link.sendall(envelope)

    def _take_back(self) -> None:
        while self._returned:
            number, reusable = self._returned.popleft()
            if not reusable:
                self._fileset.spoil(number)
            del self._lent[number]
        self._fileset.tidy()

    def _place(self, buffers: list[Array]) -> list[Any]:
        """For each buffer, its (segment, start, stop), or a copy to go through the socket."""
        places: list[Any] = [self._find(buffer) for buffer in buffers]
        loose = [index for index, place in enumerate(places) if place is None]
        starts = lay_out([buffers[index] for index in loose])
        lease = self._fileset.take(starts[-1]) if starts[-1] >= _SMALLEST_SHARED else None
        if lease is None:
            return [place or bytearray(buffer.data) for place, buffer in zip(places, buffers, strict=True)]
        self._lent[lease.segment.number], octets = lease, lease.octets()
        for index, start in zip(loose, starts, strict=False):
            stop = start + len(buffers[index])
            octets[start:stop] = buffers[index]
            places[index] = (lease.segment.number, start, stop)
        return places

    def _find(self, buffer: Array) -> tuple[int, int, int] | None:
        for lease in self._in_place:
            start = address_of(buffer) - lease.segment.address
            if 0 <= start < lease.segment.size:
                self._lent[lease.segment.number] = lease
                return lease.segment.number, start, start + len(buffer)
        return None

    def receive(self) -> Parcel:
        """Raises EOFError once the other end is gone."""
        header, descriptors, _, _ = socket.recv_fds(self._link, _LENGTH.size, _MOST_IN_PLACE + 1)
        try:
            (length,) = _LENGTH.unpack(header + self._read(_LENGTH.size - len(header)))
            body, places, created, retired, returned = pickle.loads(self._read(length))
            if len(descriptors) < len(created):
                raise OSError("Too many files are open to receive shared memory. Raise the limit (ulimit -n).")
            for (number, size), descriptor in zip(created, descriptors, strict=True):
                self._borrowed[number] = Segment(number, descriptor, size)
        finally:
            for descriptor in descriptors:
                os.close(descriptor)
        for number in retired:
            del self._borrowed[number]
        self._returned.extend(returned)
        views = {number: self._borrow(number) for number in {each[0] for each in places if type(each) is tuple}}
        return Parcel(body, [views[each[0]][each[1] : each[2]] if type(each) is tuple else each for each in places])

    def _borrow(self, number: int) -> Array:
        lease = Lease(self._borrowed[number])
        weakref.finalize(lease, self._dropped.append, (number, forks())).atexit = False
        return lease.octets()

    def _read(self, size: int) -> bytearray:
        data = bytearray(size)
        rest = memoryview(data)
        while rest:
            if not (count := self._link.recv_into(rest)):
                raise EOFError
            rest = rest[count:]
        return data

    def close(self) -> None:
        """Lets go of all shared memory, except what arrays still use."""
        self._link.close()
        for _, _, descriptor in self._fileset.created:
            os.close(descriptor)
        self._fileset, self._lent, self._borrowed = SharedFiles(), {}, {}
