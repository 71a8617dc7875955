"""The few array operations that `Ragged` needs on PyTorch and JAX arrays, which it must not import itself."""

import sys
from typing import Any

import numpy as np


def is_torch(array: Any) -> bool:
    return "torch" in sys.modules and isinstance(array, sys.modules["torch"].Tensor)


def holds_integers(array: Any) -> bool:
    return not (array.is_floating_point() or array.is_complex()) if is_torch(array) else array.dtype.kind in "biu"


def is_in_range(number: float, array: Any) -> bool:
    """PyTorch and NumPy 1 would wrap a number that is outside the range of an array of integers."""
    if not holds_integers(array) or str(array.dtype).endswith("bool"):
        return True
    info = (sys.modules["torch"] if is_torch(array) else np).iinfo(array.dtype)
    return bool(info.min <= number <= info.max)


def on_host(array: Any) -> Any:
    if not is_torch(array):
        return np.asarray(array)
    torch = sys.modules["torch"]
    if array.dtype != torch.bfloat16:
        return array.numpy(force=True)
    import ml_dtypes

    return array.detach().view(torch.int16).numpy(force=True).view(ml_dtypes.bfloat16)


def like(array: Any, example: Any) -> Any:
    """The NumPy `array` in the framework of `example`, and on its device."""
    if is_torch(example):
        return sys.modules["torch"].as_tensor(array, device=example.device)
    return array if isinstance(example, np.ndarray) else sys.modules["jax"].numpy.asarray(array)


def namespace(array: Any) -> Any:
    if is_torch(array):
        return sys.modules["torch"]
    return np if isinstance(array, np.ndarray) else sys.modules["jax"].numpy


def arange(count: int, example: Any) -> Any:
    return namespace(example).arange(count, **({"device": example.device} if is_torch(example) else {}))


def repeat_indices(counts: Any, total: int) -> Any:
    """Each index i, `counts[i]` times. Giving the total spares a wait for the device, and works under `jax.jit`."""
    if is_torch(counts):
        return sys.modules["torch"].repeat_interleave(counts, output_size=total)
    if isinstance(counts, np.ndarray):
        return np.repeat(np.arange(len(counts)), counts)
    return namespace(counts).repeat(arange(len(counts), counts), counts, total_repeat_length=total)


def pad_rows(values: Any, starts: Any, counts: Any, length: int, pad: Any) -> Any:
    library = namespace(values)
    shape = (1, *values.shape[1:])
    filler = values.new_full(shape, pad) if is_torch(values) else library.full(shape, pad, values.dtype)
    places = arange(length, starts)[None, :]
    indices = library.where(places < counts[:, None], starts[:, None] + places, len(values))
    return library.concatenate([values, filler])[indices]
