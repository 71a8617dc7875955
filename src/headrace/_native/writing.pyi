# Generated from native/python by `make stubs`. Do not edit.
from typing import Annotated

import numpy
from numpy.typing import NDArray


def encode_examples(columns: list, rows: int) -> tuple[Annotated[NDArray[numpy.uint8], dict(shape=(None,))], Annotated[NDArray[numpy.int64], dict(shape=(None,))]]:
    """Each column follows ColumnToEncode in native/example/encoder.h."""

def frame_tfrecords(data: object, offsets: object) -> tuple[Annotated[NDArray[numpy.uint8], dict(shape=(None,))], Annotated[NDArray[numpy.int64], dict(shape=(None,))]]: ...
