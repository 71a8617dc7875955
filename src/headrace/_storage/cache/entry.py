"""What the cache holds of one version of one file.

An entry is the folder `v1/<file>/<version>/`, both names being hashes. Bytes are kept in blocks of 1 MiB, one to a
file, named `<compression>-<number>`: "none" for an object as it is stored, or else what was inflated. A shorter block
is the last. See native/cache/block.h for a block's file.

Checksums start from a hash of the block's name, and nothing else tells a sound block from one that is torn or not yet
written. Writers need no lock and no draft, since they all write the same bytes.
"""

import hashlib
import os
import re
import zlib
from collections.abc import Iterable

from headrace._native import cache as kernel
from headrace._storage.cache.folder import Space

BLOCK: int = kernel.BLOCK_BYTES

_NOTE = re.compile(rb"^([0-9a-f]{16}) (\d{1,20}) ([0-9a-f]{8})$", re.M)


def _hash(text: str) -> str:
    return hashlib.blake2b(os.fsencode(text), digest_size=16).hexdigest()


class Entry:
    def __init__(self, space: Space, identity: str, version: str, compression: str) -> None:
        self._space, self._name = space, f"{_hash(identity)}/{_hash(version)}/{compression}"

    def path(self, part: int | str) -> str:
        return f"{self._space.root}/{self._name}-{part}"

    def _seed(self, part: int | str) -> int:
        return zlib.crc32(f"{self._name}-{part}".encode())

    def read_into(self, offset: int, buffer: memoryview) -> int | None:
        """Fills `buffer`, and returns fewer bytes only at the end. None if some are not there, or not sound."""
        done = 0
        while done < len(buffer):
            number, start = divmod(offset + done, BLOCK)
            part = buffer[done : done + BLOCK - start]
            got = kernel.read_block(os.fsencode(self.path(number)), self._seed(number), start, part)
            if got is None:
                return None
            done += got
            if got < len(part):
                break
        return done

    def reserve(self, number: int, size: int) -> bool:
        """Whether a block of `size` bytes may now be written."""
        return self._space.reserve(self.path(number), kernel.HEADER_BYTES + size)

    def write(self, number: int, data: memoryview) -> None:
        with self._space.writing(), open(self.path(number), "r+b") as file:
            file.write(kernel.header_of(data, self._seed(number)))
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
        return b"%08x" % zlib.crc32(b"%s %d" % (key, value), self._seed("notes"))
