# Generated from native/python by `make stubs`. Do not edit.
from typing import Annotated

import numpy
from numpy.typing import NDArray


def best_fit(lengths: object, capacity: int) -> Annotated[NDArray[numpy.int64], dict(shape=(None,))]: ...

def number_segments(pieces: object, lengths: object, width: int) -> tuple[Annotated[NDArray[numpy.int32], dict(shape=(None,))], Annotated[NDArray[numpy.int32], dict(shape=(None,))]]: ...

def cut_batches(lengths: object, totals: object, records: int, padded: bool) -> Annotated[NDArray[numpy.int64], dict(shape=(None,))]: ...
