"""Batches as JAX arrays, on a device or under a sharding."""

import sys
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from headrace._adapters.tree import map_arrays
from headrace._columns import Ragged, frameworks
from headrace._errors import SchemaError, UsageError
from headrace._features.dtypes import convert

jax.tree_util.register_pytree_node(
    Ragged, lambda ragged: ((ragged.values, ragged.offsets), None), lambda _, parts: Ragged(*parts)
)


def converter(device: Any) -> Callable[[Any], Any]:
    if device is not None and not isinstance(device, jax.Device | jax.sharding.Sharding):
        raise UsageError(f'With to="jax", device must be a jax.Device or a sharding, not {device!r}.')
    return _Placer(device)


class _Placer:
    def __init__(self, device: Any) -> None:
        self._device = device
        self._sharded = isinstance(device, jax.sharding.Sharding)
        self._wide = bool(jax.config.jax_enable_x64)

    def __call__(self, batch: Any) -> Any:
        if self._wide == bool(jax.config.jax_enable_x64):
            tensor = getattr(sys.modules.get("torch"), "Tensor", ())  # PyTorch's datasets give these
            return map_arrays(self._place, (jax.Array, tensor), batch, ragged=self._place_ragged)
        with jax.enable_x64(self._wide):  # the user set it for their own thread only
            return self(batch)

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
        array = self._narrow(array, name)
        if not self._sharded:
            return jax.device_put(array, self._device)
        try:
            if self._device.is_fully_addressable:
                return jax.device_put(array, self._device)
            return jax.make_array_from_process_local_data(self._device, array)
        except ValueError as error:
            raise UsageError(
                f"Column {name!r}, of shape {array.shape}, does not fit the sharding. If this is a short last batch, "
                'pass drop_last=True or uneven="pad".'
            ) from error

    def _place_ragged(self, array: Any, name: str) -> Any:
        """Values and offsets cannot be split by row, so each of this process's devices gets all of them."""
        if not self._sharded or len(self._device.device_set) == 1:
            return self._place(array, name)
        if not (self._device.is_fully_addressable and isinstance(self._device, jax.sharding.NamedSharding)):
            raise UsageError(f"Column {name!r} is ragged, so it cannot take this sharding. Declare it as hr.Padded.")
        everywhere = jax.sharding.NamedSharding(self._device.mesh, jax.sharding.PartitionSpec())
        return jax.device_put(self._narrow(array, name), everywhere)
