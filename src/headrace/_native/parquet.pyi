# Generated from native/python by `make stubs`. Do not edit.
"""Decodes the common pages of Parquet into Arrow arrays."""

from collections.abc import Callable, Sequence
from typing import Annotated

import numpy
from numpy.typing import NDArray


class Unhandled(Exception):
    pass

def chunk_facts(footer: object) -> Annotated[NDArray[numpy.int64], dict(shape=(None,))]:
    """The fields of ChunkFacts for each column chunk in turn."""

class PageCodec:
    @staticmethod
    def snappy() -> PageCodec: ...

    @staticmethod
    def zstd_at(address: int) -> PageCodec:
        """Takes the address of ZSTD_decompress."""

    @staticmethod
    def calling(function: Callable) -> PageCodec:
        """
        Takes a function of a page and its full size, and calls it with the GIL.
        """

class ParquetRows:
    def __len__(self) -> int: ...

    def capsule(self) -> object:
        """An Arrow struct array that shares their memory."""

class ParquetReader:
    def __init__(self, file: object, size: int, schema: object, leaves: Sequence[tuple[int, int, int, int, int, int, PageCodec | None]], crc32: int) -> None:
        """
        Takes a local path or a `read_into`, the capsule of an Arrow schema, and the address of zlib's crc32.
        """

    def fill(self, rows: int, slack: int) -> None:
        """
        Decodes up to so many rows. Several threads can share this for a local file.
        """

    def take(self, rows: int) -> ParquetRows: ...
