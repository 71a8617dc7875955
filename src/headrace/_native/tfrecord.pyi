# Generated from native/python by `make stubs`. Do not edit.
"""TFRecord framing."""

from collections.abc import Sequence
import enum

import headrace._native


class DamageKind(enum.Enum):
    BAD_HEADER = 0

    BAD_PAYLOAD = 1

    TRUNCATED = 2

    TOO_LARGE = 3

    LONG_GAP = 4

def is_header(arg: object, /) -> bool: ...

def embeds_records(arg: headrace._native.Records, /) -> bool: ...

def read_ranges(ranges: Sequence[tuple[object, int, int, int, int, int]], horizon: int, slack: int, skip_damage: bool, max_record: int, max_gap: int) -> tuple[headrace._native.Records, list[tuple[DamageKind, int, int]], int, headrace._native.RangeVerdict, int, float]:
    """
    Reads each (file, its size, shard, start, stop, first record or -1), up to one that needs attention.

    Returns the records, each (kind, shard, position) of damage, the ranges done, the verdict on the next,
    where the record after the last range starts, and the seconds spent waiting for bytes.
    """

class TFRecordStream:
    """The records of bytes that come in order, such as a decompressor's."""

    def __init__(self, readinto: object, shard: int, skip_damage: bool, max_record: int, max_gap: int) -> None: ...

    def next(self, size: int) -> tuple[headrace._native.Records, list[tuple[DamageKind, int, int]], bool]:
        """
        The records in about `size` bytes, any damage, and whether that is all.
        """
