"""Copies batches to a CUDA device on a background thread, so that the copy overlaps the user's kernels."""

import contextlib
import ctypes
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import torch

from headrace._adapters.mover import Mover
from headrace._adapters.tree import map_arrays

_RELAXED = 2  # CU_STREAM_CAPTURE_MODE_RELAXED


class CudaCopier(Mover):
    def __init__(self, device: Any, to_tensor: Callable[[Any, str], Any]) -> None:
        self._device, self._to_tensor, self._stream = device, to_tensor, _copy_stream(device)

    def __call__(self, batch: Any) -> Any:
        with _apart_from_capture(), torch.cuda.device(self._device), torch.cuda.stream(self._stream):
            moved = map_arrays(self._move, torch.Tensor, batch)
            self._stream.synchronize()  # so that a delivered batch is complete on any stream
        return moved

    def _move(self, array: Any, name: str) -> Any:
        tensor = self._to_tensor(array, name)
        return (tensor.pin_memory() if tensor.device.type == "cpu" else tensor).to(self._device, non_blocking=True)

    def hand_out(self, batch: Any) -> None:
        """Keeps the batch's memory from a later copy while the user's present stream may still read it."""
        stream = torch.cuda.current_stream(self._device)
        map_arrays(lambda tensor, _: tensor.record_stream(stream) or tensor, torch.Tensor, batch)


@cache
def _copy_stream(device: Any) -> Any:
    """One for all epochs and loaders, since the allocator keeps freed memory for the stream that it came from."""
    return torch.cuda.Stream(device)


@contextlib.contextmanager
def _apart_from_capture() -> Iterator[None]:
    """By default, pinning or waiting on any thread spoils a CUDA graph that another is capturing. This one opts out."""
    exchange, mode = _exchange_capture_mode(), ctypes.c_int(_RELAXED)
    exchange(ctypes.byref(mode))
    try:
        yield
    finally:
        exchange(ctypes.byref(mode))


@cache
def _exchange_capture_mode() -> Callable[[Any], Any]:
    """PyTorch does not expose this call. Its builds for ROCm have no CUDA driver."""
    return (lambda _: None) if torch.version.hip else ctypes.CDLL("libcuda.so.1").cuThreadExchangeStreamCaptureMode
