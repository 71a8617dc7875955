# Generated from native/python by `make stubs`. Do not edit.
"""Thrift DataRecords. Tuples follow native/datarecord."""

import enum
from typing import Annotated

import numpy
from numpy.typing import NDArray

import headrace._native


class FeatureKind(enum.IntEnum):
    BINARY = 1

    CONTINUOUS = 2

    DISCRETE = 3

    STRING = 4

    SPARSE_BINARY = 5

    SPARSE_CONTINUOUS = 6

    BLOB = 7

    TENSOR = 8

    SPARSE_TENSOR = 9

class Element(enum.IntEnum):
    FLOAT32 = 0

    FLOAT64 = 1

    INT32 = 2

    INT64 = 3

    UINT8 = 4

    BYTES = 5

    INT8 = 6

    BOOL = 7

class TensorPart(enum.IntEnum):
    VALUES = 0

    INDICES = 1

    SHAPE = 2

class DataRecordFault(enum.IntEnum):
    MALFORMED = 0

    TOO_DEEP = 1

    BAD_NAME = 2

    BAD_TENSOR = 3

    MISSING = 4

    WRONG_TYPE = 5

    WRONG_COUNT = 6

    INEXACT = 7

class Decoder:
    def __init__(self, fields: list, watch: bool, max_depth: int) -> None: ...

    def decode(self, chunks: list, refs: object, dense: object, starts: object, all_faults: bool) -> tuple: ...

class HashedDecoder:
    def __init__(self, keep: dict, labels: list, weights: list, key_mask: int, mix_sparse_names: bool, default_label: float, max_depth: int) -> None: ...

    def decode(self, chunks: list, refs: object, all_faults: bool) -> tuple: ...

def survey(records: headrace._native.Records, ranges: bool, max_depth: int) -> tuple: ...

def encode(columns: list, rows: int) -> tuple[Annotated[NDArray[numpy.uint8], dict(shape=(None,))], Annotated[NDArray[numpy.int64], dict(shape=(None,))]]: ...

def feature_id(name: object) -> int: ...
