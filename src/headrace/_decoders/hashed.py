"""The decoder for `hr.Hashed`."""

import numpy as np

from headrace import _native
from headrace._columns import Ragged, nbytes
from headrace._decoders.datarecord import bad_records
from headrace._features.base import DrawKeys
from headrace._features.feature_ids import id_of
from headrace._features.hashed import Hashed
from headrace._limits import NESTING
from headrace._native import datarecord as kernel
from headrace._types import Columns, Ints

_ENTRY_COLUMNS = ("keys", "values", "ukeys", "codes", "types")


class HashedDecoder:
    def __init__(self, spec: Hashed) -> None:
        self._labels, self._weights = len(spec.labels), len(spec.weights)
        self._kernel = kernel.HashedDecoder(
            {id_of(feature): code for feature, code in spec.keep.items()},
            list(map(id_of, spec.labels)),
            list(map(id_of, spec.weights)),
            -1 if spec.bits is None else (1 << spec.bits) - 1,
            spec.mode == 1,
            float(spec.default_label),
            NESTING.value,
        )

    def decode(
        self, chunks: list[_native.Records], refs: Ints, draw_keys: DrawKeys, *, all_faults: bool = False
    ) -> tuple[Columns, list[str]]:
        faults, offsets, labels, weights, entries = self._kernel.decode(chunks, refs, all_faults)
        if faults:
            raise bad_records(faults)
        columns: Columns = {
            name: Ragged(values, offsets.copy()) for name, values in zip(_ENTRY_COLUMNS, entries, strict=True)
        }
        columns["labels"] = labels.reshape(len(refs), self._labels)
        columns["weights"] = weights.reshape(len(refs), self._weights)
        return columns, []

    def row_bytes(self, sample: _native.Records) -> float:
        rows = min(len(sample), 256)
        _, offsets, labels, weights, entries = self._kernel.decode([sample], np.arange(rows), True)
        return sum(map(nbytes, (labels, weights, *entries, *[offsets] * len(entries)))) / max(rows, 1)
