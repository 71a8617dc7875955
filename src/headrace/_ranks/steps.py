"""Works out step counts from record counts, for `len()` and for ranks that cannot talk."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from headrace._order.route import Route
from headrace._order.windows import Course, windows
from headrace._runtime.rows import make_pools
from headrace._runtime.supply import ReadAhead
from headrace._state.checkpoint import Origin
from headrace._state.resume import first_progress
from headrace._workers.cpus import usable_cpus
from headrace._workers.threads import Scope


def batches_of(records: int, batch_size: int, drop_last: bool) -> int:
    return records // batch_size if drop_last else -(-records // batch_size)


def steps_in_epoch(courses: Sequence[Course], uneven: str, drop_last: bool) -> int:
    rank, world, batch_size = courses[0].rank, courses[0].world, courses[0].options.batch_size
    divisions = [course.lap(0).division(world) for course in courses]
    ranks = [rank] if uneven == "allow" else range(world)
    records = [sum(division.records(each) for division in divisions) for each in ranks]
    return batches_of(min(records) if uneven == "drop" else max(records), batch_size, drop_last)


def steps_after_reshard(courses: Sequence[Course], origin: Origin, uneven: str, drop_last: bool, scope: Scope) -> int:
    """The number of the epoch's last batch. What the old ranks left has no known count, so this reads all of it."""
    records, number = [], 0
    pool = make_pools(scope, usable_cpus(), any(course.source.remote for course in courses)).reads

    def count(course: Course, route: Route) -> int:
        each = windows(course, route, partial(ReadAhead, course.source, pool))
        return sum(window.bounds.stop - window.start for window in each)

    for rank in range(courses[0].world):
        theirs = [replace(course, rank=rank) for course in courses]
        start = first_progress(theirs, origin)
        number = start.number
        records.append(sum(map(count, theirs, start.routes)))
    return number + batches_of(
        min(records) if uneven == "drop" else max(records), courses[0].options.batch_size, drop_last
    )
