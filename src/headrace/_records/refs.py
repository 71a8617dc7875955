"""Refs name records: an index into a list of chunks (high 32 bits) and a row of that chunk."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

import numpy as np

from headrace import _native
from headrace._columns import concat, select
from headrace._features.base import BadRows
from headrace._records.source import RecordSet
from headrace._types import Columns, Ints, Keys

Owner = TypeVar("Owner", bound=Hashable)

ROW_MASK = (1 << 32) - 1


def record_keys(chunks: Sequence[RecordSet], refs: Ints, key: int) -> Keys:
    """A random key for each record, which depends only on `key` and on where the record lies."""
    return _native.derive_each(key, *places_of(chunks, refs))


def places_of(chunks: Sequence[RecordSet], refs: Ints) -> tuple[Ints, Ints]:
    """Each record's shard, and its position there."""
    shards, positions, indices = np.empty_like(refs), np.empty_like(refs), refs >> 32
    for index in np.unique(indices).tolist():
        mine = indices == index
        rows = refs[mine] & ROW_MASK
        shards[mine], positions[mine] = chunks[index].shards[rows], chunks[index].positions[rows]
    return shards, positions


def decode_by_owner(
    owners: list[Owner],
    chunks: list[Any],
    refs: Ints,
    decode: Callable[[Owner, list[Any], Ints, Ints | slice], tuple[Columns, list[str]]],
) -> tuple[Columns, list[str]]:
    """Decodes chunks that are not all alike. `decode` gets an owner, its chunks, refs into them, and their rows."""
    numbers = {owner: number for number, owner in enumerate(dict.fromkeys(owners))}
    if len(numbers) == 1:
        return decode(owners[0], chunks, refs, slice(None))
    numbered = np.array([numbers[owner] for owner in owners])
    parts: list[Columns] = []
    places, missed = [], []
    for owner, number in numbers.items():
        mine = numbered == number
        rows = np.flatnonzero(mine[refs >> 32])
        if not len(rows) and (len(refs) or parts):
            continue
        own_refs = (np.cumsum(mine) - 1)[refs[rows] >> 32] << 32 | refs[rows] & ROW_MASK
        try:
            columns, names = decode(owner, [chunks[index] for index in np.flatnonzero(mine)], own_refs, rows)
        except BadRows as bad:
            bad.rows = rows[bad.rows]
            raise
        parts.append(columns)
        places.append(rows)
        missed += names
    return parts[0] if len(parts) == 1 else select(concat(parts), np.argsort(np.concatenate(places))), missed
