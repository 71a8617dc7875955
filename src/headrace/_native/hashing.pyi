# Generated from native/python by `make stubs`. Do not edit.
from typing import Annotated

import numpy
from numpy.typing import NDArray


def hash_integers(values: object, seed: int, buckets: int) -> Annotated[NDArray[numpy.uint64], dict(shape=(None,))]: ...

def hash_strings(data: object, offsets: object, seed: int, buckets: int) -> Annotated[NDArray[numpy.uint64], dict(shape=(None,))]: ...
