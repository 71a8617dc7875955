"""The quick way for columns of single numbers: all those of one type are gathered and converted as one block."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from headrace._columns import empty_array
from headrace._decoders.arrow.borrow import numbers_of
from headrace._decoders.arrow.leaves import Leaf, dtype_of
from headrace._decoders.arrow.table import Table
from headrace._decoders.arrow.values import can_become, carrier_of, to_dtype
from headrace._features.base import Dense, Request, Spec
from headrace._features.dtypes import convert, numpy_dtype
from headrace._types import Array, Columns, Ints

_CACHE_LINE = 64


@dataclass
class _Block:
    type: Any
    request: Request  # its key means nothing
    dtype: str  # of the result
    shape: tuple[int, ...]
    joined: str | None  # the column that they are parts of, if they are not columns themselves
    sources: list[int] = field(default_factory=list)
    targets: list[Any] = field(default_factory=list)  # names, or places in the joined column
    defaults: list[Array | None] = field(default_factory=list)


def _is_flat(dense: Dense, leaves: dict[str, list[Leaf]]) -> bool:
    for request, size, _ in dense.parts:
        found = leaves.get(request.key, [])
        if size != 1 or request.steps or len(found) != 1 or not found[0].plain or found[0].name != request.key:
            return False
        type = found[0].type
        if dtype_of(type) in (None, "bytes") or pa.types.is_decimal(type) or not can_become(type, request.dtype):
            return False
        if carrier_of(type).name != dtype_of(type):
            return False
    return True


class FlatColumns:
    """Takes on those of the features that it can: `names`."""

    def __init__(self, features: dict[str, Spec], leaves: dict[str, list[Leaf]]) -> None:
        blocks: dict[Any, _Block] = {}
        self._joined: dict[str, Dense] = {}
        self.names = set()
        for name, spec in features.items():
            if (dense := spec._dense(name)) is None or not _is_flat(dense, leaves):
                continue
            self.names.add(name)
            joined = name if len(dense.parts) > 1 else None
            self._joined |= {} if joined is None else {name: dense}
            for place, (request, _, default) in enumerate(dense.parts):
                leaf = leaves[request.key][0]
                alike = (leaf.type, request._replace(key=""), dense.dtype, dense.shape, joined)
                block = blocks.setdefault(alike, _Block(*alike))
                block.sources.append(leaf.path[0])
                block.targets.append(name if joined is None else place)
                block.defaults.append(default)
        self._blocks = [(block, carrier_of(block.type)) for block in blocks.values()]
        self._converts = [not carrier.name == block.dtype == block.request.dtype for block, carrier in self._blocks]
        self._members = [
            (number, row) for number, each in enumerate(blocks.values()) for row in range(len(each.sources))
        ]
        described = [(source, carrier.itemsize, 0) for block, carrier in self._blocks for source in block.sources]
        self._described = np.array(described, np.int64).reshape(-1, 3)
        self.sources = [source for source, _, _ in described]
        self._unchanged = not any(self._converts) and all(
            block.joined is None and block.dtype != "bool" for block in blocks.values()
        )

    def borrow(self, table: Table, rows: slice) -> Columns | None:
        """Views of the table's own memory, if no value needs to be converted or filled in."""
        if table.views is None:
            table.views = self._views(table) if self._unchanged else {}
        if len(table.views) < len(self.names):
            return None
        return {name: view[rows] for name, view in table.views.items()}

    def _views(self, table: Table) -> Columns:
        views = {}
        for block, carrier in self._blocks:
            for source, name in zip(block.sources, block.targets, strict=True):
                if (numbers := numbers_of(table.batch.column(source), carrier, owned=table.owned)) is None:
                    return {}
                views[name] = numbers.reshape(-1, *block.shape) if block.shape else numbers
        return views

    def lay_out(self, rows: int) -> tuple[Ints, int]:
        """What the kernel needs to know of each column, and the bytes that all take."""
        described = self._described.copy()
        spacings = -(-rows * described[:, 1] // _CACHE_LINE) * _CACHE_LINE
        ends = np.cumsum(spacings)
        described[:, 2] = ends - spacings
        return described, int(ends[-1]) if len(ends) else 0

    def columns(self, memory: Array, rows: int, with_nulls: list[int], nulls: Array) -> Columns | None:
        """None if a value is unusable: the general way then finds which."""
        arrays, start = [], 0
        for (block, carrier), converts in zip(self._blocks, self._converts, strict=True):
            spacing = -(-rows * carrier.itemsize // _CACHE_LINE) * _CACHE_LINE
            array = np.ndarray((len(block.sources), rows), carrier, memory, start, (spacing, carrier.itemsize))
            start += spacing * len(block.sources)
            if converts:
                array, changed = to_dtype(array, block.type, block.request)
                array, changed_again = convert(array, block.dtype)
                if changed is not None or changed_again is not None:
                    return None
            arrays.append(array)
        for member, mask in zip(with_nulls, nulls.view(bool).reshape(-1, rows), strict=True):
            number, row = self._members[member]
            if (default := self._blocks[number][0].defaults[row]) is None:
                return None
            np.putmask(arrays[number][row], mask, default)
        columns = {
            name: empty_array((rows, *dense.shape), numpy_dtype(dense.dtype)) for name, dense in self._joined.items()
        }
        for (block, _), array in zip(self._blocks, arrays, strict=True):
            targets = block.targets
            if block.joined is None:
                columns.update(zip(targets, array.reshape(len(targets), rows, *block.shape), strict=True))
            else:
                adjacent = targets[-1] - targets[0] == len(targets) - 1
                columns[block.joined][:, slice(targets[0], targets[-1] + 1) if adjacent else targets] = array.T
        return columns
