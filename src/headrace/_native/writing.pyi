from typing import Any

from headrace._native import _Buffer, _Ints, _Octets

# Each column is (key, kind, values, strings, entries, width, steps, present), as in native/example/encoder.h.
def encode_examples(columns: list[tuple[Any, ...]], rows: int, /) -> tuple[_Octets, _Ints]: ...
def frame_tfrecords(data: _Buffer, offsets: _Ints, /) -> tuple[_Octets, _Ints]: ...
