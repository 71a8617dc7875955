"""Adds the columns of `hr.Origin` to what any format decodes."""

from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._features.base import DrawKeys
from headrace._features.infer import Features
from headrace._features.origin import Origin
from headrace._formats.format import Decoder
from headrace._records.refs import places_of
from headrace._types import Columns, Ints

_ROW_BYTES = 16


def decoder_with_origins(make: Callable[[Features], Decoder], features: Features, numbers: Ints | None) -> Decoder:
    """`numbers` has each shard's index in the dataset's files, if the source reads only some of those."""
    if not isinstance(features, dict) or not (
        names := [name for name in features if isinstance(features[name], Origin)]
    ):
        return make(features)
    stored = {name: spec for name, spec in features.items() if name not in names}
    return _OriginDecoder(make(stored), names, list(features), numbers)


class _OriginDecoder:
    def __init__(self, inner: Decoder, names: list[str], order: list[str], numbers: Ints | None) -> None:
        self._inner, self._names, self._order, self._numbers = inner, names, order, numbers

    def decode(
        self, chunks: list[Any], refs: Ints, draw_keys: DrawKeys, *, all_faults: bool = False
    ) -> tuple[Columns, list[str]]:
        columns, missed = self._inner.decode(chunks, refs, draw_keys, all_faults=all_faults)
        shards, positions = places_of(chunks, refs)
        places = shards if self._numbers is None else self._numbers[shards], positions
        return dict.fromkeys(self._order) | columns | {name: np.stack(places, axis=1) for name in self._names}, missed

    def row_bytes(self, sample: Any) -> float:
        return self._inner.row_bytes(sample) + _ROW_BYTES * len(self._names)
