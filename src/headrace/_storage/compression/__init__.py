"""Recognising and inflating compressed files."""

import re
from collections.abc import Callable, Iterator
from functools import partial

from headrace._errors import CorruptDataError
from headrace._limits import INFLATED_BYTES
from headrace._storage.cache.files import CachedFile
from headrace._storage.compression import lzop
from headrace._storage.compression.cached import CachedStream
from headrace._storage.compression.deflate import GzipStream, inflate
from headrace._storage.compression.frames import unpack_frames
from headrace._storage.compression.hadoop import hadoop_codec, unpack_blocks
from headrace._storage.compression.stream import Packed, PieceStream, Stream
from headrace._storage.files import File

__all__ = ["COMPRESSIONS", "Stream", "open_stream", "sniff_compression"]

COMPRESSIONS = ("none", "gzip", "zlib", "zstd", "bzip2", "xz", "lz4", "snappy", "lzop")

_LZ4_FRAME = b"\x04\x22\x4d\x18"
_SIGNATURES = {
    "gzip": rb"\x1f\x8b",
    "zstd": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",  # the second is a frame to skip, which pzstd writes first
    "bzip2": rb"BZh[1-9](1AY&SY|\x17rE8P\x90)",  # a block, or the end
    "xz": rb"\xfd7zXZ\x00",
    "lz4": re.escape(_LZ4_FRAME),
    "lzop": re.escape(lzop.MAGIC),
}
_UNPACK: dict[str, Callable[[Packed], Iterator[bytes | memoryview]]] = {"zlib": inflate, "lzop": lzop.unpack_chunks}


def sniff_compression(head: bytes, file: File | None) -> str:
    """Call it only after ruling out the plain formats, whose first bytes can look like these.

    Hadoop's codecs have no signature, and are found only if there is a `file` to try them on.
    """
    for name, signature in _SIGNATURES.items():
        if re.match(signature, head):
            return name
    if len(head) >= 2 and head[0] & 0x8F == 8 and int.from_bytes(head[:2]) % 31 == 0:
        return "zlib"
    return (file and hadoop_codec(head, file)) or "none"


def open_stream(file: File, compression: str) -> Stream:
    if isinstance(file, CachedFile):
        stream = CachedStream(file.entry(compression), partial(_decompressor, file.to_inflate(), compression))
        return _Limited(stream, file.path)
    return _Limited(_decompressor(file, compression), file.path)


def _decompressor(file: File, compression: str) -> Stream:
    if compression == "gzip":
        return GzipStream(file)
    packed = Packed(file.in_order(), compression)
    in_blocks = compression == "snappy" or (compression == "lz4" and packed.peek(len(_LZ4_FRAME)) != _LZ4_FRAME)
    unpack = unpack_blocks if in_blocks else _UNPACK.get(compression, unpack_frames)
    return PieceStream(packed, unpack(packed))


class _Limited:
    """Refuses a file that inflates to too much. That is not damage, so it is never passed over."""

    def __init__(self, stream: Stream, path: str) -> None:
        self._stream, self._path, self._room = stream, path, INFLATED_BYTES.value

    @property
    def problem(self) -> str | None:
        return self._stream.problem

    @property
    def consumed(self) -> int:
        return self._stream.consumed

    def read_into(self, offset: int, buffer: memoryview) -> int:
        got = self._stream.read_into(offset, buffer)
        self._room -= got
        if self._room < 0:
            message = f"{self._path}: the file has too many bytes after decompression. {INFLATED_BYTES.advice}"
            raise CorruptDataError(message, path=self._path)
        return got
