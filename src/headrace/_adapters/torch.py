"""Batches as PyTorch tensors: over the columns' own memory, or copied to a device."""

import contextlib
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch

from headrace._adapters.cuda import CudaCopier
from headrace._adapters.tree import map_arrays
from headrace._errors import UsageError


def converter(device: Any) -> Callable[[Any], Any]:
    if device is None:
        return to_tensors
    target = torch.device(device)
    if target.type != "cuda":
        return partial(map_arrays, lambda array, name: _tensor(array, name).to(target), torch.Tensor)
    if not torch.cuda.is_available():
        raise UsageError(f"device is {device!r}, but this PyTorch sees no CUDA device.")
    return CudaCopier(torch.device("cuda", torch.cuda.current_device()) if target.index is None else target, _tensor)


def to_tensors(batch: Any) -> Any:
    # Most batches are a dict of ordinary arrays, which need no walk.
    if type(batch) is dict:
        with contextlib.suppress(TypeError, ValueError):
            if all(map(_writable, batch.values())):
                return dict(zip(batch, map(torch.from_numpy, batch.values()), strict=True))
    return map_arrays(_tensor, torch.Tensor, batch)


def _writable(column: Any) -> bool:
    return type(column) is np.ndarray and column.flags.writeable


def _tensor(array: Any, name: str) -> Any:
    if isinstance(array, torch.Tensor):
        return array
    if not array.flags.writeable or min(array.strides, default=0) < 0:
        array = array.copy()
    if array.dtype.kind in "mM":
        return torch.from_numpy(array.view(np.int64))
    if array.dtype.kind == "V" and array.dtype.name == "bfloat16":
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)
