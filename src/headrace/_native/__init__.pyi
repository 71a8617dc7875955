"""The kernels. Arrays are passed as contiguous buffers, and index arrays must be int64."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

_Ints = NDArray[np.int64]
_Octets = NDArray[np.uint8]
_Buffer = bytes | bytearray | memoryview | NDArray[Any]
_ReadInto = Callable[[int, memoryview], int]
_Damage = tuple[int, int, int, int]  # kind, shard, position, records before it

HARDWARE_CRC: bool
VECTORS: bool

# Records and memory

class Records:
    @property
    def offsets(self) -> _Ints: ...
    @property
    def positions(self) -> _Ints: ...
    @property
    def shards(self) -> NDArray[np.int32]: ...
    def __len__(self) -> int: ...
    def take(self, rows: _Ints, /) -> Records: ...

def allocate(size: int, /) -> _Octets: ...
def copy_records(data: _Buffer, offsets: _Ints, /) -> Records: ...
def gather_records(chunks: list[Records], refs: _Ints, /) -> tuple[_Octets, _Ints]: ...
def copy_runs(source: _Buffer, to: _Buffer, width: int, sources: _Ints, targets: _Ints, counts: _Ints, /) -> None: ...

# Order

def derive(key: int, value: int, /) -> int: ...
def derive_each(key: int, first: NDArray[Any], second: NDArray[Any], /) -> NDArray[np.uint64]: ...
def shuffle(values: _Ints, key: int, group: int, /) -> None: ...
def permute_indices(start: int, stop: int, count: int, key: int, /) -> _Ints: ...
def expand_runs(starts_and_counts: list[int], /) -> _Ints: ...

# TFRecord

def is_tfrecord_header(data: _Buffer, /) -> bool: ...
def embeds_tfrecords(records: Records, /) -> bool: ...
def read_tfrecord_ranges(
    # The file (if local, its path and the time it was written), its size, shard, start, stop, first.
    ranges: Sequence[tuple[tuple[bytes, int] | _ReadInto, int, int, int, int, int]],
    horizon: int,
    slack: int,
    skip_damage: bool,
    max_record: int,
    max_gap: int,
    /,
) -> tuple[Records, list[_Damage], int, int, int, float]: ...  # ..., ranges done, last verdict, its end, I/O seconds

class TFRecordStream:
    def __init__(
        self, read_into: _ReadInto, shard: int, skip_damage: bool, max_record: int, max_gap: int, /
    ) -> None: ...
    def next(self, size: int, /) -> tuple[Records, list[_Damage], bool, int]: ...  # ..., at the end, position

# Example

class ExampleDecoder:
    def __init__(self, fields: list[tuple[Any, ...]], watch: bool, /) -> None: ...
    def decode(
        self, chunks: list[Records], refs: _Ints, dense: _Octets, starts: _Ints, all_faults: bool, /
    ) -> tuple[
        list[tuple[_Octets, _Ints | None, _Ints, _Ints | None, _Octets]], list[tuple[int, int, int, int]], list[bytes]
    ]: ...

def survey_examples(
    records: Records, ranges: bool, /
) -> tuple[list[tuple[bytes, bool, int, int, int, int, int, int, float, float]], int, int]: ...
