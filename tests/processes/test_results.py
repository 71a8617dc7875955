"""What worker processes deliver."""

import importlib.util
import itertools
import os
import random
import sys
from dataclasses import dataclass

import numpy as np
import pytest
from support.guarantees import steps_of, stored
from support.python_data import Counting, Numbers, column, pid
from support.scripts import evaluate, run
from support.wire import write_ids

import headrace as hr


def noise(batch, rng):
    return batch | {"noise": rng.random(len(batch["id"]))}


def draws(_):
    return {"python": random.random(), "numpy": np.random.rand()}


def as_lists(batches):
    return [{name: values.tolist() for name, values in batch.items()} for batch in batches]


DATA = {
    "indexed": lambda _: Numbers(300),
    "stream": lambda _: hr.stream(lambda shard: Counting(100 * shard, 100 * shard + 100), 3),
    "mix": lambda _: hr.mix([Numbers(100), Counting(100, 300)]),
    "files": lambda folder: hr.dataset(write_ids(folder, [100, 200])),
}


@pytest.mark.parametrize("kind", DATA)
def test_batches_and_states_are_the_same_for_any_number_of_processes(kind, tmp_path):
    data = DATA[kind](tmp_path)

    def make(processes):
        options = {"shuffle": hr.Shuffle(records=64), "filter": lambda batch: batch["id"] % 7 > 0, "transform": noise}
        return hr.Loader(data, 16, **options, processes=processes)

    plain = make(0)
    trail = [(batch, stored(plain.state_dict())) for batch in plain]
    first, second = as_lists(batch for batch, _ in trail), as_lists(plain)
    assert sorted(id for batch in first for id in batch["id"]) == [id for id in range(300) if id % 7]
    with make(3) as three, make(1) as one:
        states = [(as_lists([batch]), three.state_dict()) for batch in three]
        assert [batch for (batch,), _ in states] == first
        assert as_lists(three) == second
        three.load_state_dict(trail[9][1])
        one.load_state_dict(stored(states[9][1]))
        assert as_lists(three) == as_lists(one) == first[10:]


@pytest.mark.parametrize("data", [range(34), hr.stream(lambda shard: range(shard, 34, 4), 4), iter(range(34))])
def test_four_workers_keep_the_order_and_make_one_short_batch(data):
    in_turn = hr.Shuffle(files=False, records=0, interleave=4)
    with hr.Loader(data, 16, shuffle=in_turn, collate=list, processes=4) as loader:
        assert list(loader) == [list(range(16)), list(range(16, 32)), [32, 33]]


def test_workers_load_and_collate_and_are_kept_between_epochs():
    with hr.Loader(Numbers(64, pid), 2, collate=lambda each: (each[0]["pid"], os.getpid()), processes=2) as loader:
        first = set(loader)
        next(iter(loader))
        assert set(loader) <= first
    assert len(first) == 2
    assert all(loaded == collated != os.getpid() for loaded, collated in first)


def test_shards_are_spread_over_the_workers():
    with hr.Loader(hr.stream(lambda _: map(pid, range(2000)), 4), 500, shuffle=True, processes=2) as loader:
        assert len(set(column(loader, "pid")) - {os.getpid()}) == 2


@pytest.mark.parametrize("data", [Numbers(40, draws), hr.stream(lambda _: map(draws, range(10)), 4)])
def test_global_generators_follow_seed_epoch_rank_and_batch(data):
    def two_epochs(rank, processes, seed=0):
        with hr.Loader(data, 4, seed=seed, rank=rank, world_size=2, processes=processes) as loader:
            batches = [*loader, *loader]
        return column(batches, "python") + column(batches, "numpy")

    before = random.getstate(), np.random.get_state()[1].tolist(), np.random.get_state()[2]
    first = two_epochs(0, 2)
    assert two_epochs(0, 1) == first
    assert len({*first, *two_epochs(1, 1), *two_epochs(0, 1, seed=1)}) == 3 * 80
    assert before == (random.getstate(), np.random.get_state()[1].tolist(), np.random.get_state()[2])


@pytest.mark.parametrize("data", [Numbers(400, draws), hr.stream(lambda _: map(draws, range(200)), 2)])
def test_a_resumed_loader_makes_the_same_global_draws(data):
    with hr.Loader(data, 10, shuffle=hr.Shuffle(records=50), processes=2) as loader:
        trail = [(batch, loader.state_dict()) for batch in loader]
        loader.load_state_dict(trail[26][1])
        assert as_lists(loader) == as_lists(batch for batch, _ in trail[27:])


def test_ranks_pad_a_stream_that_workers_read():
    data = hr.stream(lambda shard: Counting(0, 17) if shard else Counting(17, 21), 2)
    with hr.Loader(data, 4, rank=0, world_size=2, uneven="pad", processes=1) as loader:
        assert steps_of(loader) == [[17, 18, 19, 20], [], [], [], []]
        assert loader.stats()["padded"] == 16


