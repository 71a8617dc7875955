"""What becomes of a lane's short last batch: it is left out, or filled with rows that are marked as padding."""

from collections.abc import Callable, Iterator
from itertools import chain

import numpy as np

from headrace._columns import rows_in, select
from headrace._columns.lists import concat_alike
from headrace._records.finisher import PADDING
from headrace._stages.batches import Batches
from headrace._types import Columns


def without_short(groups: Iterator[Batches]) -> Iterator[Batches]:
    for group in groups:
        if group.short:
            group.tally.count("dropped", group.sizes[0])
            group.items, group.sizes, group.short = [], [], False
        yield group


def padded(
    groups: Iterator[Batches], size: int, filler: Callable[[], Columns], no_rows: Callable[[], Batches] | None
) -> Iterator[Batches]:
    """Fills batches to `size` with real rows of no meaning. With `no_rows`, batches of those follow without end."""
    for group in chain(groups, iter(no_rows, None) if no_rows else ()):
        if group.filler and not filler():
            return  # no rank has a record
        for index, (batch, real) in enumerate(zip(group.items, group.sizes, strict=True)):
            if real < size:
                added = select(filler(), np.arange(size - real) % rows_in(filler()))
                batch = concat_alike([batch, added] if real else [added])
                group.tally.count("padded", size - real)
            group.items[index] = batch | {PADDING: np.arange(max(size, real)) >= real}
        yield group
