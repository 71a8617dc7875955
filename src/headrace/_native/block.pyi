"""The block container, and LZO1X."""

from headrace._native import Records, _Buffer, _Ints, _Octets, _ReadInto

_File = bytes | _ReadInto
_Place = tuple[int, int]  # a position, and the end of the block that it lies in
_Damage = tuple[int, int, int]  # kind, shard, position

MARKER: bytes

def read_ranges(
    ranges: list[tuple[_File, int, int, int, int, _Place]],  # file, its size, shard, start, stop, a place before start
    skip_damage: bool,
    max_record: int,
    /,
) -> tuple[Records, list[_Damage], int, _Place]: ...  # ..., ranges read (up to the first damaged), where the last ended
def hop(file: _File, size: int, place: _Place, stop: int, spacing: int, /) -> tuple[_Ints, _Place]: ...
def frame(class_name: bytes, data: _Buffer, offsets: _Ints, /) -> _Octets: ...
def lzo_compress(data: _Buffer, /) -> _Octets: ...
def lzo_decompress(data: _Buffer, to: _Buffer, /) -> bool: ...

class Stream:
    def __init__(self, read_into: _ReadInto, shard: int, skip_damage: bool, max_record: int, /) -> None: ...
    def next(self, size: int, /) -> tuple[Records, list[_Damage], bool, int]: ...  # ..., at the end, position
