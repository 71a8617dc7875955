"""Functions of shared libraries, which kernels call by address and so without the GIL."""

import ctypes
from contextlib import suppress
from functools import cache

from zlib_ng import zlib_ng


def address_of(library: str, function: str) -> int:
    """0 if there is no such function."""
    with suppress(OSError, AttributeError):
        return ctypes.cast(getattr(ctypes.CDLL(library), function), ctypes.c_void_p).value or 0
    return 0


@cache
def crc32_address() -> int:
    return address_of(zlib_ng.__file__, "zng_crc32") or address_of("libz.so.1", "crc32")
