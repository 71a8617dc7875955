"""Finishes and transforms batches in the workers. A batch may become any number of steps.

If only some steps of a batch are delivered, the state lists the batch as unfinished, with the number that are done.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from time import perf_counter
from typing import Any, NamedTuple

from headrace._errors import UsageError
from headrace._order.keys import Use, derive
from headrace._records.finisher import PADDING, Finisher
from headrace._sources.python.examples import size_of
from headrace._stages.batches import Batches
from headrace._stages.callbacks import Callback
from headrace._state.model import Lanes
from headrace._types import Columns
from headrace._workers.grouping import Grouping
from headrace._workers.meter import charge
from headrace._workers.processes import here
from headrace._workers.processes.failure import Failure
from headrace._workers.processes.pool import Processes
from headrace._workers.threads import Pool, Task

_CHEAP_BYTES = 1 << 20
_ROWS_PER_TASK = 64  # when the loader yields single rows


class BatchWork(NamedTuple):
    """What is done to each batch. It is sent to worker processes."""

    finish: Finisher
    single_rows: bool
    transforms: tuple[Callback, ...]
    key: int

    def steps_of(self, columns: Columns, rank: int, number: int) -> list[Any]:
        steps = [self.finish.single(columns) if self.single_rows else self.finish(columns)]
        if not self.transforms:
            return steps
        began, key = perf_counter(), derive(self.key, Use.TRANSFORM, rank, number)
        for stage, transform in enumerate(self.transforms):
            results = [transform(each, derive(key, stage, index)) for index, each in enumerate(steps)]
            if any(result is None for result in results):
                raise UsageError(
                    f"The transform {transform.function!r} returned None. It must return or yield batches."
                )
            steps = [each for result in results for each in (result if isinstance(result, Iterator) else [result])]
        charge("transform", perf_counter() - began)
        # A transform that builds a new dict must not lose the mark on the filler.
        if PADDING in columns and len(steps) == 1 and isinstance(steps[0], dict):
            steps[0].setdefault(PADDING, columns[PADDING][0] if self.single_rows else columns[PADDING])
        return steps

    def run(self, batches: list[Columns], rank: int, first: int) -> tuple[list[list[Any]], Any]:
        """The steps of each batch. If one fails they end there, and its error follows them."""
        results = []
        for number, columns in enumerate(batches, first):
            if here.packer is not None:  # so that it does not matter which batches share a call
                here.seed(derive(self.key, Use.WORKER, rank, number))
            try:
                results.append(self.steps_of(columns, rank, number))
            except Exception as error:
                return results, error if here.packer is None else Failure.of(error, here.packer)
        return results, None


@dataclass(frozen=True)
class Transformer:
    work: BatchWork
    convert: Callable[[Any], Any] | None  # to the framework
    pool: Pool
    processes: Processes | None
    runs_user_code: bool  # on each batch, which is then a task of its own
    grouping: Grouping | None = None  # unless this says that several are quick enough to share one

    def submit(self, groups: Iterator[Batches], draining: Callable[[], bool]) -> Iterator[Batches | Task[Batches]]:
        """Batches that come while it is `draining` will be dropped, so they pass as they are."""
        work = self.work
        for group in groups:
            if not group.items or not (work.finish or work.single_rows or work.transforms):
                yield self._converted(group)
                continue
            if self._is_cheap(group.items) and not draining():
                yield self._made(group, *work.run(group.items, group.rank, group.number))
                continue
            count = (_ROWS_PER_TASK if work.single_rows else 1) if self.runs_user_code else len(group.items)
            while group.items and not draining():
                head = group.split(self.grouping.batches if self.grouping else count)
                yield self.pool.submit(self._transform, head)
            if group.items:
                yield group

    def _is_cheap(self, batches: list[Columns]) -> bool:
        """Whether they take none of the user's code, and less time than handing them to another thread would."""
        size = None if self.work.transforms else self.work.finish.cheap_bytes(batches)
        return size is not None and size <= _CHEAP_BYTES

    def _converted(self, group: Batches) -> Batches:
        if self.convert is not None:
            group.items = list(map(self.convert, group.items))
        return group

    def _transform(self, group: Batches) -> Batches:
        return self._made(group, *self._run(group.items, group.rank, group.number))

    def _made(self, group: Batches, results: list[list[Any]], error: Any) -> Batches:
        group.error = error.error() if isinstance(error, Failure) else error or group.error
        if group.done or any(len(steps) != 1 for steps in results):
            return self._converted(_as_steps(group, results))
        group.items, group.sizes = [steps[0] for steps in results], group.sizes[: len(results)]
        return self._converted(group)

    def _run(self, batches: list[Columns], rank: int, number: int) -> tuple[list[list[Any]], Any]:
        work, processes = self.work, self.processes
        if self.grouping is None:
            return work.run(batches, rank, number)
        size = None if processes is None or work.transforms else work.finish.cheap_bytes(batches)
        if processes is not None and size is None:
            made: tuple[list[list[Any]], Any] = processes.make_batches(
                len(batches), BatchWork.run, work, batches, rank, number
            )
            return made
        began, made = perf_counter(), work.run(batches, rank, number)
        self.grouping.note(len(batches), size or size_of(made[0][:1]) * len(batches), perf_counter() - began)
        return made


def _as_steps(group: Batches, results: list[list[Any]]) -> Batches:
    places = [(index, done, len(steps)) for index, steps in enumerate(results) for done in range(1, len(steps) + 1)]
    sizes = [rows for steps, size in zip(results, group.sizes, strict=False) for rows in _rows_of(steps, size)]
    group.tally.count("rows", sum(size for steps, size in zip(results, group.sizes, strict=False) if not steps))
    items, done, group.items = [step for steps in results for step in steps], group.done, []
    after = partial(_state_after, group, places)
    steps = Batches(items[done:], sizes[done:], after, tally=group.tally, error=group.error, first=done)
    steps.short, steps.filler, steps.notes = group.short, group.filler, group.notes | {"yields": True}
    return steps


def _rows_of(steps: list[Any], rows: int) -> list[int]:
    """Divides a batch's rows among its steps, for the counts: by the steps' own lengths if they add up, else evenly."""
    try:
        lengths = [len(next(iter(step.values())) if isinstance(step, Mapping) else step) for step in steps]
    except (TypeError, StopIteration):
        lengths = []
    if steps and sum(lengths) != rows:
        return [high - low for low, high in pairwise(rows * each // len(steps) for each in range(len(steps) + 1))]
    return lengths or [0] * len(steps)


def _state_after(group: Batches, places: list[tuple[int, int, int]], count: int) -> Lanes:
    if not count:
        return group.after(0)
    index, done, total = places[count - 1]
    if done == total or group.remake is None:
        return group.after(index + 1)
    owed = group.remake(group.first + index)._replace(done=done)
    return {lane: each._replace(unfinished=(owed, *each.unfinished)) for lane, each in group.after(index + 1).items()}
