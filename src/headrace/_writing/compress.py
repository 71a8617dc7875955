"""Compressing a whole file as it is written."""

from zlib_ng import zlib_ng

from headrace._storage.compression.deflate import WINDOW_BITS
from headrace._writing.encoder import Output

_STEP = 4 << 20


class Deflater:
    """An `Output` that writes one "gzip" or "zlib" stream to another, or for "none" the bytes themselves."""

    def __init__(self, output: Output, compression: str) -> None:
        self._output = output
        self._stream = None if compression == "none" else zlib_ng.compressobj(wbits=WINDOW_BITS[compression])

    def write(self, data: bytes | memoryview) -> None:
        if self._stream is None:
            self._output.write(data)
            return
        for start in range(0, len(data), _STEP):
            self._output.write(self._stream.compress(data[start : start + _STEP]))

    def finish(self) -> None:
        if self._stream is not None:
            self._output.write(self._stream.flush())
