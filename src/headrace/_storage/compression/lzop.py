"""The lzop file format: a header, then chunks that are each compressed alone with LZO1X."""

import struct
from collections.abc import Callable, Iterator

from zlib_ng import zlib_ng

from headrace import _native
from headrace._errors import CorruptDataError
from headrace._limits import Limit
from headrace._native import block as kernel
from headrace._storage.compression.stream import BrokenStream, Packed

MAGIC: bytes = b"\x89LZO\x00\r\n\x1a\n"
CHUNK_BYTES = Limit("HEADRACE_MAX_LZOP_CHUNK_BYTES", 64 << 20)

# Version, library version, version needed, method, level, flags, mode, time, length of the name.
_HEADER = struct.Struct(">HHHBBIIQB")
_WORD = struct.Struct(">I")
_OLDEST, _NEWEST, _LZO1X = 0x0940, 0x1040, (1, 2, 3)
_RAW_ADLER, _EXTRA_FIELD, _HEADER_CRC = 0x1, 0x40, 0x1000
_RAW_SUMS = {_RAW_ADLER: zlib_ng.adler32, 0x100: zlib_ng.crc32}
_STORED_SUMS = {0x2: zlib_ng.adler32, 0x200: zlib_ng.crc32}
_UNSUPPORTED = 0x400 | 0x800 | 0xFC000  # parts, filters, and flags that have no meaning yet
_WRITTEN_CHUNK = 224 << 10  # within Hadoop's buffer

Sums = list[tuple[Callable[..., int], int]]  # each function, and what it should give


def unpack_chunks(packed: Packed) -> Iterator[memoryview]:
    """Of an lzop file, or of several joined end to end."""
    while packed.left:
        flags = _read_header(packed)
        while size := packed.word():
            yield _unpack_chunk(packed, size, flags)


def _read_header(packed: Packed) -> int:
    where = f"at byte {packed.position} of the file"
    if not MAGIC.startswith(packed.take(min(len(MAGIC), packed.left))):
        raise BrokenStream(f"there is no lzop header {where}")
    fixed = bytes(packed.take(_HEADER.size))
    version, _, needed, method, _, flags, _, _, name_size = _HEADER.unpack(fixed)
    checksum = zlib_ng.crc32 if flags & _HEADER_CRC else zlib_ng.adler32
    if version < _OLDEST or needed > _NEWEST or method not in _LZO1X or flags & _UNSUPPORTED:
        raise BrokenStream(
            f"the lzop header {where} is damaged, or asks for more than plain LZO1X (version {needed:#x}, method "
            f"{method}, flags {flags:#x}), in which case the file must first be unpacked with lzop -d"
        )
    if checksum(fixed + packed.take(name_size)) != packed.word():
        raise BrokenStream(f"the checksum of the lzop header {where} is wrong")
    if flags & _EXTRA_FIELD:
        size = packed.word()
        if checksum(packed.take(size), checksum(_WORD.pack(size))) != packed.word():
            raise BrokenStream(f"the checksum of the extra field in the lzop header {where} is wrong")
    return int(flags)


def _unpack_chunk(packed: Packed, size: int, flags: int) -> memoryview:
    position = packed.position - _WORD.size
    chunk, stored_size = f"the lzop chunk at byte {position} of the file", packed.word()
    # One stored byte stands for at most 255.
    if not stored_size <= size <= 256 * stored_size:
        raise BrokenStream(f"{chunk} has impossible sizes")
    raw_sums = _read_sums(packed, _RAW_SUMS, flags)
    stored_sums = _read_sums(packed, _STORED_SUMS, flags if stored_size < size else 0)
    if size > CHUNK_BYTES.value and stored_size <= packed.left:
        # Never passed over: the chunk may well be sound.
        message = f"{packed.file.path}, byte {position}: an lzop chunk has {size:,} bytes. {CHUNK_BYTES.advice}"
        raise CorruptDataError(message, path=packed.file.path, offset=position)
    raw = stored = packed.take(stored_size)
    if stored_size < size and not kernel.lzo_decompress(stored, raw := _native.allocate(size).data):
        raise BrokenStream(f"{chunk} is damaged")
    for data, sums in ((stored, stored_sums), (raw, raw_sums)):
        if any(checksum(data) != expected for checksum, expected in sums):
            raise BrokenStream(f"the checksum of {chunk} is wrong")
    return raw


def _read_sums(packed: Packed, sums: dict[int, Callable[..., int]], flags: int) -> Sums:
    return [(checksum, packed.word()) for flag, checksum in sums.items() if flags & flag]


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
