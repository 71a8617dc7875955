"""Where a loader stands.

A state is a restart point and a count. The restart point is a cursor for each source, which names the start of a window
and the rows of it that are left. `replay` counts the steps to make again from there and throw away. It is 0 in a state
that a rank took itself. It is not when a rank has only another rank's state, or has passed over steps.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import NamedTuple

from headrace._order.cursor import Cursor
from headrace._types import Json

Cursors = tuple[Cursor, ...]  # one for each source


class Unfinished(NamedTuple):
    """Rows that a lane has taken, but delivered only in part. They are cut into batches again, as they were then."""

    cursors: Cursors  # before the rows
    rank: int
    world: int
    number: int
    size: int  # the batch size
    batches: tuple[int, int] = (0, 1)  # those of them that are left
    done: int = 0  # steps that a transform made of the first of those, and that were delivered
    weights: tuple[float, ...] = ()  # of a mix, if they have changed since


class LaneState(NamedTuple):
    """A lane is one stream of batches over one share of the data. Without a global batch size, it is a rank."""

    cursors: Cursors
    number: int = 0  # batches made so far, which keys the draws of a mix and a transform
    unfinished: tuple[Unfinished, ...] = ()  # these come first
    replay: int = 0


Lanes = Mapping[int, LaneState]


@dataclass(frozen=True, eq=False)
class Baseline:
    """Where all lanes stood when the world size or an option last changed. Any lane's start follows from it."""

    lanes: tuple[LaneState, ...]  # empty if they are not known, or were too many to store
    step: int


class Position(NamedTuple):
    epoch: int = 0
    step: int = 0  # delivered in this epoch; with steps_per_epoch, in all epochs
    lanes: Lanes = MappingProxyType({})  # one that is missing replays from the baseline
    finished: bool = False  # the epoch has no more on this rank
    baseline: Baseline | None = None  # None stands for the start of the data
    # For each source, what its files were before some were added, with the first pass that no longer reads those.
    earlier: tuple[tuple[tuple[int, Json], ...], ...] = ()
    # Of the transform stage:
    yields: bool = False  # a batch has become more steps than one, or none
    # Of the stage that keeps steps equal:
    end: int | None = None  # where the epoch ends, once ranks that cannot talk have worked that out
    shares: int = 0  # how often the lanes have shared what they had left
    shared_from: int = 0  # the step at which they first did
    dropping: bool = False  # they share no more in this epoch
    legacy: bool = False  # the epoch began under state version 1, and ends by its rules


class Checkpoint(NamedTuple):
    identity: Json
    rank: int
    world: int
    position: Position
