# Generated from native/python by `make stubs`. Do not edit.
from collections.abc import Callable, Sequence
from typing import Annotated

import numpy
from numpy.typing import NDArray


class Codec:
    def adopt_own_huffman(self, arg: object, /) -> bool: ...

class Style:
    def __init__(self, arg0: int, arg1: bool, arg2: bool, arg3: int, arg4: Sequence[float], arg5: Sequence[float], arg6: float, arg7: bool, arg8: bool, /) -> None: ...

def load_codec(arg0: int, arg1: Callable, /) -> Codec: ...

def measure(arg0: list, arg1: object, /) -> Annotated[NDArray[numpy.int64], dict(shape=(None,))]: ...

def paint(codec: Codec | None, buffers: list, spans: object, headers: object, plans: object, style: Style, batch: object) -> list[tuple[int, str]]: ...
