"""The shortcuts for small examples change nothing that a user sees."""

import threading
import time
from collections import OrderedDict
from types import SimpleNamespace

import numpy as np
import PIL.Image
import pytest
import torch

import headrace as hr
from headrace._sources.python.collate import collate
from headrace._sources.python.examples import size_of


def nested(value, depth):
    return nested([value], depth - 1) if depth else value


@pytest.mark.parametrize(
    ("example", "size"),
    [
        ({"id": 1, "x": np.zeros((2, 8), "f4"), "weight": 0.5}, 192),
        (("né", b"abc", bytearray(4), True, None), 201),
        (OrderedDict(a={1, 2}, b=np.float32(1), c=torch.zeros(3)), 208),
        (SimpleNamespace(image=PIL.Image.new("RGB", (4, 5))), 92),
        (["a"] * 64 + ["long" * 99] * 36, 3332),
        (nested(np.zeros(100), 6), 1024),
        (nested("text", 6), 224),
        (nested(np.zeros(100), 7), 224),
    ],
)
def test_the_sizes_that_orders_rest_on(example, size):
    assert size_of(example) == size


@pytest.mark.parametrize(
    "values",
    [
        [1, 2.5],
        [2.5, 1],
        [1, True],
        [2**63, 2**63 + 1],
        [np.arange(4)[::2], np.arange(2)],
        [np.zeros(2, "f4"), np.ones(2, "f8")],
        [np.ones(2, ">i4")] * 2,
        [np.zeros((0, 3))] * 2,
    ],
    ids=repr,
)
def test_values_stack_as_numpy_stacks_them(values):
    examples = [{"x": value, "y": 0} if index else {"y": 0, "x": value} for index, value in enumerate(values)]
    for ours in (collate(values), collate(examples)["x"], collate([(value,) for value in values])[0]):
        assert (ours.tolist(), ours.dtype) == (np.array(values).tolist(), np.array(values).dtype)


def changing_stream(shard):
    """Its layout changes within handfuls and between them."""
    for id in range(1500 * shard, 1500 * shard + 1500):
        yield {"id": id, "x": id / 2 if id % 1000 < 700 else id, "v": np.full(2, id, "i4" if id == 2000 else "i2")}


@pytest.mark.parametrize("shuffle", [False, hr.Shuffle(records=700)])
def test_rows_of_bytes_give_the_batches_and_states_of_the_examples_themselves(shuffle):
    def trail(**options):
        with hr.Loader(hr.stream(changing_stream, 2), 48, shuffle=shuffle, keep_rate=0.9, **options) as loader:
            return [
                ({name: (each.tolist(), each.dtype) for name, each in batch.items()}, loader.state_dict())
                for batch in loader
            ]

    expected = trail(collate=lambda examples: collate(examples))
    assert len(expected) > 50
    assert trail() == trail(processes=2) == expected


class Counting:
    def __init__(self, make):
        self.make, self.loaded, self.threads = make, 0, set()

    def __len__(self):
        return 100_000

    def __getitem__(self, index):
        self.loaded += 1
        self.threads.add(threading.get_ident())
        return self.make(index)


@pytest.mark.parametrize(
    ("make", "most_ahead"),
    [(int, 5 * 32), (lambda _: np.zeros(1 << 20, "u1"), 5), (lambda _: time.sleep(0.006), 5)],
    ids=["small and quick", "large", "slow"],
)
def test_only_small_quick_batches_are_made_several_at_a_time(make, most_ahead):
    data = Counting(make)
    with hr.Loader(data, 1) as loader:
        for step, _ in zip(range(1, 40), loader, strict=False):
            time.sleep(0.01 * (step % 13 == 0))
            assert data.loaded - step <= most_ahead
    assert len(data.threads) == 1


def test_a_batch_that_cannot_be_measured_is_delivered():
    assert len(list(hr.Loader([torch.eye(2).to_sparse()] * 4, 2))) == 2


def test_examples_that_became_rows_come_before_an_error():
    def failing(_):
        yield from ({"id": id} for id in range(1000))
        raise ValueError("no more")

    ids = []
    with pytest.raises(ValueError, match="after 1,000 examples"):
        for batch in hr.Loader(hr.stream(failing, 1), 50):
            ids += batch["id"].tolist()
    assert ids == list(range(1000))
