"""What a rank has left to read of one source.

A rank's share of a pass lays its reads end to end on a line, measured by weight. So two numbers name any run of them.
"""

from typing import NamedTuple

from headrace._types import Json


class Offset(NamedTuple):
    """How far one read has come."""

    mark: Json = None  # where the source can start again; None for the read's start
    at_mark: int = 0  # the read's records before the mark
    taken: int = 0  # the read's records that are behind us
    # These two are estimates, and only balance the ranks.
    left: int = 1000  # thousandths of the read
    density: float = 0.0  # wanted records for each unit of weight; 0 if unknown


class Slice(NamedTuple):
    """Part of the share of `rank` of `world`. A read that it covers only in part is divided record by record."""

    rank: int
    world: int
    start: int
    stop: int
    offset: Offset | None = None  # only for a slice within one read


class WindowStart(NamedTuple):
    """All that is needed to form a window, and those that follow it."""

    pass_number: int
    salt: int  # with `window`, keys the permutation
    window: int
    unopened: tuple[Slice, ...] = ()
    opened: tuple[Slice, ...] = ()
    turn: int = 0  # which of the opened slices gives the next record
    used: int = 0  # records already taken in this turn
    rows: tuple[int, int] | None = None  # if set, only these rows of this one window are meant


class Cursor(NamedTuple):
    starts: tuple[WindowStart, ...] = ()
    next_pass: int = 0  # the first that none of them belongs to


ENDED = Cursor(next_pass=1)  # of a source that is not repeated
