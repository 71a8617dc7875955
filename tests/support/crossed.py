"""Data and functions for the crossed properties. Worker processes import this, so it imports little."""

import numpy as np

SIZES = [90, 3, 140, 0, 61, 25]


def length_of(id):
    return 1 + id * 7 % 11


def examples(first, count):
    return [{"id": id, "items": [id] * length_of(id)} for id in range(first, first + count)]


def open_shard(index):
    return examples(sum(SIZES[:index]), SIZES[index])


def some_copies(columns, rng):
    """Record i becomes i % 3 rows."""
    rows = np.repeat(np.arange(len(columns["id"])), columns["id"] % 3)
    return {"id": columns["id"][rows], "items": columns["items"][rows], "draw": rng.integers(99, size=len(rows))}


def in_parts(batch, rng):
    """One to three steps, which together hold the batch."""
    for rows in np.array_split(np.arange(len(batch["id"])), rng.integers(1, 4)):
        yield {name: batch[name][rows] for name in batch.keys() & {"id", "is_padding"}} | {"draw": rng.integers(99)}


def with_draw(batch, rng):
    return batch | {"draw": rng.integers(99)}


def not_fifths(batch):
    return batch["id"] % 5 > 0


def by_chance(batch, rng):
    return rng.random(len(batch["id"])) < 0.7


def only_ids(examples):
    return {"id": np.array([each["id"] for each in examples])}