def test_torch_is_seeded_whenever_it_is_imported_and_tensors_come_back_whole():
    import torch

    def example(index):
        import torch

        return torch.rand(()), torch.full((200, 200), index, dtype=torch.bfloat16).T, torch.get_num_threads()

    before = torch.get_rng_state()
    with hr.Loader(range(8), 2, transform=lambda batch: example(int(batch[0])), processes=1) as loader:
        first = list(loader)
        second = list(loader)
        loader.set_epoch(0)
        again = list(loader)
    assert [draw for draw, *_ in first] == [draw for draw, *_ in again]
    assert len({float(draw) for draw, *_ in first + second}) == 8
    assert torch.equal(before, torch.get_rng_state())
    for index, (_, large, threads) in enumerate(first):
        assert (large.dtype, threads) == (torch.bfloat16, 1)
        assert (large.add_(1) == 2 * index + 1).all()


def test_any_value_can_be_a_batch_and_all_arrays_are_writable():
    @dataclass
    class Local:
        value: object

    def frozen(size):
        return np.frombuffer(bytes(range(256)) * size, np.uint8)

    values = [
        frozen(1),
        frozen(1000),
        frozen(1000).reshape(500, -1).T,
        frozen(1000)[::3],
        np.arange(50_000).astype("M8[s]"),
        np.ones(20_000, [("a", "i2"), ("b", ">f8")]),
        np.array(["a", None], object),
        np.zeros((0, 3)),
        np.array(1.5),
    ]
    with hr.Loader(range(10), 1, collate=lambda at: Local(values[at[0]]) if at[0] < 9 else None, processes=1) as loader:
        *batches, last = loader
    assert last is None
    for batch, value in zip(batches, values, strict=True):
        assert type(batch) is Local
        assert batch.value.flags.writeable
        np.testing.assert_array_equal(batch.value, value, strict=True)


def test_a_transform_gets_ragged_and_byte_columns_of_files_and_may_yield(tmp_path):
    def halves(batch):
        batch["list"].values[:] *= 2
        yield from ({name: values[half] for name, values in batch.items()} for half in (slice(4), slice(4, 8)))

    features = {"list": hr.VarLen("int64", key="id"), "filler": hr.Fixed("bytes")}
    data = hr.dataset(write_ids(tmp_path, [16], filler=50_000), features)
    with hr.Loader(data, 8, transform=halves, processes=1) as loader:
        batches = list(loader)
    assert len(batches) == 4
    assert column(batches, "list") == [[2 * id] for id in range(16)]
    assert column(batches, "filler") == [b"x" * 50_000] * 16


def test_a_script_needs_no_main_guard_and_nothing_forks(tmp_path):
    (script := tmp_path / "train.py").write_text("""
import os, headrace as hr
print("ran")
os.register_at_fork(before=lambda: print("forked"))
class Box:
    def __init__(self, value): self.value = value
factor = 3
(batch,) = hr.Loader(hr.stream(lambda _: (Box(factor * id) for id in range(3)), 1), 3, processes=2)
print([box.value for box in batch if type(box) is Box])
""")
    done = run(script)
    assert (done.stdout, done.stderr) == ("ran\n[0, 3, 6]\n", "")


def test_code_from_a_module_that_was_loaded_by_its_path(tmp_path, monkeypatch):
    (tmp_path / "config.py").write_text("STEP = 2\ndef collate(examples): return STEP * sum(examples)")
    spec = importlib.util.spec_from_file_location("my_config", tmp_path / "config.py")
    monkeypatch.setitem(sys.modules, "my_config", module := importlib.util.module_from_spec(spec))
    spec.loader.exec_module(module)
    with hr.Loader(range(4), 2, collate=module.collate, processes=1) as loader:
        assert list(loader) == [2, 10]


def test_workers_see_the_dataset_as_it_was_when_they_started():
    data = [1, 2]
    with hr.Loader(data, 2, collate=list, processes=1) as loader:
        assert list(loader) == [[1, 2]]
        data[0] = 5
        assert list(loader) == [[1, 2]]
        loader.close()
        assert list(loader) == [[5, 2]]


def test_an_endless_stream_runs_on_across_epochs():
    with hr.Loader(hr.stream(itertools.count, 1), 50, steps_per_epoch=3, processes=2) as loader:
        assert np.concatenate([*loader, *loader]).tolist() == list(range(300))


def test_a_forked_child_starts_workers_of_its_own_and_leaves_the_parents_alone():
    code = """
        import os
        loader = hr.Loader(range(10), 5, collate=lambda examples: (sum(examples), os.getppid()), processes=1).start()
        loader.peek()
        if not (child := os.fork()):
            sys.exit(list(loader) != [(10, os.getpid()), (35, os.getpid())])
        status = os.waitpid(child, 0)[1]
        print(json.dumps([status, list(loader) == [(10, os.getpid()), (35, os.getpid())]]))
    """
    assert evaluate(code) == [0, True]


def test_a_function_that_is_sent_by_value_finds_the_submodules_that_its_inner_code_uses():
    code = """
        import PIL.Image, xml.dom.minidom

        def make():
            import email.mime.text
            return lambda ids: [(lambda: email.mime.text.MIMEText("a").get_payload())() for _ in ids]

        class Tags:
            def __call__(self, texts):
                return [xml.dom.minidom.parseString(f"<{text}/>").firstChild.tagName for text in texts]

        steps = [make(), Tags(), lambda tags: list(PIL.Image.new("L", (len(tag), 2)).size for tag in tags)]
        with hr.Loader(range(2), 2, transform=steps, processes=1) as loader:
            print(json.dumps(list(loader)))
    """
    assert evaluate(code) == [[[1, 2], [1, 2]]]
