"""Moves a loader to where some states say."""

import warnings
from contextlib import closing
from typing import Any

from headrace._errors import StateError
from headrace._loader.job import Job
from headrace._loader.place import Place
from headrace._loader.run import Run
from headrace._loader.stats import Stats
from headrace._state.changes import Changes
from headrace._state.codec import from_states
from headrace._state.model import Position
from headrace._state.resume import ALL_STATES, Saved, join, lanes_at, rebased


def restore(place: Place, states: Any, strict: bool) -> None:
    options, job = place.options, place.current_job()
    checkpoints = from_states(states, options.yields)
    theirs = checkpoints[0].identity
    if any(each.identity != theirs for each in checkpoints):
        raise StateError("The states are not from one checkpoint: their files or options differ.")
    changes = Changes(theirs, options.identity, options.data._sources, options.random_filter, strict)
    saved = join(checkpoints, options.steps_per_epoch is not None)
    finished = all(each.finished for each in saved.ranks.values())
    if finished and not _may_have_more(job, saved, changes):
        place.go_to(Position(saved.position.epoch + 1))
        return
    position = _for_this_rank(job, saved, changes)
    if finished:  # another rank's epoch ended at this step, and only reading tells whether this one's did
        position = position._replace(finished=False)
        if options.processes is not None:
            options.processes.start()
        with closing(Run(job, position, Stats(), alone=True)) as run:
            position = position if run.upcoming() else Position(position.epoch + 1)
    place.go_to(position)


def _may_have_more(job: Job, saved: Saved, changes: Changes) -> bool:
    """Whether this rank's lanes may go on, although all the ranks whose states it has are finished."""
    if len(saved.ranks) == saved.world or job.uneven != "allow":
        return False
    if saved.world == job.ranks.world and job.ranks.rank in saved.ranks:
        return False
    if (saved.world == job.ranks.world or job.layout is not None) and not changes:
        return True
    warnings.warn(
        f"The state is from the last step of {len(saved.ranks)} of {saved.world} ranks. Any steps that the others "
        f"still had in that epoch are passed over. To keep them, pass {ALL_STATES}.",
        stacklevel=4,
    )
    return False


def _for_this_rank(job: Job, saved: Saved, changes: Changes) -> Position:
    position, (rank, world) = saved.position, job.ranks[:2]
    if not any(each.lanes or each.baseline or each.finished for each in saved.ranks.values()):
        return position._replace(earlier=())  # no rank has read anything yet
    old_count = saved.world if job.layout is None else job.lane_count
    position = changes.applied(position, old_count)
    schedules = job.schedules(position)
    if old_count != job.lane_count:
        if len(saved.ranks) < saved.world:
            raise StateError(
                f"The state was saved with world size {saved.world}, and this loader has world size {world}. To change "
                f"it, pass the list of all {saved.world} ranks' states, from state_dict(all_ranks=True); this has "
                f"{len(saved.ranks)}."
            )
        position = rebased(position, schedules, old_count)._replace(finished=False)
    elif job.layout is not None:
        position = position._replace(finished=False)
    elif rank in saved.ranks:
        own = saved.ranks[rank]
        position = position._replace(step=own.step, finished=own.finished, end=position.end if not changes else None)
    return position._replace(lanes=lanes_at(position, schedules, job.lanes, job.lane_count))
