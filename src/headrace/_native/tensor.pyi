# Generated from native/python by `make stubs`. Do not edit.
"""Serialized TensorProtos, as one buffer and offsets into it."""

from typing import Annotated

import numpy
from numpy.typing import NDArray


def describe(data: object, offsets: object) -> tuple[Annotated[NDArray[numpy.int64], dict(shape=(None,))], Annotated[NDArray[numpy.int64], dict(shape=(None,))], Annotated[NDArray[numpy.int64], dict(shape=(None,))], Annotated[NDArray[numpy.int64], dict(shape=(None,))]]:
    """
    The DataTypes (-1 if malformed), the sizes, their offsets, and the bytes that are not stored.
    """

def unpack(data: object, offsets: object, type: int, most_filled: int) -> tuple[Annotated[NDArray[numpy.uint8], dict(shape=(None,))], Annotated[NDArray[numpy.int64], dict(shape=(None,))]]:
    """The elements, and the offsets of any strings."""
