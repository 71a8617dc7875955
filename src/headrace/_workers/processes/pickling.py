"""Pickles that leave large arrays outside, and name what both processes already hold."""

import gc
import io
import marshal
import mmap
import os
import pickle
import sys
import weakref
from collections.abc import Mapping
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle
import numpy as np

from headrace._types import Array

_OUTSIDE = 16 << 10  # bytes from which an array is left outside the pickle

# By their ids in the parent. They are alive there for as long as any worker can name them.
_known: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


class Shared:
    """Objects that are sent to each worker once, and afterwards only named."""

    def __init__(self, by_token: Mapping[int, Any]) -> None:
        self.by_token = dict(by_token)
        self.tokens = {id(value): token for token, value in by_token.items()}
        _known.update(by_token)


def _named(token: int) -> Any:
    return _known[token]


def _array(octets: Any, dtype: Any, shape: tuple[int, ...]) -> Array:
    return np.ndarray(shape, dtype, octets)


def _tensor(octets: Any, dtype: Any, shape: tuple[int, ...]) -> Any:
    return sys.modules["torch"].frombuffer(octets, dtype=dtype).view(shape)


def _mapped(path: str, mode: Any, offset: int, dtype: Any, shape: tuple[int, ...], strides: tuple[int, ...]) -> Array:
    return np.ndarray(shape, dtype, np.memmap(path, np.uint8, mode), offset, strides)


def address_of(array: Array) -> int:
    address: int = array.__array_interface__["data"][0]
    return address


class Packer(cloudpickle.Pickler):  # type: ignore[misc]
    """For one thread at a time. Arrays and tensors come out of `unpack` writable, whatever they were."""

    def __init__(self, shared: Shared | None = None) -> None:
        self._file = io.BytesIO()
        self._buffers: list[pickle.PickleBuffer] = []
        self._tokens = {} if shared is None else shared.tokens
        super().__init__(self._file, protocol=5, buffer_callback=self._buffers.append)

    def pack(self, value: Any) -> tuple[bytes, list[Array]]:
        """The pickle, and the bytes of its large arrays, which are not copied."""
        try:
            self.dump(value)
            return self._file.getvalue(), [np.frombuffer(each.raw(), np.uint8) for each in self._buffers]
        finally:
            self.clear_memo()
            self._buffers.clear()
            self._file.seek(0)
            self._file.truncate()

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if kind is np.ndarray:
            return self._reduce_array(value)
        if (token := self._tokens.get(id(value))) is not None:
            return _named, (token,)
        if kind.__name__ == "Tensor" and kind.__module__ == "torch":
            return self._reduce_tensor(value)
        if kind is np.memmap:
            return self._reduce_array(np.asarray(value))
        if kind is CodeType:
            return marshal.loads, (marshal.dumps(value),)  # cloudpickle drops the file name, which tracebacks need
        if value is _array or value is _named or value is _tensor:
            return NotImplemented  # spares cloudpickle's slow check that they can be imported
        return super().reducer_override(value)

    @staticmethod
    def _reduce_array(array: Array) -> Any:
        dtype = array.dtype
        if dtype.hasobject or not array.nbytes:
            return NotImplemented
        spelled = dtype.str if dtype.kind in "biufc" else dtype
        if array.nbytes < _OUTSIDE:
            return _array, (bytearray(array.tobytes()), spelled, array.shape)
        plain = np.require(array, requirements=["C", "W"])
        return _array, (pickle.PickleBuffer(plain.reshape(-1).view(np.uint8).data), spelled, array.shape)

    @staticmethod
    def _reduce_tensor(tensor: Any) -> Any:
        torch = sys.modules["torch"]
        special = tensor.requires_grad or tensor.is_quantized or tensor.is_nested or tensor.layout != torch.strided
        if special or not tensor.is_cpu or not tensor.numel():
            return NotImplemented
        flat = tensor.resolve_conj().resolve_neg().contiguous().as_strided((tensor.numel(),), (1,))
        octets = flat.view(torch.uint8).numpy()
        held = bytearray(octets.data) if len(octets) < _OUTSIDE else pickle.PickleBuffer(octets)
        return _tensor, (held, tensor.dtype, tuple(tensor.shape))


def _loaded_by_path(name: str) -> ModuleType | None:
    """The module, if a new interpreter would not find it by its name and its code is not yet sent by value."""
    module, top = sys.modules.get(name), str(name).partition(".")[0]
    if module is None or module.__name__ != name or not str(getattr(module, "__file__", "")).endswith(".py"):
        return None
    if name == "__main__" or name in cloudpickle.list_registry_pickle_by_value():
        return None
    return None if _can_be_found(top) else module


def _can_be_found(package: str) -> bool:
    return any(finder.find_spec(package, None) for finder in sys.meta_path if hasattr(finder, "find_spec"))


def _names_in(code: CodeType) -> set[str]:
    return set(code.co_names).union(*(_names_in(each) for each in code.co_consts if isinstance(each, CodeType)))


def _submodules_used(function: FunctionType) -> list[ModuleType]:
    """Such as `PIL.Image`, which `import PIL` does not load. cloudpickle misses those that only inner code names."""
    names = _names_in(function.__code__)
    cells = [value for cell in function.__closure__ or () for value in gc.get_referents(cell)]  # one may be empty
    roots = [each for each in (*map(function.__globals__.get, names), *cells) if isinstance(each, ModuleType)]
    found: list[ModuleType] = []
    while roots:
        package = roots.pop().__name__
        inner = [module for name in names if (module := sys.modules.get(f"{package}.{name}")) and module not in found]
        found += inner
        roots += inner
    return found


class FirstPacker(Packer):
    """Packs what workers start with. It notes the classes that they cannot import, so that replies can name them."""

    def __init__(self) -> None:
        super().__init__()
        self.classes: list[type] = []
        self.submodules: list[ModuleType] = []  # that functions sent by value need imported
        self._by_value: list[ModuleType] = []

    def pack(self, value: Any) -> tuple[bytes, list[Array]]:
        try:
            return super().pack(value)
        finally:
            while self._by_value:
                cloudpickle.unregister_pickle_by_value(self._by_value.pop())

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type | FunctionType) and (module := _loaded_by_path(value.__module__)) is not None:
            cloudpickle.register_pickle_by_value(module)
            self._by_value.append(module)
        if type(value) is np.memmap and (reduced := self._reduce_mapped(value)) is not None:
            return reduced
        reduced = super().reducer_override(value)
        by_value = isinstance(reduced, tuple) and len(reduced) > 2
        if by_value and isinstance(value, type):
            self.classes.append(value)
        elif by_value and isinstance(value, FunctionType):
            self.submodules += _submodules_used(value)
        return reduced

    @staticmethod
    def _reduce_mapped(array: Any) -> Any:
        """A mapped file may be far larger than memory, so each worker maps it again."""
        if array._mmap is None or array.mode == "c" or not os.path.exists(array.filename or ""):
            return None
        mapped_from = array.offset - array.offset % mmap.ALLOCATIONGRANULARITY
        offset = mapped_from + address_of(array) - address_of(np.frombuffer(array._mmap, np.uint8))
        mode = "r" if array.mode == "r" else "r+"
        return _mapped, (os.fspath(array.filename), mode, offset, array.dtype, array.shape, array.strides)


def unpack(body: bytes, buffers: list[Any]) -> Any:
    return pickle.loads(body, buffers=buffers)
