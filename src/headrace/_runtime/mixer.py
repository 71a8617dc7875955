"""Fills each batch from several sources."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from headrace._columns import concat, select
from headrace._errors import SchemaError
from headrace._order.keys import derive, derive_each, permutation, uniform
from headrace._order.windows import Course
from headrace._records.source import Source
from headrace._runtime.rows import Batches, Routes, Rows
from headrace._sources.files import FileSource
from headrace._types import Columns


def shared_finisher(courses: Sequence[Course]) -> Callable[[Columns], Any] | None:
    """A batch is finished once, after mixing, so all sources that have data must ask for the same."""
    first, *others = [each.source for each in courses if each.source.shards().weights.any()] or [courses[0].source]
    for other in others:
        if odd := sorted(_padded_by_batch(first).items() ^ _padded_by_batch(other).items()):
            name, spec = odd[0]
            raise SchemaError(
                f"Column {name!r} is {spec} in only some datasets of the mix. That pads each batch as a whole, so "
                "declare it alike in all of them, or give it a fixed length or size.",
                feature=name,
            )
    return first.finisher()


def _padded_by_batch(source: Source) -> dict[str, str]:
    features = source.features() if isinstance(source, FileSource) else None
    specs: Any = features.items() if isinstance(features, dict) else ()
    return {
        name: repr(replace(spec, key=None) if getattr(spec, "key", None) else spec)
        for name, spec in specs
        if spec._finisher(name)
    }


class Mixer:
    """Each place in a batch draws its source by weight. Places whose source has run out draw again from the rest."""

    def __init__(self, sources: list[Rows], weights: Sequence[float], batch_size: int, key: int, number: int) -> None:
        self._sources, self._weights, self._batch_size = sources, np.array(weights, np.float64), batch_size
        self._key, self._number = key, number

    def routes(self) -> Routes:
        return tuple(route for source in self._sources for route in source.routes())

    def batches(self) -> Batches | None:
        key = derive(self._key, self._number)
        self._number += 1
        # Starting from all sources each time keeps a batch independent of when a source was found to be empty.
        weights, parts, rows = self._weights.copy(), [], 0
        while rows < self._batch_size and weights.any():
            draws = uniform(
                derive_each(derive(key, int(np.count_nonzero(weights))), np.arange(self._batch_size - rows))
            )
            bounds = np.cumsum(weights)
            choices = np.searchsorted(bounds / bounds[-1], draws, side="right")
            for index, wanted in enumerate(np.bincount(choices).tolist()):
                taken, count = self._sources[index].take(wanted)
                parts += taken
                rows += count
                if count < wanted:
                    weights[index] = 0
        if not rows:
            return None
        routes = self.routes()
        return Batches([select(concat(parts), permutation(rows, key))], rows, lambda _: routes)

    def skip(self, batches: int) -> None:
        for _ in range(batches):
            if self.batches() is None:
                return

    def drain(self) -> int:
        return sum(source.drain() for source in self._sources)
