"""What the sources over Python objects have in common."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from headrace._order.options import OrderOptions
from headrace._order.rules import Rules
from headrace._records.source import Decoded
from headrace._sources.python.examples import EXAMPLE, PART, Assembly
from headrace._types import Array, Columns
from headrace._workers.processes.pool import Processes


@dataclass(frozen=True)
class Binding:
    """How one loader reads a Python dataset."""

    options: OrderOptions
    assembly: Assembly
    part: int  # the dataset's place in a mix
    mixed: bool
    filtered: bool
    padded: bool
    divided: bool  # among ranks, if there are several
    processes: Processes | None
    rewritten: bool = False  # a whole window of its examples is held at once


class PythonSource:
    """It can be read once it is bound to a loader."""

    remote = skips = False
    use: Binding

    def bound(self, use: Binding) -> Self:
        """A copy for one loader. It adds its fetcher to the assembly."""
        raise NotImplementedError

    def size(self) -> tuple[int, int]:
        """The most lanes that it can keep busy, and roughly its records."""
        raise NotImplementedError

    @property
    def only_picks(self) -> bool:
        return not (self.use.filtered or self.use.rewritten)

    def finisher(self) -> Callable[[Columns], Any]:
        return self.use.assembly

    def _decoded(self, entries: Array) -> Decoded:
        if not self.use.mixed:
            return Decoded({EXAMPLE: entries})
        return Decoded({PART: np.full(len(entries), self.use.part), EXAMPLE: entries.astype(object, copy=False)})

    @staticmethod
    def _row_bytes_for(rows: int) -> float:
        """The size of a row at which the loader decodes `rows` at a time. That of an example is not known."""
        return Rules.UNIT_BYTES / rows
