"""What the cache holds of one version of one file.

An entry is the folder `v1/<file>/<version>/`, both names being hashes. Bytes are kept in blocks of 1 MiB, one to a
file, named `<compression>-<number>`: "none" for an object as it is stored, or else what was inflated. A shorter block
is the last. A block's file has a header and then the bytes. The header holds their count, the running CRC-32 at the
start of each page and at the end, and its own CRC-32. So any run of pages is checked by itself, without the rest.

Checksums start from a hash of the block's name, and nothing else tells a sound block from one that is torn or not yet
written. Writers need no lock and no draft, since they all write the same bytes.
"""

import hashlib
import os
import re
import struct
from collections.abc import Iterable
from itertools import accumulate

from zlib_ng import zlib_ng

from headrace._storage.cache.folder import Space

BLOCK = 1 << 20

_PAGE = 32 << 10
_SUMS = struct.Struct(f"<I{BLOCK // _PAGE + 1}I")
_HEADER = _SUMS.size + 4
_NOTE = re.compile(rb"^([0-9a-f]{16}) (\d{1,20}) ([0-9a-f]{8})$", re.M)


def _hash(text: str) -> str:
    return hashlib.blake2b(os.fsencode(text), digest_size=16).hexdigest()


class Entry:
    def __init__(self, space: Space, identity: str, version: str, compression: str) -> None:
        self._space, self._name = space, f"{_hash(identity)}/{_hash(version)}/{compression}"

    def path(self, part: int | str) -> str:
        return f"{self._space.root}/{self._name}-{part}"

    def _seed(self, part: int | str) -> int:
        return zlib_ng.crc32(f"{self._name}-{part}".encode())

    def read_into(self, offset: int, buffer: memoryview) -> int | None:
        """Fills `buffer`, and returns fewer bytes only at the end. None if some are not there, or not sound."""
        done = 0
        while done < len(buffer):
            number, start = divmod(offset + done, BLOCK)
            part = buffer[done : done + BLOCK - start]
            if (got := self._read_block(number, start, part)) is None:
                return None
            done += got
            if got < len(part):
                break
        return done

    def _read_block(self, number: int, start: int, buffer: memoryview) -> int | None:
        try:
            descriptor = os.open(self.path(number), os.O_RDONLY)
            try:
                return _read_checked(descriptor, self._seed(number), start, buffer)
            finally:
                os.close(descriptor)
        except OSError:
            return None

    def reserve(self, number: int, size: int) -> bool:
        """Whether a block of `size` bytes may now be written."""
        return self._space.reserve(self.path(number), _HEADER + size)

    def write(self, number: int, data: memoryview) -> None:
        pages = (data[start : start + _PAGE] for start in range(0, BLOCK, _PAGE))
        seed = self._seed(number)
        sums = _SUMS.pack(len(data), *accumulate(pages, lambda sum, page: zlib_ng.crc32(page, sum), initial=seed))
        with self._space.writing(), open(self.path(number), "r+b") as file:
            file.write(sums + zlib_ng.crc32(sums, seed).to_bytes(4, "little"))
            file.write(data)

    def remove(self, parts: Iterable[int | str]) -> None:
        for part in parts:
            self._space.remove(self.path(part))

    def notes(self) -> dict[bytes, int]:
        """Numbers that were noted, by key. They are lines in the file `<compression>-notes`, each with its CRC-32."""
        try:
            with open(self.path("notes"), "rb") as file:
                lines = _NOTE.findall(file.read())
        except OSError:
            return {}
        return {key: int(value) for key, value, check in lines if check == self._check(key, int(value))}

    def note(self, key: bytes, value: int) -> None:
        """`key` is 16 hex digits."""
        # The first line end sets it apart from a line that was cut short.
        self._space.append(self.path("notes"), b"\n%s %d %s\n" % (key, value, self._check(key, value)))

    def _check(self, key: bytes, value: int) -> bytes:
        return b"%08x" % zlib_ng.crc32(b"%s %d" % (key, value), self._seed("notes"))


def _read_checked(descriptor: int, seed: int, start: int, buffer: memoryview) -> int | None:
    header = os.pread(descriptor, _HEADER, 0)
    if header[_SUMS.size :] != zlib_ng.crc32(header[: _SUMS.size], seed).to_bytes(4, "little"):
        return None
    size, *sums = _SUMS.unpack_from(header)
    if (stop := min(start + len(buffer), size)) <= start:
        return 0
    first, last = start // _PAGE, -(-stop // _PAGE)
    # The rest of the first and last pages goes elsewhere, so the bytes need no second copy.
    before, after = (memoryview(bytearray(count)) for count in (start - first * _PAGE, min(last * _PAGE, size) - stop))
    parts = [before, buffer[: stop - start], after]
    if os.preadv(descriptor, parts, _HEADER + first * _PAGE) < sum(map(len, parts)):
        return None
    running = sums[first]
    for part in parts:
        running = zlib_ng.crc32(part, running)
    return stop - start if running == sums[last] else None
