"""Batches as JAX arrays, on a device or under a sharding."""

import sys
from collections.abc import Mapping
from typing import Any

import jax
import jax.experimental
import numpy as np

from headrace._adapters.mover import Mover
from headrace._adapters.shardings import global_array, refuse_wrong_axis, spans_processes
from headrace._adapters.tree import Leaf, map_arrays
from headrace._columns import Ragged, frameworks
from headrace._errors import SchemaError, UsageError
from headrace._features.dtypes import convert

enable_x64 = (jax if hasattr(jax, "enable_x64") else jax.experimental).enable_x64  # it moved in JAX 0.8

jax.tree_util.register_pytree_node(
    Ragged, lambda ragged: ((ragged.values, ragged.offsets), None), lambda _, parts: Ragged(*parts)
)


def converter(device: Any) -> Mover:
    for each in device.values() if isinstance(device, Mapping) else [device]:
        if each is not None and not isinstance(each, jax.Device | jax.sharding.Sharding):
            raise UsageError(
                f'With to="jax", device must be a jax.Device, a sharding, or a dict of those by column, not {each!r}.'
            )
    return _Placer(device)


def _map(convert: Leaf, batch: Any, ragged: Leaf) -> Any:
    tensor = getattr(sys.modules.get("torch"), "Tensor", ())  # PyTorch's datasets give these
    return map_arrays(convert, (jax.Array, tensor), batch, ragged=ragged)


class _Placer(Mover):
    def __init__(self, device: Any) -> None:
        self._device = device
        self._wide = bool(jax.config.jax_enable_x64)

    def __call__(self, batch: Any) -> Any:
        if self._wide == bool(jax.config.jax_enable_x64):
            return _map(self._place, batch, self._place_ragged)
        with enable_x64(self._wide):  # the user set it for their own thread only
            return self(batch)

    def global_shapes(self, batch: Any, rows: int | None) -> list[Any]:
        shapes: list[tuple[str, tuple[int, ...]]] = []

        def note(array: Any, name: str) -> Any:
            shapes.append((name, tuple(array.shape)))
            return array

        _map(note, batch, lambda part, _: part)
        if rows is not None:
            refuse_wrong_axis(shapes, self._device, rows)
        return [[name, list(shape)] for name, shape in shapes if spans_processes(self._device_of(name))]

    def _device_of(self, name: str) -> Any:
        try:
            return self._device[name] if isinstance(self._device, Mapping) else self._device
        except KeyError:
            raise UsageError(
                f"device has no entry for column {name!r}. Add one, or pass a collections.defaultdict."
            ) from None

    def _narrow(self, array: Any, name: str) -> Any:
        if not isinstance(array, np.ndarray):
            if isinstance(array, jax.Array):
                return array
            array = frameworks.on_host(array)
        array = array.view(np.int64) if array.dtype.kind in "mM" else array
        if self._wide or array.dtype.kind not in "iu" or array.dtype.itemsize < 8:
            return array
        narrow, changed = convert(array, "int32" if array.dtype.kind == "i" else "uint32")
        if changed is not None:
            raise SchemaError(
                f"Column {name!r} holds {array[changed][0]}, which JAX would wrap to 32 bits. Turn on "
                'jax.config.update("jax_enable_x64", True), or map the values into range in a transform.',
                feature=name,
            )
        return narrow

    def _place(self, array: Any, name: str) -> Any:
        array, device = self._narrow(array, name), self._device_of(name)
        if not isinstance(device, jax.sharding.Sharding):
            return jax.device_put(array, device)
        try:
            return global_array(array, device) if spans_processes(device) else jax.device_put(array, device)
        except ValueError as error:
            raise UsageError(
                f"Column {name!r}, of shape {array.shape}, does not fit the sharding. If this is a short last batch, "
                'pass drop_last=True or uneven="pad".'
            ) from error

    def _place_ragged(self, array: Any, name: str) -> Any:
        """Values and offsets cannot be split by row, so each of this process's devices gets all of them."""
        device = self._device_of(name)
        if not isinstance(device, jax.sharding.Sharding) or len(device.device_set) == 1:
            return self._place(array, name)
        if not (device.is_fully_addressable and isinstance(device, jax.sharding.NamedSharding)):
            raise UsageError(f"Column {name!r} is ragged, so it cannot take this sharding. Declare it as hr.Padded.")
        everywhere = jax.sharding.NamedSharding(device.mesh, jax.sharding.PartitionSpec())
        return jax.device_put(self._narrow(array, name), everywhere)
