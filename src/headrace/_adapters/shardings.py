"""Where a JAX sharding puts a batch's rows."""

from collections import defaultdict
from collections.abc import Mapping
from functools import cache
from typing import Any

import jax

from headrace._adapters.mover import RowSplit
from headrace._errors import UsageError


def spans_processes(device: Any) -> bool:
    return isinstance(device, jax.sharding.Sharding) and not device.is_fully_addressable


def row_axis(sharding: Any) -> int:
    """The first axis that its spec names."""
    return next((axis for axis, names in enumerate(getattr(sharding, "spec", ())) if names), 0)


def row_split(device: Any) -> RowSplit | None:
    """None unless the device, or that of some column, is a mesh over several processes."""
    devices = device.values() if isinstance(device, Mapping) else [device]
    splits = {split_of(each) for each in devices} - {None}
    if len(splits) > 1:
        raise UsageError(
            "The columns' shardings deal the rows to the processes in different ways, and a process reads whole rows. "
            "Name the same mesh axes first in each PartitionSpec."
        )
    return next(iter(splits), None)


@cache
def split_of(sharding: Any) -> RowSplit | None:
    if not (spans_processes(sharding) and isinstance(sharding, jax.sharding.NamedSharding)):
        return None
    size, blocks = len(sharding.device_set), defaultdict(set)
    for device, index in sharding.devices_indices_map((size,) * max(len(sharding.spec), 1)).items():
        blocks[device.process_index].add(index[row_axis(sharding)].start or 0)
    parts = sorted({tuple(sorted(each)) for each in blocks.values()})
    if len(set(map(len, parts))) > 1 or sum(map(len, parts)) > len(set().union(*parts)):
        raise UsageError(
            "Under this sharding the processes hold parts of the rows that overlap or differ in size. Arrange the mesh "
            "so that any two processes hold either the same rows or equally many different ones."
        )
    if jax.process_index() not in blocks:
        raise UsageError(f"This is process {jax.process_index()}, and none of its devices is in the sharding's mesh.")
    return RowSplit(parts.index(tuple(sorted(blocks[jax.process_index()]))), len(parts), len(parts) < len(blocks))


def global_array(array: Any, sharding: Any) -> Any:
    """`array` holds this process's rows in full, even where the sharding also splits their other axes."""
    shape = None
    if (split := split_of(sharding)) is not None:
        shape = tuple(size * split.world if at == row_axis(sharding) else size for at, size in enumerate(array.shape))
    return jax.make_array_from_process_local_data(sharding, array, shape)


def refuse_wrong_axis(shapes: list[tuple[str, tuple[int, ...]]], sharding: Any, rows: int) -> None:
    """Looks for a column whose rows lie along another axis than the one that the sharding splits.

    A length that is a multiple of `rows` may be flattened records. If no column starts with `rows`, a transform has
    changed their number.
    """
    axis = row_axis(sharding)
    splits_rows = splits_first_axis(sharding) or (axis and spans_processes(sharding))
    if not (splits_rows and any(shape[:1] == (rows,) for _, shape in shapes)):
        return
    for name, shape in shapes:
        if len(shape) > axis and shape[axis] % rows and rows in shape:
            raise UsageError(
                f"Column {name!r}, of shape {shape}, has its {rows} rows along axis {shape.index(rows)}, but the "
                f"sharding splits axis {axis}. Pass device= a dict with a sharding for each column."
            )


def splits_first_axis(device: Any) -> bool:
    return isinstance(device, jax.sharding.Sharding) and not (device.is_fully_replicated or row_axis(device))
