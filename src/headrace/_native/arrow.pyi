# Generated from native/python by `make stubs`. Do not edit.
from collections.abc import Sequence
from typing import Annotated

import numpy
from numpy.typing import NDArray


class Batch:
    def __init__(self, arg0: object, arg1: object, /) -> None: ...

    def offsets(self) -> Annotated[NDArray[numpy.int64], dict(shape=(None,))]: ...

def writable(buffer: object) -> Annotated[NDArray[numpy.uint8], dict(shape=(None,))]:
    """The bytes of an Arrow buffer, which Arrow may think read-only."""

def gather(arg0: list, arg1: object, arg2: object, arg3: object, arg4: Sequence[Sequence[int]], /) -> tuple: ...
