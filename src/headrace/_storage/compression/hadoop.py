"""Hadoop's framing of snappy and LZ4.

A block is its size after decompression, and then chunks until that many bytes have come. A chunk is its stored size and
its bytes. Sizes are big-endian words. There is no signature, no checksum and no mark for the end.
"""

from collections.abc import Iterator

from headrace._errors import CorruptDataError
from headrace._limits import Limit
from headrace._storage.compression.stream import BrokenStream, Packed
from headrace._storage.files import File

CHUNK_BYTES = Limit("HEADRACE_MAX_HADOOP_CHUNK_BYTES", 64 << 20)

_MOST_GROWTH = 255  # of either codec
_EMPTY = bytes(4)


def hadoop_codec(head: bytes, file: File) -> str | None:
    """The codec that can unpack the file's first chunk, if one can."""
    if head == _EMPTY:  # which is also how a cut TFRecord file can look
        return next((name for name in _UNPACK if file.path.endswith(f".{name}")), None)
    size, stored = int.from_bytes(head[:4]), int.from_bytes(head[4:8])
    limit = max(CHUNK_BYTES.value, CHUNK_BYTES.default)  # a file over a lowered limit is still to be named
    if not (0 < size < 1 << 31 and 0 < stored <= min(_bound(size), limit, file.size - 8)):
        return None
    for name in _UNPACK:
        try:
            next(unpack_blocks(Packed(file, name), limit))
        except (BrokenStream, CorruptDataError):
            continue
        return name
    return None


def unpack_blocks(packed: Packed, limit: int | None = None) -> Iterator[bytes]:
    unpack, limit = _UNPACK[packed.compression], limit or CHUNK_BYTES.value
    while packed.left:
        size = packed.word()
        while size:
            if not 0 < (stored := packed.word()) <= _bound(size):
                raise packed.damaged("a chunk has an impossible size")
            if stored <= packed.left:
                _check_limit(packed, stored, limit)
            piece = unpack(packed, packed.take(stored), min(size, _MOST_GROWTH * stored), limit)
            if not piece:
                raise packed.damaged("a chunk is empty")
            size -= len(piece)
            yield piece


def _bound(size: int) -> int:
    """The most that either codec makes of `size` bytes."""
    return size + size // 6 + 32


def _check_limit(packed: Packed, size: int, limit: int) -> None:
    if size > limit:  # never passed over: the chunk may well be sound
        path = packed.file.path
        raise CorruptDataError(
            f"{path}: a {packed.compression} chunk has too many bytes. {CHUNK_BYTES.advice}", path=path
        )


def _unpack_snappy(packed: Packed, data: memoryview, most: int, limit: int) -> bytes:
    import pyarrow as pa

    size = 0
    for index, byte in enumerate(data[:5]):  # a varint
        size |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            break
    if size > most:
        raise packed.damaged("a chunk is larger than its block")
    _check_limit(packed, size, limit)
    try:
        return bytes(pa.decompress(data, size, "snappy", asbytes=True))
    except (OSError, pa.ArrowInvalid) as error:
        raise packed.damaged(error) from None


def _unpack_lz4(packed: Packed, data: memoryview, most: int, limit: int) -> bytes:
    import lz4.block

    try:
        return bytes(lz4.block.decompress(data, uncompressed_size=min(most, limit)))
    except lz4.block.LZ4BlockError:
        _check_limit(
            packed, most, limit
        )  # a chunk does not state its size, so one that is too large fails in the same way
        raise packed.damaged("a chunk is malformed") from None


_UNPACK = {"snappy": _unpack_snappy, "lz4": _unpack_lz4}
