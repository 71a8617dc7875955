"""`.holdout`: one side of a division of the records by a hash. The rule is fixed for good."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np

from headrace._columns import Bytes, select
from headrace._columns.hashing import hash_column
from headrace._errors import SchemaError
from headrace._order.keys import Use, derive, derive_each, uniform
from headrace._records.finisher import Finisher, finisher_of
from headrace._records.refs import places_of
from headrace._records.source import Decoded, Source
from headrace._types import Array, Columns, Ints, Json, Keys


@dataclass(frozen=True)
class Holdout:
    fraction: float
    by: str | None
    seed: int
    held: bool  # this is the side that is held out

    def described(self) -> Json:
        return ["holdout", self.fraction, self.by, self.seed, self.held]

    @property
    def key(self) -> int:
        """Not the seed itself, or the sides would follow the buckets of `hash_ids`."""
        return derive(self.seed, Use.HOLDOUT)

    def keeps(self, hashes: Keys) -> Array:
        kept: Array = (uniform(hashes) < self.fraction) == self.held
        return kept

    def keeps_rows(self, columns: Columns, finish: Finisher) -> Array:
        assert self.by is not None
        try:
            hashes = hash_column(self.by, finish.column(columns, self.by), self.key)
        except KeyError:
            raise SchemaError(
                f"holdout(by={self.by!r}) needs that column, and these rows lack it. Add it to the features, or hold "
                "out before the step that leaves it out.",
                feature=self.by,
            ) from None
        if hashes.size != len(hashes):
            raise SchemaError(f"holdout(by={self.by!r}) needs one value for each row, not {hashes.shape[1:]}.")
        return self.keeps(hashes.reshape(-1))

    def apply(self, columns: Columns, key: int) -> Columns:
        return select(columns, np.flatnonzero(self.keeps_rows(columns, Finisher())))


class HeldOut:
    """Stands in for a window's source, and decodes only the records on one side."""

    skips = True

    def __init__(self, source: Source, holdouts: list[Holdout]) -> None:
        self._source, self._holdouts, self._finish = source, holdouts, finisher_of(source)
        self.row_bytes = source.row_bytes

    def decode(self, chunks: list[Any], refs: Ints, key: int) -> Decoded:
        wanted = np.ones(len(refs), bool)
        for holdout in self._holdouts:
            if holdout.by is None:
                wanted &= holdout.keeps(self._hashed_places(chunks, refs, key, holdout.key))
        if not len(rows := np.flatnonzero(wanted)):
            return Decoded({}, rows, filtered=np.arange(len(refs)))
        columns, kept, warnings, filtered = self._source.decode(chunks, refs[rows], key)
        if filtered is not None:
            wanted[rows[filtered]] = False
        rows = rows if kept is None else rows[kept]
        for holdout in self._holdouts:
            if holdout.by is not None and len(rows):
                mine = holdout.keeps_rows(columns, self._finish)
                wanted[rows[~mine]] = False
                columns, rows = select(columns, np.flatnonzero(mine)), rows[mine]
        return Decoded(columns, rows, warnings, np.flatnonzero(~wanted))

    def _hashed_places(self, chunks: list[Any], refs: Ints, key: int, seed: int) -> Keys:
        """Of each record's file name, without its folder, and of its place in the file."""
        if (indices := getattr(self._source, "indices", None)) is not None:  # a shuffle moves those to other places
            return derive_each(seed, indices(chunks, refs, key))
        shards, positions = places_of(chunks, refs)
        distinct, which = np.unique(shards, return_inverse=True)
        names = self._source.shards().names
        bases = Bytes.from_list(os.fsencode(names[shard].rpartition("/")[2]) for shard in distinct.tolist())
        return derive_each(seed, hash_column("", bases, seed).view(np.int64)[which], positions)
