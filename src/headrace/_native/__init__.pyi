# Generated from native/python by `make stubs`. Do not edit.
"""
The kernels. Arrays are passed as contiguous buffers, and index arrays must be int64.
"""

from collections.abc import Sequence
import enum
from typing import Annotated

import numpy
from numpy.typing import NDArray

from headrace._native import (
    arrow as arrow,
    batches as batches,
    block as block,
    cache as cache,
    datarecord as datarecord,
    framing as framing,
    hashing as hashing,
    images as images,
    packing as packing,
    parquet as parquet,
    samples as samples,
    tensor as tensor,
    tfrecord as tfrecord,
    writing as writing
)


HARDWARE_CRC: bool = ...

VECTORS: bool = ...

class Number(enum.IntEnum):
    INT64 = 0

    FLOAT32 = 1

    FLOAT64 = 2

    FLOAT16 = 3

    BFLOAT16 = 4

    INT32 = 5

    INT16 = 6

    INT8 = 7

    UINT64 = 8

    UINT32 = 9

    UINT16 = 10

    UINT8 = 11

    BOOL = 12

class RangeVerdict(enum.Enum):
    READ = 0

    UNSURE = 1

    MISLEADING = 2

class ListKind(enum.IntEnum):
    NONE = 0

    BYTES = 1

    FLOAT = 2

    INT64 = 3

class ExampleFault(enum.IntEnum):
    MALFORMED = 0

    MISSING = 1

    WRONG_KIND = 2

    WRONG_COUNT = 3

    INEXACT = 4

class ExampleDecoder:
    def __init__(self, fields: list, watch: bool) -> None: ...

    def decode(self, chunks: list, refs: object, dense: object, starts: object, all_faults: bool) -> tuple:
        """
        Fills `dense`, and returns the lists, each (kind, row, field, found) of a fault, and unknown keys.
        """

def survey_examples(records: Records, ranges: bool) -> tuple: ...

def park_at_exit(threads: Sequence[int]) -> None:
    """
    Keeps the threads with these identifiers from aborting the process when the interpreter ends them.
    """

class GzipReader:
    def __init__(self, read_into: object, crc32: int) -> None:
        """Takes a file's `read_into`, and the address of zlib's crc32."""

    def readinto(self, buffer: object) -> int | None:
        """
        The count of bytes, which fill the buffer except at the end. None if the file is refused, for good.
        """

def derive(key: int, value: int) -> int: ...

def shuffle(values: object, key: int, group: int) -> None: ...

def permute_indices(start: int, stop: int, count: int, key: int) -> Annotated[NDArray[numpy.int64], dict(shape=(None,))]: ...

def derive_each(key: int, first: object, second: object) -> Annotated[NDArray[numpy.uint64], dict(shape=(None,))]: ...

def expand_runs(starts_and_counts: list) -> Annotated[NDArray[numpy.int64], dict(shape=(None,))]: ...

class Records:
    def __len__(self) -> int: ...

    @property
    def offsets(self) -> Annotated[NDArray[numpy.int64], dict(shape=(None,), writable=False)]: ...

    @property
    def positions(self) -> Annotated[NDArray[numpy.int64], dict(shape=(None,), writable=False)]: ...

    @property
    def shards(self) -> Annotated[NDArray[numpy.int32], dict(shape=(None,), writable=False)]: ...

    def take(self, arg: object, /) -> Records: ...

def copy_records(data: object, offsets: object) -> Records: ...

def gather_records(chunks: list, refs: object) -> tuple[Annotated[NDArray[numpy.uint8], dict(shape=(None,))], Annotated[NDArray[numpy.int64], dict(shape=(None,))]]: ...

def copy(source: object, to: object) -> None:
    """Copies to the start of `to`, without the GIL if it is much."""

def copy_runs(source: object, to: object, width: int, sources: object, targets: object, counts: object) -> None: ...

def allocate(size: int) -> Annotated[NDArray[numpy.uint8], dict(shape=(None,))]: ...
