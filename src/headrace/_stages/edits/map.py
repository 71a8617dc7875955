"""`.map`: a function from some rows to any number of rows."""

from collections.abc import Callable, Mapping
from time import perf_counter
from typing import Any

from headrace._columns import nbytes
from headrace._columns.lists import as_column
from headrace._errors import UsageError
from headrace._order.seeding import generator, takes_rng
from headrace._types import Columns, Json
from headrace._workers.meter import charge


class Map:
    def __init__(self, function: Callable[..., Any]) -> None:
        if not callable(function):
            raise TypeError(f"map takes a function from columns to columns, not {function!r}.")
        self.function, self._takes_rng = function, takes_rng(function)

    def described(self) -> Json:
        return "map"

    def apply(self, columns: Columns, key: int) -> Columns:
        began = perf_counter()
        try:
            result = self.function(columns, rng=generator(key)) if self._takes_rng else self.function(columns)
        except StopIteration as error:
            raise RuntimeError(f"{self.function!r} raised StopIteration.") from error
        if not isinstance(result, Mapping):
            raise UsageError(f"The map {self.function!r} must return a dict of columns, not {type(result).__name__}.")
        made = {name: self._column(name, values) for name, values in result.items()}
        if len(set(map(len, made.values()))) > 1:
            lengths = {name: len(column) for name, column in made.items()}
            raise UsageError(f"The columns that the map {self.function!r} returned differ in length: {lengths}.")
        charge("transform", perf_counter() - began)
        return made

    def _column(self, name: str, values: Any) -> Any:
        try:
            column = as_column(values)
            if isinstance(column, str | bytes | Mapping):
                raise TypeError(f"it is {type(values).__name__}")
            len(column), nbytes(column)
        except (TypeError, ValueError, AttributeError) as error:
            raise UsageError(
                f"Column {name!r} from the map {self.function!r} must be an array or a list, with one alike entry for "
                f"each row ({error})."
            ) from None
        return column
