"""Examples on their way from a dataset to a batch.

The loader orders them as two columns: which dataset of a mix each is from, and its index or the example itself.
"""

from collections.abc import Callable, Mapping, Sequence
from itertools import islice
from time import perf_counter
from typing import Any

import numpy as np

from headrace._columns.lists import as_column
from headrace._errors import UsageError
from headrace._records.finisher import PADDING, Finisher
from headrace._sources.python.collate import collate as default_collate
from headrace._sources.python.rows import from_rows, stack_rows, to_rows
from headrace._types import Array, Columns
from headrace._workers.meter import charge
from headrace._workers.processes import here
from headrace._workers.processes.pickling import unpack

PART, EXAMPLE = "part", "example"
_OBJECT_BYTES, _DEEPEST, _MOST_ITEMS = 32, 6, 64


def boxed(values: Sequence[Any]) -> Array:
    return np.fromiter(values, object, len(values))


def pack_each(examples: Sequence[Any]) -> list[Any]:
    """In a worker: the examples in a form that the loader can pass on to another without unpickling them."""
    if (rows := to_rows(examples)) is not None:
        return rows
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
    opened = {layout: iter(from_rows(layout, alike)) for layout, alike in rows.items()}
    return [
        unpack(each, []) if type(each) is bytes else next(opened[each[0]]) if type(each[0]) is str else unpack(*each)
        for each in packed
    ]


def size_of(value: Any, depth: int = _DEEPEST) -> int:
    """Roughly the memory that an example takes. Orders rest on it, so it looks at the content alone."""
    kind = type(value)
    if kind is int or kind is float or not depth:
        return _OBJECT_BYTES
    if kind is str or kind is bytes or kind is bytearray:
        return _OBJECT_BYTES + len(value)
    if isinstance(value, dict):
        items: Any = value.values()
    elif isinstance(value, list | tuple | set):
        items = value
    elif isinstance(size := getattr(value, "nbytes", None), int):
        return _OBJECT_BYTES + size
    elif hasattr(value, "getbands"):  # a Pillow image
        return int(value.width * value.height * len(value.getbands()))
    elif isinstance(value, Mapping):
        items = value.values()
    else:
        items = getattr(value, "__dict__", {}).values()
    count, total = len(items), 0
    for each in items if count <= _MOST_ITEMS else islice(items, _MOST_ITEMS):
        # This runs for every example of a stream, so the commonest fields are spared a call.
        if (kind := type(each)) is int or kind is float:
            total += _OBJECT_BYTES
        else:
            total += _OBJECT_BYTES + each.nbytes if kind is np.ndarray else size_of(each, depth - 1)
    return _OBJECT_BYTES + (total if count <= _MOST_ITEMS else total * count // _MOST_ITEMS)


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
        self.fetchers: list[Callable[[list[Any]], Any]] = []

    def __bool__(self) -> bool:
        return True

    def __call__(self, columns: Columns) -> Any:
        began = perf_counter()
        if (layout := self._layout_of(columns)) is not None:
            batch = stack_rows(layout, [row for _, row in columns[EXAMPLE].tolist()])
        else:
            batch = self._collate(self._examples(columns))
        charge("transform", perf_counter() - began)
        return self._marked(batch, columns.get(PADDING))

    def _layout_of(self, columns: Columns) -> str | None:
        """Not None if the examples are alike rows that only need stacking, which takes none of the user's code."""
        if not self.stacks or any(fetch is not unpack_each for fetch in self.fetchers):
            return None
        layouts = {each[0] for each in columns[EXAMPLE].tolist()}
        return layout if len(layouts) == 1 and type(layout := layouts.pop()) is str else None

    def cheap_bytes(self, batches: list[Columns]) -> int | None:
        if not all(map(self._layout_of, batches)):
            return None
        return sum(len(batch[EXAMPLE]) * len(batch[EXAMPLE][0][1]) for batch in batches)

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
