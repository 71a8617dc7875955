"""Ranks that vote through a real store, each a thread here. tests/ranks/test_groups.py has real processes."""

import json
import threading
import time
from itertools import islice

import numpy as np
import pytest
import torch.distributed as dist
from simulated_ranks import on_ranks
from support.guarantees import steps_of
from support.wire import ids_of, write_ids
from torch.torch_version import TorchVersion

import headrace as hr

pytestmark = pytest.mark.filterwarnings("ignore:.*(cannot be cut|left out)")
SHUFFLE = hr.Shuffle(records=64)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Files whose records differ in size, so that equal shares of bytes are far from equal in records."""
    folder, rng, first = tmp_path_factory.mktemp("uneven"), np.random.default_rng(0), 0
    for name, (count, size) in zip(
        "abcdef", [(600, 8), (100, 300), (300, 50), (50, 900), (700, 4), (250, 90)], strict=True
    ):
        columns = {"id": np.arange(first, first + count), "noise": [rng.bytes(size) for _ in range(count)]}
        hr.write(folder / f"{name}.tfrecord.gz", columns)
        first += count
    return hr.dataset(folder, ["id"])


def epoch(data, store=None, world=3, **options):
    return on_ranks(world, lambda rank: steps_of(hr.Loader(data, 8, shuffle=SHUFFLE, **options)), store)


def flat(ranks):
    return [id for steps in ranks for ids in steps for id in ids]


def test_a_shuffled_loader_shares_by_default_and_loses_almost_nothing(data):
    shared, dropped = epoch(data), epoch(data, uneven="drop")
    assert len(set(map(len, shared))) == 1
    assert len(set(flat(shared))) == len(flat(shared)) > 2000 - 3 * 8
    assert len(flat(dropped)) < 1600
    assert [steps[: len(dropped[0]) - 1] for steps in shared] == [steps[:-1] for steps in dropped]


def test_rank_zeros_state_is_enough_at_every_step_of_a_shared_tail(data):
    def run(rank, state=None):
        loader = hr.Loader(data, 32, shuffle=SHUFFLE)
        if state is not None:
            loader.load_state_dict(state)
        return [(batch["id"].tolist(), loader.state_dict()) for batch in loader]

    whole = on_ranks(3, run)
    assert json.loads(whole[0][-2][1]["rank0"])["position"]["shares"] > 0
    for done in range(5, len(whole[0])):
        rest = on_ranks(3, lambda rank, done=done: run(rank, whole[0][done - 1][1]))
        assert [[ids for ids, _ in steps] for steps in rest] == [[ids for ids, _ in steps[done:]] for steps in whole]


def test_share_needs_a_group_and_an_iterator_drops(data):
    with pytest.raises(ValueError, match=r"live torch\.distributed group"):
        list(hr.Loader(data, 8, uneven="share", rank=0, world_size=2))

    def run(rank):
        return steps_of(hr.Loader(({"id": id} for id in range(500)), 8, shuffle=True, filter=lambda b: b["id"] % 7 > 0))

    assert len(set(map(len, on_ranks(3, run)))) == 1


@pytest.mark.parametrize("uneven", ["share", "drop", "pad"])
@pytest.mark.parametrize("at", [0, 9, -2])
@pytest.mark.parametrize("trouble", ["error", "close"])
def test_a_rank_that_stops_and_goes_on_stays_in_step(data, uneven, at, trouble):
    whole, together = epoch(data, uneven=uneven), threading.Barrier(3, timeout=20)
    step = at % len(whole[1])
    while not whole[1][step]:
        step -= 1

    def run(rank):
        failures, steps = [OSError("once")] * (trouble == "error" and rank == 1), []

        def flaky(batch):
            if failures and batch["id"][0] == whole[1][step][0]:
                raise failures.pop()
            return batch

        loader = hr.Loader(data, 8, shuffle=SHUFFLE, uneven=uneven, transform=flaky)
        while loader.epoch == 0:
            try:
                for batch in loader:
                    steps += steps_of([batch])
                    together.wait()
                    if trouble == "close" and (rank, len(steps)) == (1, step + 1):
                        loader.close()
            except (OSError, hr.HeadraceError) as error:
                assert rank == 1, error
        return steps, len(list(loader))

    ranks, next_epoch = zip(*on_ranks(3, run), strict=True)
    assert list(ranks) == whole
    assert len(set(next_epoch)) == 1


def test_the_others_finish_without_a_rank_that_gave_up(data):
    done = threading.Barrier(3, timeout=20)

    def run(rank):
        loader = hr.Loader(data, 8, shuffle=SHUFFLE, transform=lambda batch: batch[["id", "absent"][rank == 1]])
        try:
            return len(list(loader))
        except KeyError:
            return None
        finally:
            done.wait()

    first, failed, last = on_ranks(3, run, timeout=2)
    assert failed is None
    assert first == last > 10


def test_a_pause_counts_against_the_timeout_only_while_a_batch_is_wanted(data):
    together = threading.Barrier(2, timeout=20)

    def run(rank):
        loader = hr.Loader(data, 8, shuffle=SHUFFLE, prefetch=1 + 50 * rank, transform=dict)
        for step, _ in enumerate(loader):
            if step == 3:
                loader.state_dict() if rank else time.sleep(3)
            together.wait()
        return step

    assert len(set(on_ranks(2, run, timeout=2))) == 1
    with pytest.raises(hr.WorkerError, match="Only 1 of 2 ranks"):
        on_ranks(2, lambda rank: rank or list(hr.Loader(data, 8, shuffle=True)), timeout=0.2)


def test_a_restart_on_the_same_store_ignores_the_keys_left_in_it(data):
    store, kept = dist.HashStore(), []

    def die(rank, ranks):
        """Its loader is never closed, as if the process were killed."""
        kept.append(iter(hr.Loader(data, 8, shuffle=SHUFFLE)))
        return next(kept[-1]) if ranks == 3 else None

    on_ranks(3, lambda rank: die(rank, 3), store)
    assert epoch(data, store, seed=5) == epoch(data, seed=5)
    on_ranks(3, lambda rank: kept.append(hr.Loader(data, 8, shuffle=SHUFFLE).start()) if rank else None, store)
    assert epoch(data, store) == epoch(data)


def test_keys_do_not_grow_with_steps_or_epochs(data):
    def keys_after(epochs):
        def run(rank):
            loader = hr.Loader(data, 8, shuffle=SHUFFLE)
            return [len(list(loader)) for _ in range(epochs)]

        on_ranks(3, run, store := dist.HashStore())
        return store.num_keys()

    assert keys_after(6) <= keys_after(1) + 3 < 16


def test_a_loader_that_was_touched_before_its_group_started_joins_it(data):
    loaders = [hr.Loader(data, 8, partition="records", uneven="allow") for _ in range(3)]
    assert len(loaders[0]) == 250
    loaders[1].peek()
    assert sorted(flat(on_ranks(3, lambda rank: steps_of(loaders[rank])))) == list(range(2000))
    begun = hr.Loader(data, 8, uneven="allow")
    batches = iter(begun)
    next(batches)
    begun.close()
    with pytest.raises(ValueError, match="Start the group before"):
        on_ranks(2, lambda rank: rank or list(begun))


def test_a_loader_within_a_loader_is_not_split_twice(tmp_path, monkeypatch):
    data = hr.dataset(write_ids(tmp_path, [40]))
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    for outer in (hr.Loader(data, None), hr.stream(lambda _: iter(hr.Loader(data, None)), 1)):
        with pytest.raises(ValueError, match="Pass world_size=1 to one"):
            list(hr.Loader(outer, 4))
    assert len(ids_of(hr.Loader(hr.Loader(data, None), 4, world_size=1))) == 20
    assert len(ids_of(hr.Loader(hr.Loader(data, None, world_size=1), 4))) in (19, 20, 21)


@pytest.mark.parametrize(
    "variables",
    [{"SLURM_PROCID": "1", "SLURM_NTASKS": "4"}, {"OMPI_COMM_WORLD_SIZE": "4"}, {"TPU_WORKER_HOSTNAMES": "a,b,c,d"}],
)
def test_a_loader_that_finds_no_rank_under_a_launcher_says_so(data, monkeypatch, variables, recwarn):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    list(islice(hr.Loader(data, 8, world_size=1), 1))
    assert not recwarn.list
    with pytest.warns(UserWarning, match="one of 4 under .* found no rank"):
        list(islice(hr.Loader(data, 8), 1))


def test_a_pytorch_whose_store_is_unsafe_gets_a_warning(data, monkeypatch):
    monkeypatch.setattr("torch.__version__", TorchVersion("2.3.1+cu121"))
    with pytest.warns(match=r"PyTorch 2\.3\.1.*Use 2\.4"):
        epoch(data)
