"""Zstandard, bzip2, xz and LZ4's frame format. A file may hold several frames, end to end."""

import sys
from collections.abc import Iterator
from typing import Any

from headrace._errors import CorruptDataError
from headrace._limits import Limit
from headrace._storage.compression.stream import OUTPUT_STEP, Packed

WINDOW_BYTES = Limit("HEADRACE_MAX_WINDOW_BYTES", 128 << 20)

_INPUT_STEP = 64 << 10
_XZ_STATE = 1 << 20  # what xz needs beside its window
_XZ_PADDING = bytes(4)
_OVER_LIMIT = ("requires too much memory", "Memory usage limit")  # as zstd and xz put it


def _decompressor(compression: str) -> tuple[Any, type[Exception]]:
    """One for a single frame, and what it raises."""
    if compression == "bzip2":
        import bz2

        return bz2.BZ2Decompressor(), OSError
    if compression == "xz":
        import lzma

        return lzma.LZMADecompressor(lzma.FORMAT_XZ, WINDOW_BYTES.value + _XZ_STATE), lzma.LZMAError
    if compression == "lz4":
        import lz4.frame

        return lz4.frame.LZ4FrameDecompressor(), RuntimeError
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    window = zstd.DecompressionParameter.window_log_max
    least, most = window.bounds()
    return zstd.ZstdDecompressor(
        options={window: min(max(WINDOW_BYTES.value.bit_length() - 1, least), most)}
    ), zstd.ZstdError


def unpack_frames(packed: Packed) -> Iterator[bytes]:
    while packed.left:
        yield from _unpack_frame(packed)
        while packed.compression == "xz" and packed.peek(len(_XZ_PADDING)) == _XZ_PADDING:
            packed.take(len(_XZ_PADDING))


def _unpack_frame(packed: Packed) -> Iterator[bytes]:
    frame, failure = _decompressor(packed.compression)
    start, given = packed.position, 0  # the bytes given last stay in `packed`, since the next frame may start in them
    while not frame.eof:
        data: bytes | memoryview = b""
        if frame.needs_input:
            packed.take(given)
            given = len(data := packed.peek(_INPUT_STEP))
        try:
            piece = frame.decompress(data, OUTPUT_STEP)
        except failure as error:
            if any(words in str(error) for words in _OVER_LIMIT):  # never passed over: the frame may well be sound
                path, problem = packed.file.path, f"its {packed.compression} frame needs too large a window"
                raise CorruptDataError(f"{path}, byte {start}: {problem}. {WINDOW_BYTES.advice}", path=path) from None
            raise packed.damaged(error) from None
        if not (given or piece or frame.eof):
            raise packed.truncated()
        yield piece
    packed.take(given - len(frame.unused_data or b""))
