"""Copies each example's large arrays into the batch as soon as it is loaded.

They are then still in the CPU's cache, and the next example reuses their memory instead of touching new pages.
"""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from headrace._native import samples
from headrace._types import Array
from headrace._workers.processes import here

LARGE = 4096  # bytes from which arrays are copied one by one, into memory that is warm or shared
_SMALLEST = 32 << 10  # bytes
_MOST_FIELDS = 64  # a longer list is taken to hold numbers


@dataclass(slots=True)
class Row:
    """Stands in an example for an array that is already in its stack."""

    stack: Any
    index: int

    def value(self) -> Any:
        return self.stack[self.index]


def is_plain_tensor(value: Any) -> bool:
    torch = sys.modules.get("torch")
    if torch is None or type(value) is not torch.Tensor:
        return False
    special = value.requires_grad or value.is_quantized or value.is_nested
    return bool(value.is_cpu and value.layout == torch.strided and not special)


def stack_alike(values: Sequence[Any]) -> Array | None:
    """What `np.array` makes of Python ints, of Python floats, or of alike small arrays, but sooner. Else None."""
    first, kind = values[0], type(values[0])
    if kind is int or kind is float:
        stack = np.empty(len(values), np.int64 if kind is int else np.float64)
    elif kind is np.ndarray and first.nbytes < LARGE and first.dtype.kind in "biufc" and first.dtype.isnative:
        stack = np.empty((len(values), *first.shape), first.dtype)
    else:
        return None
    return stack if type(values) is list and samples.fill_rows(values, stack) else None


def tensor_stack(first: Any, count: int) -> Any:
    octets = sys.modules["torch"].from_numpy(here.empty((count * first.nbytes,), np.uint8))
    return octets.view(first.dtype).view(count, *first.shape)


def stacks_for(first: Any, count: int) -> Any:
    """An empty stack for a large array, a dict of them by key or place for a container, and otherwise None."""
    kind = type(first)
    if kind is dict or ((kind is tuple or kind is list) and len(first) <= _MOST_FIELDS):
        fields = first.items() if kind is dict else enumerate(first)
        return {key: stacks for key, value in fields if (stacks := stacks_for(value, count)) is not None} or None
    if kind is np.ndarray and first.nbytes >= _SMALLEST and not first.dtype.hasobject:
        return here.empty((count, *first.shape), np.result_type(first.dtype))
    return tensor_stack(first, count) if is_plain_tensor(first) and first.nbytes >= _SMALLEST else None


def place(value: Any, stacks: Any, index: int) -> Any:
    """A copy of the example with rows in place of its large arrays. What is unlike the first is left for collate."""
    kind = type(value)
    if type(stacks) is not dict:
        plain = kind is type(stacks) and (kind is np.ndarray or is_plain_tensor(value))
        if not plain or value.dtype != stacks.dtype or value.shape != stacks.shape[1:]:
            return value
        stacks[index] = value
        return Row(stacks, index)
    if kind is dict:
        return value | {key: place(value[key], each, index) for key, each in stacks.items() if key in value}
    if kind is tuple or kind is list:
        return kind(place(each, stacks[key], index) if key in stacks else each for key, each in enumerate(value))
    return value
