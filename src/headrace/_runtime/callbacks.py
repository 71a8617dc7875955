"""Calls the user's filter and transforms."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from time import perf_counter
from typing import Any, Protocol

import numpy as np

from headrace._errors import UsageError
from headrace._order.keys import derive
from headrace._python.examples import EXAMPLE, Assembly
from headrace._python.seeding import generator, takes_rng
from headrace._types import Array, Columns
from headrace._workers.meter import charge
from headrace._workers.processes import here
from headrace._workers.processes.failure import Failure
from headrace._workers.processes.pool import Processes


class Callback:
    """A function of one batch, which gets a seeded generator if it names the parameter `rng`."""

    def __init__(self, role: str, function: Callable[..., Any], processes: Processes | None = None) -> None:
        if not callable(function):
            raise TypeError(f"{role} must be a function of one batch, not {function!r}.")
        self.function, self.processes = function, processes
        if processes is not None:
            processes.share(self)
        self.takes_rng = takes_rng(function)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"processes": None}

    def __call__(self, batch: Any, key: int) -> Any:
        try:
            if self.takes_rng:
                return self.function(batch, rng=generator(key))
            return self.function(batch)
        except StopIteration as error:
            raise RuntimeError(f"{self.function!r} raised StopIteration.") from error

    @property
    def yields(self) -> bool:
        return any(map(inspect.isgeneratorfunction, (self.function, type(self.function).__call__)))


def sift(predicate: Callback, finish: Callable[[Columns], Any] | None, columns: Columns, rows: int, key: int) -> Array:
    """Which rows pass the filter, which sees them as a finished batch."""
    if predicate.processes is not None:
        mask: Array = predicate.processes.call(sift, predicate, finish, columns, rows, key)
        return mask
    here.seed(key)
    return filter_mask(predicate, dict(columns) if finish is None else finish(columns), rows, key)


def filter_mask(predicate: Callback, columns: Columns, rows: int, key: int) -> Array:
    start = perf_counter()
    mask = np.asarray(predicate(columns, key))
    charge("transform", perf_counter() - start)
    if mask.dtype != bool or mask.shape != (rows,):
        raise UsageError(
            f"filter must return one bool for each of the {rows} records it is given, not {mask.dtype} of shape "
            f"{mask.shape}."
        )
    return mask


def apply_transforms(transforms: Sequence[Callback], batch: Any, key: int) -> list[Any]:
    """The batches that one batch becomes."""
    start, batches = perf_counter(), [batch]
    for stage, transform in enumerate(transforms):
        results = [transform(each, derive(key, stage, index)) for index, each in enumerate(batches)]
        if any(result is None for result in results):
            raise UsageError(f"The transform {transform.function!r} returned None. It must return or yield batches.")
        batches = [each for result in results for each in (result if isinstance(result, Iterator) else [result])]
    charge("transform", perf_counter() - start)
    return batches


class Finish(Protocol):
    @property
    def finish(self) -> Callable[[Columns], Any] | None: ...

    @property
    def transforms(self) -> list[Callback]: ...

    def __call__(self, batches: list[Columns], number: int, rank: int) -> list[list[Any]]: ...


def finish_away(
    processes: Processes, finishing: Finish, batches: list[Columns], number: int, rank: int, key: int
) -> tuple[list[Any], BaseException | None]:
    """What a worker process makes of each batch. If one fails, the results end there, and its error follows them."""
    assembly = finishing.finish
    if not finishing.transforms and isinstance(assembly, Assembly) and all(map(assembly.layout_of, batches)):
        # Stacking rows here costs less than sending them.
        began, stacked = perf_counter(), finishing(batches, number, rank)
        size = sum(len(batch[EXAMPLE]) * len(batch[EXAMPLE][0][1]) for batch in batches)
        processes.note_cost(len(batches), size, perf_counter() - began)
        return stacked, None
    results, failure = processes.make_batches(len(batches), _finish_seeded, finishing, batches, number, rank, key)
    return results, None if failure is None else failure.error()


def _finish_seeded(
    finishing: Finish, batches: list[Columns], number: int, rank: int, key: int
) -> tuple[list[Any], Failure | None]:
    """Each batch has global seeds of its own, so it does not matter which others share its call."""
    results: list[Any] = []
    for own_number, batch in enumerate(batches, number):
        here.seed(derive(key, rank, own_number))
        try:
            results += finishing([batch], own_number, rank)
        except Exception as error:
            assert here.packer is not None
            return results, Failure.of(error, here.packer)
    return results, None
