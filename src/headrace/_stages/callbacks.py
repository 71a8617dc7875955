"""Calls the user's functions."""

import inspect
from collections.abc import Callable
from time import perf_counter
from typing import Any

import numpy as np

from headrace._errors import UsageError
from headrace._order.seeding import generator, takes_rng
from headrace._records.finisher import Finisher
from headrace._types import Array, Columns
from headrace._workers.meter import charge
from headrace._workers.processes import here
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


def filter_mask(predicate: Callback, finish: Finisher, columns: Columns, rows: int, key: int) -> Array:
    """Which rows pass the filter."""
    if predicate.processes is not None:
        mask: Array = predicate.processes.call(filter_mask, predicate, finish, columns, rows, key)
        return mask
    here.seed(key)
    batch, began = finish(columns), perf_counter()
    mask = np.asarray(predicate(batch, key))
    charge("transform", perf_counter() - began)
    if mask.dtype != bool or mask.shape != (rows,):
        raise UsageError(
            f"filter must return one bool for each of the {rows} records it is given, not {mask.dtype} of shape "
            f"{mask.shape}."
        )
    return mask
