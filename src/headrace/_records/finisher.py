"""The last step of decoding, which needs a whole batch."""

from collections.abc import Callable
from typing import Any

from headrace._records.source import Source
from headrace._types import Columns
from headrace._workers.grouping import Grouping

PADDING = "is_padding"  # the column that marks filler


class Finisher:
    """Turns a batch's columns into what the user sees: it pads them to their longest row, or collates examples."""

    grouping: Grouping | None = None  # if a thread should finish quick batches several at a time

    def __init__(self, function: Callable[[Columns], Any] | None = None) -> None:
        self._function = function

    def __bool__(self) -> bool:
        """Whether there is anything to do."""
        return self._function is not None

    def __call__(self, columns: Columns) -> Any:
        return dict(columns) if self._function is None else self._function(columns)

    def single(self, columns: Columns) -> Any:
        """The only row of a batch."""
        return {name: column[0] for name, column in self(columns).items()}

    def column(self, columns: Columns, name: str) -> Any:
        """One of the columns, without finishing the others."""
        return columns[name]

    def cheap_bytes(self, batches: list[Columns]) -> int | None:
        """The size of these batches, if finishing them costs less than sending them to a worker process would."""
        return None


def finisher_of(source: Source) -> Finisher:
    finish = source.finisher()
    return finish if isinstance(finish, Finisher) else Finisher(finish)
