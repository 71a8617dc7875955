# Generated from native/python by `make stubs`. Do not edit.
"""The block container, and LZO1X."""

from collections.abc import Sequence
import enum
from typing import Annotated

import numpy
from numpy.typing import NDArray

import headrace._native


MARKER: bytes = ...

class BlockFault(enum.Enum):
    NO_MARKER = 0

    BAD_LENGTH = 1

    BAD_VERSION = 2

    BAD_HEADER = 3

    BAD_RECORD = 4

    TRUNCATED = 5

    TOO_LARGE = 6

def read_ranges(ranges: Sequence[tuple[object, int, int, int, int, tuple[int, int]]], skip_damage: bool, max_record: int) -> tuple[headrace._native.Records, list[tuple[BlockFault, int, int]], int, tuple[int, int]]:
    """
    Reads each (file, its size, shard, start, stop, a place before start), up to one that is damaged.

    Returns the records, each (kind, shard, position) of damage, the ranges read, and where the last ended.
    """

def hop(file: object, size: int, place: tuple[int, int], stop: int, spacing: int) -> tuple[Annotated[NDArray[numpy.int64], dict(shape=(None,))], tuple[int, int]]:
    """
    Places about `spacing` apart, as a flat array of pairs, and the first place at or past `stop`.
    """

def frame(class_name: object, data: object, offsets: object) -> Annotated[NDArray[numpy.uint8], dict(shape=(None,))]: ...

def lzo_compress(data: object) -> Annotated[NDArray[numpy.uint8], dict(shape=(None,))]: ...

def lzo_decompress(data: object, to: object) -> bool: ...

class BlockStream:
    """The records of bytes that come in order, such as a decompressor's."""

    def __init__(self, readinto: object, shard: int, skip_damage: bool, max_record: int) -> None: ...

    def next(self, size: int) -> tuple[headrace._native.Records, list[tuple[BlockFault, int, int]], bool]:
        """
        The records in about `size` bytes, any damage, and whether that is all.
        """
