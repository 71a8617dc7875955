# Generated from native/python by `make stubs`. Do not edit.
"""The lines of text files, and the samples of tar files."""

from collections.abc import Sequence
import enum
from typing import Annotated

import numpy
from numpy.typing import NDArray

import headrace._native


class FrameFault(enum.Enum):
    BAD_QUOTE = 0

    BAD_HEADER = 1

    TRUNCATED = 2

def split_lines(data: object, shard: int, position: int, stop: int, at_end: bool, separator: int, quoted: bool) -> tuple[headrace._native.Records, list[tuple[FrameFault, int]], int, bool]:
    """
    Returns the records, each fault with its position, how far all is accounted for, and if that is all.
    """

def join_lines(chunks: list, refs: object, flatten: bool = ...) -> Annotated[NDArray[numpy.uint8], dict(shape=(None,))]: ...

def longest_braced(chunks: list, refs: object) -> int:
    """
    The size of the longest record, or 0 unless each starts with { and ends with }.
    """

def longest_plain_run(arg0: object, arg1: int, arg2: int, /) -> int: ...

def has_leading_zero(arg0: object, arg1: int, /) -> bool: ...

LOOK_FURTHER_BACK: int = ...

DOUBTFUL: int = ...

def is_tar_header(arg: object, /) -> bool: ...

def split_samples(data: object, shard: int, position: int, stop: int, at_end: bool) -> tuple[headrace._native.Records, list[tuple[FrameFault, int]], int, bool]:
    """Returns the same as `split_lines`."""

def guess_sample(arg0: object, arg1: int, arg2: int, arg3: int, /) -> int: ...

def embeds_archive(arg0: list, arg1: object, /) -> bool: ...

def gather_fields(chunks: list, refs: object, fields: Sequence[bytes]) -> tuple[list[tuple[Annotated[NDArray[numpy.uint8], dict(shape=(None,))], Annotated[NDArray[numpy.int64], dict(shape=(None,))], Annotated[NDArray[numpy.uint8], dict(shape=(None,))]]], list[bytes], list[tuple[int, bytes]]]:
    """
    Returns (values, offsets, present) for the keys and for each field, the names of other fields, and each
    row that has a field twice, with its name.
    """
