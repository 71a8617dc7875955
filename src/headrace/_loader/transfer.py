"""The last stage of a loader that has a device."""

from collections.abc import Iterator
from functools import partial
from threading import Semaphore
from typing import Any

from headrace._adapters.convert import Convert
from headrace._adapters.mover import Mover
from headrace._loader.stages import Recipe
from headrace._ranks.detect import jax_client
from headrace._stages.batches import Batches
from headrace._workers.threads import Scope

_SHAPES_KEPT = 64  # steps; processes that share arrays are never so far apart


class Transfer:
    """Moves batches singly, so that no more than `prefetch` wait on the device."""

    def __init__(self, recipe: Recipe, convert: Convert, scope: Scope, *, alone: bool) -> None:
        job = recipe.job
        self._convert, self._scope, self._key, self._step = convert, scope, recipe.key, recipe.position.step
        self._rows = None if job.options.budget or job.options.single_rows or recipe.yields else job.batch_size
        self._group = job.group if job.ranks.group == "jax" and not alone else None
        self._room = Semaphore(max(job.options.prefetch, 1))
        scope.on_close(self._room.release)

    def moved(self, groups: Iterator[Batches]) -> Iterator[Batches]:
        for group in groups:
            while len(group.items) > 1:
                yield self._move(group.split(1))
            yield self._move(group) if group.items else group

    def hand_out(self, batch: Any) -> None:
        if isinstance(self._convert, Mover):
            self._convert.hand_out(batch)
        self._room.release()

    def _move(self, group: Batches) -> Batches:
        self._room.acquire()
        self._scope.check()
        (batch,), self._step = group.items, self._step + 1
        if isinstance(self._convert, Mover) and (shapes := self._convert.global_shapes(batch, self._rows)):
            self._compare(shapes)
        group.items = [self._convert(batch)]
        return group

    def _compare(self, shapes: list[Any]) -> None:
        """JAX takes each process's word for the shape of a global array."""
        if (group := self._group) is not None:
            group.check(f"shapes/{self._key}/{self._step}", shapes, partial(_difference, shapes))
            if group.ranks.rank == 0:
                jax_client().key_value_delete(f"{group.prefix}/shapes/{self._key}/{self._step - _SHAPES_KEPT}")


def _difference(ours: list[Any], theirs: list[Any], rank: int) -> str | None:
    for (name, shape), (their_name, their_shape) in zip(ours, theirs, strict=False):
        if (name, shape) != (their_name, their_shape):
            return (
                f"a batch has {name!r} of shape {tuple(shape)} here, and {their_name!r} of shape {tuple(their_shape)} "
                f'on rank {rank}. Give each hr.Padded a length, and for the last batch pass uneven="drop" or "pad"'
            )
    return None
