"""The lzop file format: a header, then chunks that are each compressed alone with LZO1X."""

import struct
from collections.abc import Callable, Iterator
from time import perf_counter
from typing import NamedTuple

from zlib_ng import zlib_ng

from headrace import _native
from headrace._errors import CorruptDataError
from headrace._limits import Limit
from headrace._native import block as kernel
from headrace._storage.files import File
from headrace._workers.meter import charge

MAGIC = b"\x89LZO\x00\r\n\x1a\n"
CHUNK_BYTES = Limit("HEADRACE_MAX_LZOP_CHUNK_BYTES", 64 << 20)

# Version, library version, version needed, method, level, flags, mode, time, length of the name.
_HEADER = struct.Struct(">HHHBBIIQB")
_WORD = struct.Struct(">I")
_OLDEST, _NEWEST, _LZO1X = 0x0940, 0x1040, (1, 2, 3)
_RAW_ADLER, _EXTRA_FIELD, _HEADER_CRC = 0x1, 0x40, 0x1000
_RAW_SUMS = {_RAW_ADLER: zlib_ng.adler32, 0x100: zlib_ng.crc32}
_STORED_SUMS = {0x2: zlib_ng.adler32, 0x200: zlib_ng.crc32}
_UNSUPPORTED = 0x400 | 0x800 | 0xFC000  # parts, filters, and flags that have no meaning yet
_FIRST_READ, _READ = 64 << 10, 1 << 20
_WRITTEN_CHUNK = 224 << 10  # within Hadoop's buffer

Sums = list[tuple[Callable[..., int], int]]  # each function, and what it should give


class _Damage(Exception):
    pass


class _Chunk(NamedTuple):
    name: str
    size: int
    stored: memoryview
    stored_sums: Sums
    raw_sums: Sums

    def unpack(self, raw: memoryview) -> None:
        start = perf_counter()
        if len(self.stored) == self.size:
            raw[:] = self.stored
        elif not kernel.lzo_decompress(self.stored, raw):
            raise _Damage(f"{self.name} is damaged")
        for data, sums in ((self.stored, self.stored_sums), (raw, self.raw_sums)):
            if any(checksum(data) != expected for checksum, expected in sums):
                raise _Damage(f"the checksum of {self.name} is wrong")
        charge("inflate", perf_counter() - start)


