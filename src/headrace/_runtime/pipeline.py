"""One run of a loader, from some point in an epoch to its end. It holds no reference to the loader."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import product
from time import perf_counter
from typing import Any, NamedTuple, NoReturn

from headrace._columns import concat
from headrace._errors import HeadraceError, UsageError, WorkerTimeoutError
from headrace._order.keys import Use, derive
from headrace._order.options import OrderOptions
from headrace._order.route import Route
from headrace._order.windows import Course
from headrace._python.examples import Assembly
from headrace._runtime import evening
from headrace._runtime.callbacks import Callback, apply_transforms, finish_away
from headrace._runtime.evening import PADDING, Agreement, Stream
from headrace._runtime.mixer import Mixer, shared_finisher
from headrace._runtime.progress import Partial, Progress
from headrace._runtime.rows import Batches, Pools, Routes, Rows, batches_per_unit, make_pools
from headrace._tally import Tally
from headrace._types import Columns
from headrace._workers.ahead import Ahead
from headrace._workers.meter import Meter
from headrace._workers.processes.pool import Processes
from headrace._workers.threads import Cancelled, Late, Pool, Scope, Task

_ROWS_PER_TASK = 64  # when the loader yields single rows
_MOST_STEPS_PER_VOTE = 64


@dataclass(frozen=True)
class Job:
    """Everything that a run needs to know."""

    courses: list[Course]
    weights: list[float] | None  # for a mix
    key: int  # of the seed and the epoch
    single_rows: bool
    drop_last: bool
    uneven: str
    agreement: Callable[[Scope, Progress], Agreement] | None
    predicate: Callback | None
    transforms: list[Callback]
    convert: Callable[[Any], Any] | None  # to the framework
    threads: int
    prefetch: int
    timeout: float | None
    runs_user_code: bool  # on each batch, which is then a task of its own
    processes: Processes | None  # for those tasks
    stream: Callable[[Pools, Tally], Stream] | None = None  # a coordinator's, in place of the courses' own


class Finishing(NamedTuple):
    """What is done to each batch in the workers."""

    finish: Callable[[Columns], Any] | None
    single_rows: bool
    transforms: list[Callback]
    key: int

    def __call__(self, batches: list[Columns], number: int, rank: int) -> list[list[Any]]:
        """For each batch, the items that it becomes. `number` is that of the first."""
        items = []
        for index, columns in enumerate(batches):
            batch = self._finished(columns)
            if not self.transforms:
                items.append([batch])
                continue
            padding = columns.get(PADDING)
            items.append(
                apply_transforms(self.transforms, batch, derive(self.key, Use.TRANSFORM, rank, number + index))
            )
            # A transform that builds a new dict must not lose the mark on the filler.
            if padding is not None and len(items[-1]) == 1 and isinstance(items[-1][0], dict):
                items[-1][0].setdefault(PADDING, padding[0] if self.single_rows else padding)
        return items

    def _finished(self, columns: Columns) -> Any:
        if self.single_rows and isinstance(self.finish, Assembly):
            return self.finish.single(columns)
        batch = columns if self.finish is None else self.finish(columns)
        return {name: column[0] for name, column in batch.items()} if self.single_rows else batch


class Delivery(NamedTuple):
    """Items for the user, with where each leaves the run."""

    items: list[Any]
    progress_after: Callable[[int], Progress]  # once the first n items are delivered, for n from 1
    records_in: Callable[[int], int]  # that the first n items came of
    tally: Tally
    error: BaseException | None = None  # that comes after the items


class Pipeline:
    def __init__(self, job: Job, start: Progress, meter: Meter) -> None:
        self.pid = os.getpid()
        self._timeout, self._meter = job.timeout, meter
        self._scope = Scope(meter)
        self._depth = job.processes and partial(job.processes.depth, job.prefetch)
        depth = self._depth() if self._depth else max(job.prefetch, 1) + job.threads * job.runs_user_code
        self._deliveries = Ahead(Pool(1, self._scope), _Producer(job, self._scope).deliveries(start), depth)
        self._waiting: Task[Delivery] | None = None
        self._error: BaseException | None = None

    def next(self) -> Delivery | None:
        """None at the end of the epoch."""
        if self._error is not None:
            raise self._error
        began = perf_counter()
        try:
            if self._waiting is None:
                if self._depth:
                    self._deliveries.resize(self._depth())
                found = self._deliveries.get(self._timeout)
                if not isinstance(found, Task):
                    return found
                self._waiting = found
            delivery = self._waiting.result(self._timeout and max(began + self._timeout - perf_counter(), 0))
            self._waiting, self._error = None, delivery.error
            return delivery
        except Late:
            raise WorkerTimeoutError(
                f"No batch arrived within timeout={self._timeout} seconds. A read, a transform or another rank is "
                "stalled; if it is only slow, raise the timeout."
            ) from None
        except Cancelled:
            raise HeadraceError("The loader was closed while this thread waited for a batch.") from None
        finally:
            self._meter.add("waiting", perf_counter() - began)

    def close(self) -> None:
        # After a fork the threads are the parent's, and a lock may be held for ever.
        if self.pid == os.getpid():
            self._scope.close()


class _Producer:
    """Runs on one background thread: cuts batches, agrees on steps, and hands transforms to the pool."""

    def __init__(self, job: Job, scope: Scope) -> None:
        self._job, self._scope = job, scope
        self._pools = make_pools(scope, job.threads, any(course.source.remote for course in job.courses))
        self._finishers = self._pools.work if job.processes is None else Pool(2 * job.processes.count, scope)
        self._tally = Tally()
        self._rank, self._batch_size = job.courses[0].rank, job.courses[0].options.batch_size

    def deliveries(self, start: Progress) -> Iterator[Delivery | Task[Delivery]]:
        job = self._job
        agreement = job.agreement and job.agreement(self._scope, start)
        finishing = Finishing(shared_finisher(job.courses), job.single_rows, job.transforms, job.key)
        for index, owed in enumerate(start.partials):
            yield self._replay(finishing, owed, start._replace(partials=start.partials[index + 1 :]))

        stream = self._stream(start.routes, start.number - start.skip, self._rank)
        if start.skip:
            stream.skip(start.skip)
            self._tally.take()
        number, before, unwanted = start.number, stream.routes(), start.skip_items
        for group in self._steps(stream, agreement, number):
            if not group.batches or (finishing.finish is None and not (job.single_rows or job.transforms)):
                yield self._deliver(group, number, self._tally.take())
                number += len(group.batches)
                continue
            count = (_ROWS_PER_TASK if job.single_rows else 1) if job.runs_user_code else len(group.batches)
            while group.batches:
                head, group = evening.split(group, job.processes.batches_per_call if job.processes else count)
                first = Partial(before, self._rank, number, unwanted)
                yield self._finishers.submit(self._finish, finishing, head, first, None, self._tally.take())
                number, before, unwanted = number + len(head.batches), head.routes_after(len(head.batches)), 0
        yield self._deliver(_no_rows(stream)._replace(batches=[]), number, self._tally.take())

    def _stream(self, routes: Routes, number: int, rank: int) -> Stream:
        job = self._job
        if job.stream is not None:
            return job.stream(self._pools, self._tally)
        sources = [
            Rows(replace(course, rank=rank), route, self._pools, job.predicate, self._tally)
            for course, route in zip(job.courses, routes, strict=True)
        ]
        if job.weights is None:
            return sources[0]
        return Mixer(sources, job.weights, self._batch_size, derive(job.key, Use.MIX, rank), number)

    def _steps(self, stream: Stream, agreement: Agreement | None, number: int) -> Iterator[Batches]:
        job, size = self._job, self._batch_size
        groups = evening.full_batches(stream, size, job.drop_last, self._tally)
        spare: list[Batches] = []
        if agreement is not None:
            stride = min(batches_per_unit(job.courses[0]), _MOST_STEPS_PER_VOTE)
            lacking = partial(_no_rows, stream) if job.uneven == "pad" else _miscounted
            groups = evening.agreed(groups, agreement, stride, spare, lacking)
        filler = cache(self._filler)
        for group in groups:
            number += len(group.batches)
            if job.uneven == "pad":
                self._tally.count("padded", size - group.size)
            yield evening.pad(group, size, filler) if job.uneven == "pad" else group
        if agreement is not None and job.uneven == "drop":
            evening.drop_rest(stream, spare, number * size, self._tally)
        elif spare:
            _miscounted()

    def _filler(self) -> tuple[Columns, int]:
        """The first records of the data: every rank can read them, even one with no share of its own.

        They pass the filter, since a transform may rely on that, unless a random one lets none through.
        """
        for predicate, course in product((self._job.predicate, None), self._job.courses):
            whole = replace(course, options=OrderOptions(self._batch_size), rank=0, world=1)
            parts, rows = Rows(whole, Route(), self._pools, predicate, Tally()).take(self._batch_size)
            if rows:
                return concat(parts), rows
        raise AssertionError("a batch is padded only if some rank has a record")

    def _deliver(self, group: Batches, number: int, tally: Tally) -> Delivery:
        convert, (batches, size, after) = self._job.convert, group
        items = batches if convert is None else list(map(convert, batches))
        return Delivery(items, lambda count: Progress(after(count), number + count), size.__mul__, tally)

    def _replay(self, finishing: Finishing, owed: Partial, following: Progress) -> Task[Delivery]:
        """Makes a batch again, to deliver the rest of the items that it became."""
        stream = self._stream(owed.routes, owed.number, owed.rank)
        group = evening.split(stream.batches() or _no_rows(stream), 1)[0]  # it may have been all filler
        if self._job.uneven == "pad":
            group = evening.pad(group, self._batch_size, self._filler)
        self._tally.take()
        return self._finishers.submit(self._finish, finishing, group._replace(size=0), owed, following, Tally())

    def _finish(
        self, finishing: Finishing, group: Batches, first: Partial, following: Progress | None, tally: Tally
    ) -> Delivery:
        """`first` locates the group's first batch. `following` is where a replayed batch leaves the run."""
        task, processes = (group.batches, first.number, first.rank), self._job.processes
        if processes is None:
            results, error = finishing(*task), None
        else:
            results, error = finish_away(processes, finishing, *task, derive(finishing.key, Use.WORKER))
        places = [(index, done, len(each)) for index, each in enumerate(results) for done in range(1, len(each) + 1)]
        items = [item for each in results for item in each][first.done :]
        del places[: first.done]
        size, after = group.size, group.routes_after

        def progress_after(count: int) -> Progress:
            index, done, total = places[count - 1]
            progress = following or Progress(after(index + 1), first.number + index + 1)
            if done == total:
                return progress
            rest = Partial(after(index) if index else first.routes, first.rank, first.number + index, done)
            return progress._replace(partials=(rest, *progress.partials))

        convert = self._job.convert
        items = items if convert is None else list(map(convert, items))
        return Delivery(items, progress_after, lambda count: size * (places[count - 1][0] + 1), tally, error)


def _no_rows(stream: Stream) -> Batches:
    routes = stream.routes()
    return Batches([{}], 0, lambda _: routes)


def _miscounted() -> NoReturn:
    raise UsageError(
        "This rank has another number of records than was counted for it, so steps cannot be kept equal. If a "
        'stream\'s length varies between passes, use steps_per_epoch or uneven="allow".'
    )
