"""Thrift DataRecords. Tuples follow the structs in native/datarecord/."""

from typing import Any

from numpy.typing import NDArray

from headrace._native import Records, _Ints, _Octets

_Fault = tuple[int, int, int, int]  # kind, row, field, what was found

class Decoder:
    def __init__(self, fields: list[tuple[Any, ...]], watch: bool, max_depth: int, /) -> None: ...
    def decode(
        self, chunks: list[Records], refs: _Ints, dense: _Octets, starts: _Ints, all_faults: bool, /
    ) -> tuple[list[tuple[_Octets, _Ints | None, _Ints, None, _Octets]], list[_Fault], list[bytes]]: ...

class HashedDecoder:
    def __init__(
        self,
        keep: dict[int, int],
        labels: list[int],
        weights: list[int],
        key_mask: int,
        mix_sparse_names: bool,
        default_label: float,
        max_depth: int,
        /,
    ) -> None: ...
    def decode(
        self, chunks: list[Records], refs: _Ints, all_faults: bool, /
    ) -> tuple[list[_Fault], _Ints, NDArray[Any], NDArray[Any], tuple[NDArray[Any], ...]]: ...

def survey(
    records: Records, ranges: bool, max_depth: int, /
) -> tuple[list[tuple[int, int, int, list[int], int, int, int, int, int, float, float]], int, int]: ...
def encode(columns: list[tuple[Any, ...]], rows: int, /) -> tuple[_Octets, _Ints]: ...
def feature_id(name: bytes, /) -> int: ...
