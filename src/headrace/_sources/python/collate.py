"""The default way to make a batch of examples."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from headrace._errors import SchemaError
from headrace._native import samples
from headrace._sources.python.stacks import LARGE, Row, is_plain_tensor, stack_alike, tensor_stack
from headrace._types import Array
from headrace._workers.processes import here

_NUMBERS = (int, float, complex, np.number, np.bool_, np.datetime64)


def collate(examples: Sequence[Any], name: str = "") -> Any:
    """Stacks numbers, arrays and tensors, and goes into dicts, tuples and lists. Anything else stays a list."""
    first = examples[0]
    if (stack := stack_alike(examples)) is not None:
        return stack
    if isinstance(first, np.ndarray):
        return _stack_arrays(examples, name)
    if isinstance(first, _NUMBERS):
        return _stack_numbers(examples, name)
    if type(first) is Row:
        if all(type(each) is Row for each in examples):
            return first.stack
        return collate([each.value() if type(each) is Row else each for each in examples], name)
    if isinstance(first, dict | Mapping):
        return {key: collate(values, f"{name}[{key!r}]") for key, values in _by_key(examples, name)}
    if isinstance(first, list):
        leaf = _first_leaf(examples)
        if isinstance(leaf, str | bytes) and all(isinstance(each, str | bytes | list) for each in first):
            return list(examples)
        if leaf is None or (isinstance(leaf, _NUMBERS) and all(isinstance(each, (*_NUMBERS, list)) for each in first)):
            return _stack_numbers(examples, name)
    if isinstance(first, tuple | list):
        fields = [collate(values, f"{name}[{index}]") for index, values in enumerate(_by_place(examples, name))]
        return type(first)(*fields) if hasattr(first, "_fields") else fields if type(first) is list else tuple(fields)
    if isinstance(first, getattr(sys.modules.get("torch"), "Tensor", ())):
        return _stack_tensors(examples, name)
    return list(examples)


def _first_leaf(values: Sequence[Any]) -> Any:
    for value in values:
        if (leaf := _first_leaf(value) if isinstance(value, list) else value) is not None:
            return leaf
    return None


def _by_key(examples: Sequence[Any], name: str) -> Iterable[tuple[Any, list[Any]]]:
    if type(examples) is list and (fields := samples.fields_of(examples)) is not None:
        return zip(examples[0], fields, strict=True)
    try:
        if len(set(map(len, examples))) == 1:
            return [(key, [example[key] for example in examples]) for key in examples[0]]
    except (KeyError, TypeError, IndexError):
        pass
    raise _unlike(examples, name)


def _by_place(examples: Sequence[Any], name: str) -> list[list[Any]]:
    try:
        return list(map(list, zip(*examples, strict=True)))
    except (ValueError, TypeError):
        raise _unlike(examples, name) from None


def _stack_numbers(values: Sequence[Any], name: str) -> Array:
    try:
        stacked = np.array(values)
    except ValueError:
        raise _unlike(values, name) from None
    kind = stacked.dtype.kind
    # NumPy makes floats of integers that no one integer type holds.
    rounded = kind == "f" and not isinstance(_first_leaf(values), float | np.floating) and _all_whole(values)
    if kind in "OSU" or (rounded and stacked.size):
        if _all_whole(values):
            raise SchemaError(f"The integers in example{name} do not all fit in int64. Return them as np.uint64.")
        raise _unlike(values, name)
    return stacked


def _all_whole(values: Any) -> bool:
    return all(_all_whole(each) if isinstance(each, list) else isinstance(each, int | np.integer) for each in values)


def _stack_arrays(arrays: Sequence[Any], name: str) -> Array:
    stacked = _stack_promoting(arrays, name)
    became_floats = stacked.dtype.kind == "f" and arrays[0].dtype.kind != "f"
    if became_floats and all(np.asarray(each).dtype.kind in "biu" for each in arrays):
        raise SchemaError(f"example{name} is uint64 in one example and signed in another. Give it one dtype.")
    return stacked


def _stack_promoting(arrays: Sequence[Any], name: str) -> Array:
    first = arrays[0]
    try:
        if hasattr(first, "fill_value"):  # it is masked; naming that class would import numpy.ma
            masked: Array = np.ma.stack(arrays)
            return masked
        if first.nbytes < LARGE and not first.dtype.hasobject:
            return np.array(arrays)
        if any(each.shape != first.shape for each in arrays):
            raise ValueError
        stacked = here.empty((len(arrays), *first.shape), np.result_type(*{each.dtype for each in arrays}))
    except (ValueError, AttributeError):
        raise _unlike(arrays, name) from None
    for index, each in enumerate(arrays):
        stacked[index, ...] = each
    return stacked


def _stack_tensors(tensors: Sequence[Any], name: str) -> Any:
    torch, first = sys.modules["torch"], tensors[0]
    if not all(isinstance(each, torch.Tensor) and each.shape == first.shape for each in tensors):
        raise _unlike(tensors, name)
    large = is_plain_tensor(first) and first.nbytes >= LARGE
    if large and all(is_plain_tensor(each) and each.dtype == first.dtype for each in tensors):
        return torch.stack(tensors, out=tensor_stack(first, len(tensors)))
    return torch.stack(tensors)


def _describe(value: Any) -> str:
    if isinstance(value, Mapping):
        return f"a dict with the keys {sorted(value, key=str)}"
    if isinstance(value, list | tuple):
        return f"a {type(value).__name__} of {len(value)}"
    if isinstance(value, _NUMBERS):
        return "a number"
    return f"an array of shape {tuple(value.shape)}" if hasattr(value, "shape") else f"a {type(value).__name__}"


def _unlike(values: Sequence[Any], name: str) -> SchemaError:
    kinds = list(dict.fromkeys(map(_describe, values)))
    found = f"is {kinds[0]} in one and {kinds[1]} in another" if len(kinds) > 1 else f"is {kinds[0]} of unlike items"
    return SchemaError(
        f"The examples of a batch cannot be stacked: example{name} {found}. Make them alike, or pass collate=list or "
        "a function of your own.",
        feature=name or None,
    )