class Reader:
    """A `Stream` over an lzop file, or several joined end to end."""

    def __init__(self, file: File) -> None:
        self.problem: str | None = None
        self.consumed = 0
        self._file = file.in_order()
        self._input = self._output = memoryview(b"")
        self._chunks = self._find_chunks()

    def read_into(self, offset: int, buffer: memoryview) -> int:
        done = 0
        try:
            while done < len(buffer) and self.problem is None:
                if self._output:
                    count = min(len(buffer) - done, len(self._output))
                    buffer[done : done + count] = self._output[:count]
                    self._output = self._output[count:]
                    done += count
                elif (chunk := next(self._chunks, None)) is None:
                    break
                elif chunk.size <= len(buffer) - done:
                    chunk.unpack(buffer[done : done + chunk.size])
                    done += chunk.size
                else:
                    self._output = _native.allocate(chunk.size).data
                    chunk.unpack(self._output)
        except _Damage as damage:
            self.problem = str(damage)
        return done

    def _take(self, size: int) -> memoryview:
        kept, left = len(self._input), self._file.size - self.consumed
        if size > left:
            raise _Damage(f"the file is truncated: its lzop stream is cut short at byte {self._file.size}")
        if size > kept:
            start = perf_counter()
            buffer = _native.allocate(min(max(size, _READ if self.consumed else _FIRST_READ), left)).data
            buffer[:kept] = self._input
            self._file.read_into(self.consumed + kept, buffer[kept:])
            self._input = buffer
            charge("storage", perf_counter() - start)
        taken, self._input = self._input[:size], self._input[size:]
        self.consumed += size
        return taken

    def _word(self) -> int:
        return int.from_bytes(self._take(_WORD.size))

    def _find_chunks(self) -> Iterator[_Chunk]:
        while self.consumed < self._file.size:
            flags = self._read_header()
            while size := self._word():
                yield self._read_chunk(size, flags)

    def _read_header(self) -> int:
        where = f"at byte {self.consumed} of the file"
        if not MAGIC.startswith(self._take(min(len(MAGIC), self._file.size - self.consumed))):
            raise _Damage(f"there is no lzop header {where}")
        fixed = bytes(self._take(_HEADER.size))
        version, _, needed, method, _, flags, _, _, name_size = _HEADER.unpack(fixed)
        checksum = zlib_ng.crc32 if flags & _HEADER_CRC else zlib_ng.adler32
        if version < _OLDEST or needed > _NEWEST or method not in _LZO1X or flags & _UNSUPPORTED:
            raise _Damage(
                f"the lzop header {where} is damaged, or asks for more than plain LZO1X (version {needed:#x}, method "
                f"{method}, flags {flags:#x}), in which case the file must first be unpacked with lzop -d"
            )
        if checksum(fixed + self._take(name_size)) != self._word():
            raise _Damage(f"the checksum of the lzop header {where} is wrong")
        if flags & _EXTRA_FIELD:
            size = self._word()
            if checksum(self._take(size), checksum(_WORD.pack(size))) != self._word():
                raise _Damage(f"the checksum of the extra field in the lzop header {where} is wrong")
        return int(flags)

    def _read_chunk(self, size: int, flags: int) -> _Chunk:
        position = self.consumed - _WORD.size
        chunk, stored_size = f"the lzop chunk at byte {position} of the file", self._word()
        # One stored byte stands for at most 255.
        if not stored_size <= size <= 256 * stored_size:
            raise _Damage(f"{chunk} has impossible sizes")
        raw_sums = self._read_sums(_RAW_SUMS, flags)
        stored_sums = self._read_sums(_STORED_SUMS, flags if stored_size < size else 0)
        if size > CHUNK_BYTES.value and stored_size <= self._file.size - self.consumed:
            # Never passed over: the chunk may well be sound.
            message = f"{self._file.path}, byte {position}: an lzop chunk has {size:,} bytes. {CHUNK_BYTES.advice}"
            raise CorruptDataError(message, path=self._file.path, offset=position)
        return _Chunk(chunk, size, self._take(stored_size), stored_sums, raw_sums)

    def _read_sums(self, sums: dict[int, Callable[..., int]], flags: int) -> Sums:
        return [(checksum, self._word()) for flag, checksum in sums.items() if flags & flag]


class Compressor:
    """Writes an lzop file, with a checksum for each chunk, that Hadoop and the lzop program both read."""

    def __init__(self, write: Callable[[bytes | memoryview], object]) -> None:
        self._write = write
        self._pending = bytearray()
        header = _HEADER.pack(0x1010, 0x2060, _OLDEST, 1, 5, _RAW_ADLER, 0o100644, 0, 0)
        write(MAGIC + header + _WORD.pack(zlib_ng.adler32(header)))

    def write(self, data: bytes | memoryview) -> None:
        self._pending += data
        while len(self._pending) >= _WRITTEN_CHUNK:
            self._write_chunk()

    def finish(self) -> None:
        if self._pending:
            self._write_chunk()
        self._write(_WORD.pack(0))

    def _write_chunk(self) -> None:
        raw = bytes(self._pending[:_WRITTEN_CHUNK])
        del self._pending[:_WRITTEN_CHUNK]
        packed = kernel.lzo_compress(raw).data
        stored = packed if len(packed) < len(raw) else raw
        self._write(struct.pack(">III", len(raw), len(stored), zlib_ng.adler32(raw)))
        self._write(stored)
