"""Examples on their way from a dataset to a batch.

The loader orders them as two columns: which dataset of a mix each is from, and its index or the example itself.
"""

import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import takewhile
from time import perf_counter
from typing import Any

import numpy as np

from headrace._columns.lists import as_column
from headrace._errors import UsageError
from headrace._native import samples
from headrace._records.finisher import PADDING, Finisher
from headrace._sources.python.collate import collate as default_collate
from headrace._sources.python.held import HeldExamples
from headrace._sources.python.rows import ByteRows, joined_rows, to_rows
from headrace._types import Array, Columns
from headrace._workers.grouping import Grouping
from headrace._workers.meter import charge
from headrace._workers.processes import here
from headrace._workers.processes.pickling import unpack

PART, EXAMPLE = "part", "example"
_TASK_SECONDS = 0.005


def boxed(values: Sequence[Any]) -> Array:
    return np.fromiter(values, object, len(values))


def pack_each(examples: Sequence[Any]) -> list[Any]:
    """In a worker: the examples in a form that the loader can pass on to another without unpickling them."""
    rows = to_rows(list(examples))
    return pickle_each(examples) if rows is None else rows.each()


def pickle_each(examples: Sequence[Any]) -> list[Any]:
    assert here.packer is not None
    try:
        return [packed if packed[1] else packed[0] for packed in map(here.packer.pack, examples)]
    except Exception as error:
        error.add_note("With processes=, each example must be one that can be pickled.")
        raise


def unpack_each(packed: list[Any]) -> list[Any]:
    """Each is a pickle, a pickle with its large arrays, or a layout with a row."""
    rows: dict[str, list[bytes]] = {}
    for each in packed:
        if type(each[0]) is str:
            rows.setdefault(each[0], []).append(each[1])
    opened = {layout: iter(joined_rows(layout, alike).examples()) for layout, alike in rows.items()}
    return [
        unpack(each, []) if type(each) is bytes else next(opened[each[0]]) if type(each[0]) is str else unpack(*each)
        for each in packed
    ]


def size_of(value: Any) -> int:
    """Roughly the memory that an example or a batch takes. What cannot be measured counts as huge."""
    try:
        return samples.size_of(value, inside)
    except Exception:  # a sparse tensor has no `nbytes`, for one
        return sys.maxsize


def inside(value: Any) -> int | Collection[Any]:
    """The size of a value of a type that the kernel does not know, or the values that it holds. Orders rest on it."""
    if isinstance(value, dict):
        return value.values()
    if isinstance(value, list | tuple | set):
        return value
    if isinstance(size := getattr(value, "nbytes", None), int):
        return samples.OBJECT_BYTES + size
    if hasattr(value, "getbands"):  # a Pillow image
        return int(value.width * value.height * len(value.getbands()))
    fields: Mapping[Any, Any] = value if isinstance(value, Mapping) else getattr(value, "__dict__", {})
    return fields.values()


def examples_as_columns(examples: Sequence[Any]) -> Columns:
    """The collate for a map, a pack or a budget: sequences that differ in length become `Ragged`."""
    if not all(isinstance(each, Mapping) and each.keys() == examples[0].keys() for each in examples):
        raise UsageError(
            "For .map, .pack or a budget, all examples must be dicts with the same keys, which become the columns."
        )
    columns = {}
    for name in examples[0]:
        values = [each[name] for each in examples]
        stacks = not isinstance(values[0], list) and len({getattr(each, "shape", None) for each in values}) == 1
        stacked = default_collate(values, f"[{name!r}]") if stacks and hasattr(values[0], "shape") else values
        columns[name] = stacked if isinstance(values[0], str | bytes) else as_column(stacked)
    return columns


class Assembly(Finisher):
    """Turns the two columns into a batch. `fetchers` has, for each dataset, a function from its entries to examples."""

    def __init__(self, collate: Callable[[list[Any]], Any] | None) -> None:
        self._collate, self.stacks = collate or default_collate, collate is None
        self.grouping = Grouping(_TASK_SECONDS)
        self.fetchers: list[Callable[[list[Any]], Any]] = []

    def __bool__(self) -> bool:
        return True

    def __call__(self, columns: Columns) -> Any:
        began = perf_counter()
        rows = self._as_rows(columns[EXAMPLE])
        batch = self._collate(self._examples(columns)) if rows is None else rows.stacked()
        charge("transform", perf_counter() - began)
        return self._marked(batch, columns.get(PADDING))

    def _as_rows(self, entries: Any) -> ByteRows | None:
        if isinstance(entries, HeldExamples) and entries.rows is not None:
            return entries.rows
        if not self._row_bytes(entries):
            return None
        return joined_rows(entries.tolist()[0][0], [row for _, row in entries.tolist()])

    def _row_bytes(self, entries: Any) -> int:
        """Above 0 if the examples are alike rows that only need stacking, which takes none of the user's code."""
        if isinstance(entries, HeldExamples) and entries.rows is not None:
            return entries.rows.table.size
        if not self.stacks or self.fetchers.count(unpack_each) < len(self.fetchers):
            return 0
        packed = entries.tolist()
        layouts = {each[0] for each in packed}
        return len(packed) * len(packed[0][1]) if len(layouts) == 1 and type(layouts.pop()) is str else 0

    def cheap_bytes(self, batches: list[Columns]) -> int | None:
        sizes = list(takewhile(bool, (self._row_bytes(batch[EXAMPLE]) for batch in batches)))
        return sum(sizes) if len(sizes) == len(batches) else None

    def column(self, columns: Columns, name: str) -> Any:
        return [example[name] for example in self._examples(columns)]

    def single(self, columns: Columns) -> Any:
        """The example of a batch of one, as it is."""
        began, padding = perf_counter(), columns.get(PADDING)
        example = self._examples(columns)[0]
        charge("transform", perf_counter() - began)
        return self._marked(example, None if padding is None else padding[0])

    def _examples(self, columns: Columns) -> Any:
        entries = columns[EXAMPLE]
        if len(self.fetchers) == 1:
            return self.fetchers[0](entries.tolist())
        examples = np.empty(len(entries), object)
        for part, fetch in enumerate(self.fetchers):
            if len(rows := np.flatnonzero(columns[PART] == part)):
                examples[rows] = boxed(fetch(entries[rows].tolist()))
        return examples.tolist()

    @staticmethod
    def _marked(batch: Any, padding: Any) -> Any:
        if padding is None:
            return batch
        if not isinstance(batch, Mapping):
            raise UsageError(
                f'uneven="pad" adds the key "{PADDING}" to each batch, so a batch must be a dict, not a '
                f"{type(batch).__name__}. Return dicts from the dataset or from collate."
            )
        return {**batch, PADDING: padding}
