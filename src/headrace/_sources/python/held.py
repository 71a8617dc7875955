"""A stream's examples between being read and being collated.

Small, alike ones are held as rows of bytes. That frees them where they were made, while they are still in that core's
cache, and no later step touches an object for each.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace._native import samples
from headrace._sources.python.rows import ByteRows
from headrace._types import Ints


class HeldExamples:
    """It serves as a column. `packed` says that its entries are for `unpack_each`, and not examples themselves."""

    def __init__(self, content: ByteRows | list[Any], packed: bool) -> None:
        self.packed = packed
        self.rows = content if isinstance(content, ByteRows) else None
        self._entries = None if isinstance(content, ByteRows) else content

    def __len__(self) -> int:
        return len(self.tolist() if self.rows is None else self.rows.table)

    def __getitem__(self, index: Any) -> "HeldExamples":
        if not isinstance(index, slice):
            return gathered([self], np.arange(len(self))[index])
        if self.rows is None:
            return HeldExamples(self.tolist()[index], self.packed)
        return HeldExamples(ByteRows(self.rows.layout, np.ascontiguousarray(self.rows.table[index])), self.packed)

    def joined(self, parts: Sequence["HeldExamples"]) -> "HeldExamples":
        return gathered(parts, np.concatenate([np.arange(len(part)) + (at << 32) for at, part in enumerate(parts)]))

    def tolist(self) -> list[Any]:
        if self._entries is None:
            assert self.rows is not None
            self._entries = self.rows.each() if self.packed else self.rows.examples()
        return self._entries


def gathered(chunks: Sequence[HeldExamples], refs: Ints) -> HeldExamples:
    """One entry for each ref, which is an index into `chunks` (high 32 bits) and a row of that chunk."""
    rows, packed = [chunk.rows for chunk in chunks if chunk.rows is not None], chunks[0].packed
    if len(rows) < len(chunks) or len({each.layout for each in rows}) > 1:
        return HeldExamples(samples.gather([chunk.tolist() for chunk in chunks], refs), packed)
    table = np.empty((len(refs), rows[0].table.shape[1]), np.uint8)
    samples.gather_rows([each.table for each in rows], refs, table)
    return HeldExamples(ByteRows(rows[0].layout, table), packed)
