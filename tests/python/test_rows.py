"""Small examples cross between processes as rows of bytes, which must change nothing."""

import pickle
from collections import OrderedDict, namedtuple

import numpy as np
import pytest

import headrace as hr
from headrace._sources.python.collate import collate
from headrace._sources.python.rows import joined_rows, to_rows

Pair = namedtuple("Pair", "left right")


def exactly(value):
    if isinstance(value, dict):
        return type(value), [(key, exactly(each)) for key, each in value.items()]
    if isinstance(value, list | tuple):
        return type(value), list(map(exactly, value))
    if isinstance(value, np.ndarray | np.generic):
        return type(value), value.dtype, value.shape, value.tobytes()
    return pickle.dumps(value)


def random_maker(rng, depth=3):
    """A function that makes examples of one random layout, from random bits."""
    kind, dtype = rng.integers(6 if depth else 4), np.dtype(rng.choice(list("bBhHiIlLefdFD")))
    if kind >= 4:
        fields = [random_maker(rng, depth - 1) for _ in range(rng.integers(1, 4))]
        if kind == 4:
            return lambda: tuple(field() for field in fields)
        return lambda: {f"é{9 - index}": field() for index, field in enumerate(fields)}
    shape = tuple(rng.integers(1, 4, rng.integers(1, 4)))
    return [
        lambda: bool(rng.integers(2)),
        lambda: np.frombuffer(rng.bytes(8), "i8" if dtype.kind == "i" else "f8").item(),
        lambda: np.frombuffer(rng.bytes(dtype.itemsize), dtype)[0],
        lambda: np.frombuffer(rng.bytes(dtype.itemsize * np.prod(shape)), dtype).reshape(shape).T,
    ][kind]


def test_rows_give_back_the_examples_and_the_default_batch():
    rng = np.random.default_rng(0)
    for _ in range(300):
        make = random_maker(rng)
        examples = [make() for _ in range(rng.integers(1, 6))]
        (layout, *_), rows = zip(*to_rows(examples).each(), strict=True)
        assert exactly(joined_rows(layout, rows).examples()) == exactly(examples)
        assert exactly(joined_rows(layout, rows).stacked()) == exactly(collate(examples))


UNLIKE = [
    [1, 1.0],
    [1, True],
    [1, 1 << 63],
    [{"a": 1, "b": 2}, {"b": 1, "a": 2}],
    [{1: 1}, {1: 2}],
    [OrderedDict(a=1)] * 2,
    [Pair(1, 2)] * 2,
    [(), ()],
    [np.zeros(2), np.zeros(3)],
    [np.zeros(2), np.zeros(2, "f4")],
    [np.zeros(0)] * 2,
    [np.array(1)] * 2,
    [np.array([1], "M8[s]")] * 2,
    [(1, "text")] * 2,
]


@pytest.mark.parametrize("examples", UNLIKE, ids=repr)
def test_what_a_row_would_change_is_not_made_one(examples):
    assert to_rows(examples) is None


@pytest.mark.parametrize(
    "options", [{}, {"collate": list}, {"transform": lambda batch: [batch]}], ids=["stacked", "list", "transform"]
)
def test_shards_of_unlike_layouts_give_the_same_batches_in_a_process(options):
    def open_shard(shard):
        weight = (np.float32, float, int)[shard]
        return ({"id": id, "weight": weight(id) if id != 150 else 0.5} for id in range(100 + 100 * shard))

    def batches(processes):
        shuffle = hr.Shuffle(files=False, records=0, interleave=2)
        with hr.Loader(hr.stream(open_shard, 3), 8, shuffle=shuffle, processes=processes, **options) as loader:
            return exactly(list(loader))

    assert batches(1) == batches(0)
