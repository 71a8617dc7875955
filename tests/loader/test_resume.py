import io
import json
import shutil
import signal
import threading
import time
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
from support.guarantees import CHECKS, steps_of, stored
from support.scripts import evaluate
from support.wire import ids_of, write_ids, write_records

import headrace as hr

SHUFFLE = hr.Shuffle(records=20, interleave=2)


@pytest.fixture
def data(tmp_path):
    return hr.dataset(write_ids(tmp_path / "data", [25, 7, 31]))


def resumed(state, *arguments, **options):
    loader = hr.Loader(*arguments, **options)
    loader.load_state_dict(stored(state))
    return loader


def test_every_state_restores_in_a_new_process(data):
    loader = hr.Loader(data, 4, shuffle=SHUFFLE, threads=4, prefetch=8)
    steps, states = zip(*[(batch["id"].tolist(), loader.state_dict()) for batch in loader], strict=True)
    code = """
        rests = []
        for state in json.loads(sys.argv[2]):
            loader = hr.Loader(hr.dataset(sys.argv[1]), 4, shuffle=hr.Shuffle(records=20, interleave=2), threads=2)
            loader.load_state_dict(state)
            rests.append([batch["id"].tolist() for batch in loader])
        print(json.dumps(rests))
    """
    rests = evaluate(code, Path(data.files[0]).parent, json.dumps(states[:-1]))
    assert rests == [list(steps[done:]) for done in range(1, len(steps))]


@pytest.mark.parametrize(
    "options", [{}, {"drop_last": True}, {"steps_per_epoch": 5}, {"filter": lambda b: b["id"] < 30}]
)
def test_a_state_from_the_end_of_an_epoch_gives_the_whole_next_one(data, options):
    loader = hr.Loader(data, 4, shuffle=True, **options)
    before_the_end = [loader.state_dict() for _ in loader][-1]
    after_the_end = loader.state_dict()
    following = steps_of(loader)
    for state in (before_the_end, after_the_end):
        again = resumed(state, data, 4, shuffle=True, **options)
        assert (again.epoch, steps_of(again)) == (1, following)


def test_a_state_taken_after_a_break_is_that_of_the_last_batch(data):
    whole, loader = steps_of(hr.Loader(data, 4, shuffle=True)), hr.Loader(data, 4, shuffle=True)
    list(islice(loader, 3))
    again = resumed(loader.state_dict(), data, 4, shuffle=True)
    again.set_epoch(again.epoch)
    assert again.state_dict() == loader.state_dict()
    assert steps_of(again) == whole[3:]


@pytest.mark.parametrize("compression", ["none", "gzip"])
def test_a_late_resume_neither_reads_nor_transforms_what_is_behind_it(tmp_path, compression):
    data = hr.dataset(write_ids(tmp_path, [100] * 100, compression), {"id": hr.Fixed("int64")})
    options, calls = {"shuffle": hr.Shuffle(records=100, interleave=2)}, []
    loader = hr.Loader(data, 50, **options)
    seen = ids_of(islice(loader, 190))
    again = resumed(loader.state_dict(), data, 50, transform=lambda batch: calls.append(1) or batch, **options)
    for index, path in enumerate(map(Path, data.files)):
        if set(seen[:9000]).issuperset(range(100 * index, 100 * index + 100)):
            path.write_bytes(bytes(path.stat().st_size))  # reading it again would now fail
    assert sorted(seen + ids_of(again)) == list(range(10_000))
    assert len(calls) == 10


def in_threes(batch, rng):
    for part in range(3):
        yield {"id": batch["id"][part::3], "draw": rng.integers(2**62)}


@pytest.mark.parametrize(
    "options",
    [{"repeat": True}, {"steps_per_epoch": 40}, {"transform": in_threes}, {"repeat": True, "transform": in_threes},
     {"batch_size": None}, {"uneven": "pad", "transform": in_threes}],
)  # fmt: skip
@pytest.mark.parametrize("mixed", [False, True])
def test_streams_mixes_and_transforms_that_yield_resume_at_every_step(data, options, mixed):
    data = hr.mix([hr.dataset(path) for path in data.files], [1, 2, 1]) if mixed else data
    options = {"batch_size": 6, "shuffle": SHUFFLE, "world_size": 2} | options

    def trail(loader, count):
        return [(batch["id"].tolist(), batch.get("draw")) for batch in islice(loader, count)]

    loader = hr.Loader(data, rank=0, **options)
    states = [loader.state_dict() for _ in islice(loader, 25)][:-1]
    for rank in (0, 1):
        whole = trail(hr.Loader(data, rank=rank, **options), 30)
        for done, state in enumerate(states, start=1):
            assert trail(resumed(state, data, rank=rank, **options), 30 - done) == whole[done:]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("check", CHECKS[1:])
def test_the_guarantees_hold_for_a_mix(tmp_path, check, seed):
    def write(sizes, rng):
        files = hr.dataset(write_ids(tmp_path, sizes, filler=300)).files
        return hr.mix([hr.dataset(files[part::2], {"id": hr.Fixed("int64")}) for part in range(min(len(files), 2))])

    check(write, seed)


def run_ranks(data, world, steps, states=None, **options):
    loaders = [hr.Loader(data, 6, rank=rank, world_size=world, shuffle=SHUFFLE, **options) for rank in range(world)]
    for loader in loaders if states else ():
        loader.load_state_dict(states)
    ids = [ids_of(islice(loader, steps)) for loader in loaders]
    return [id for each in ids for id in each], [loader.state_dict() for loader in loaders]


def test_another_world_size_needs_all_the_states(data):
    seen, states = run_ranks(data, 4, 1)
    assert sorted(seen + run_ranks(data, 3, None, states)[0]) == list(range(63))
    for partial in (states[0], states[:3]):
        with pytest.raises(hr.StateError, match="list of all 4 ranks' states"):
            run_ranks(data, 3, None, partial)


@pytest.mark.parametrize("steps", [1, 4])
@pytest.mark.parametrize("mixed", [False, True])
def test_another_world_size_delivers_the_rest_of_a_half_yielded_batch(data, steps, mixed):
    data = hr.mix([hr.dataset(path) for path in data.files], [1, 0.2, 1]) if mixed else data
    seen, states = run_ranks(data, 3, steps, transform=in_threes)
    more, states = run_ranks(data, 2, 1, states, transform=in_threes)
    assert sorted(seen + more + run_ranks(data, 4, None, states, transform=in_threes)[0]) == list(range(63))


def test_a_half_yielded_batch_of_filler_resumes(data):
    def twice(batch):
        yield from (batch, batch)

    options = {"rank": 1, "world_size": 3, "partition": "files", "uneven": "pad", "transform": twice}
    loader = hr.Loader(data, 8, **options)
    steps, states = zip(*[(batch["is_padding"].sum(), loader.state_dict()) for batch in loader], strict=True)
    assert steps[-2:] == (8, 8)
    assert [batch["is_padding"].sum() for batch in resumed(states[-2], data, 8, **options)] == [8]


def test_an_endless_stream_finishes_its_pass_on_another_world_size(data):
    seen, states = run_ranks(data, 3, 5, repeat=True)
    rest = run_ranks(data, 1, 6, states, repeat=True)[0]
    assert sorted(seen + rest) == sorted([*range(63)] * 2)


def test_rank_zeros_state_is_enough_after_a_change_of_world_size(data):
    states = run_ranks(data, 3, 1)[1]
    leader, other = (resumed(states, data, 6, rank=rank, world_size=2, shuffle=SHUFFLE) for rank in (0, 1))
    list(islice(leader, 2))
    assert steps_of(resumed(leader.state_dict(), data, 6, rank=1, world_size=2, shuffle=SHUFFLE)) == steps_of(other)[2:]


@pytest.mark.parametrize(
    ("options", "words"),
    [({"seed": 1}, "seed is 0 in the saved state but 1 here"), ({"drop_last": True}, "drop_last is"),
     ({"shuffle": hr.Shuffle(records=9)}, "shuffle.records is 65536"), ({"keep_rate": 0.5}, "keep_rate")],
)  # fmt: skip
def test_a_changed_option_is_named(data, options, words):
    with pytest.raises(hr.StateError, match=words):
        resumed(hr.Loader(data, 4, shuffle=True).state_dict(), data, **{"batch_size": 4, "shuffle": True} | options)


def test_changed_files_are_named_but_a_moved_folder_is_fine(data, tmp_path):
    loader = hr.Loader(data, 4)
    list(islice(loader, 2))
    state, moved = loader.state_dict(), shutil.copytree(tmp_path / "data", tmp_path / "elsewhere")
    assert ids_of(resumed(state, hr.dataset(moved), 4)) == list(range(8, 63))
    for records, words in (([{"id": 1}] * 7, "other content"), ([{"id": 1}], "part-00001 has another name, size")):
        write_records(moved / "part-00001", records)
        with pytest.raises(hr.StateError, match=words):
            resumed(state, hr.dataset(moved), 4)
    (moved / "part-00001").unlink()
    with pytest.raises(hr.StateError, match="has 3 files, but this loader has 2"):
        resumed(state, hr.dataset(moved), 4)


@pytest.mark.parametrize("state", [None, {}, [], "text", {"rank0": "{"}, {"rank0": '{"version": 1}'}, {"epoch": 3}])
def test_what_is_not_a_state_is_refused(data, state):
    with pytest.raises(hr.StateError):
        hr.Loader(data, 4).load_state_dict(state)


def test_a_state_from_a_later_release_asks_for_an_upgrade(data):
    with pytest.raises(hr.StateError, match="format version 99"):
        hr.Loader(data, 4).load_state_dict({"rank0": '{"version": 99}'})


def test_a_state_survives_torch_save_with_weights_only(data):
    import torch

    loader, file = hr.Loader(data, 4), io.BytesIO()
    list(islice(loader, 2))
    torch.save(loader.state_dict(), file)
    file.seek(0)
    assert ids_of(resumed(torch.load(file, weights_only=True), data, 4)) == list(range(8, 63))


@pytest.mark.parametrize("batch_size", [None, 4])
def test_a_transform_over_thousands_of_small_batches(tmp_path, batch_size):
    hr.write(tmp_path / "ids.tfrecord", {"id": np.arange(10_000)})

    def loader():
        return hr.Loader(hr.dataset(tmp_path), batch_size, transform=lambda batch: np.ravel(batch["id"]).tolist())

    first, second = loader(), loader()
    batches = iter(first)
    seen = [id for _ in range(1020) for id in next(batches)]
    second.load_state_dict(first.state_dict())
    assert seen + [id for batch in second for id in batch] == list(range(10_000))
    assert seen + [id for batch in batches for id in batch] == list(range(10_000))


@pytest.mark.parametrize("sizes", [(100, 1000), (100, 100)])
def test_rank_zeros_last_state_leaves_another_rank_what_it_has_left(tmp_path, sizes):
    data = hr.dataset(write_ids(tmp_path, sizes))
    options = {"batch_size": 10, "partition": "files", "world_size": 2}
    leader = hr.Loader(data, rank=0, **options)
    other = resumed([leader.state_dict() for _ in leader][-1], data, rank=1, **options)
    assert (other.epoch, ids_of(other)) == (
        (0, list(range(200, 1100))) if sizes[1] > 100 else (1, list(range(100, 200)))
    )


@pytest.mark.parametrize("generator", [True, False])
def test_rank_zeros_state_counts_the_steps_that_a_transform_yields(data, generator):
    def cut(batch, rng):
        yield from ({"id": part} for part in np.array_split(batch["id"], rng.integers(1, 4)))

    transform = cut if generator else lambda batch, rng: cut(batch, rng)
    options = {"batch_size": 6, "world_size": 2, "steps_per_epoch": 100, "transform": transform}
    leader = hr.Loader(data, rank=0, **options)
    list(islice(leader, 60))
    rest = steps_of(resumed(leader.state_dict(), data, rank=1, **options))
    assert rest == steps_of(hr.Loader(data, rank=1, **options))[60:]


@pytest.mark.parametrize("asker", ["signal", "thread"])
def test_a_state_is_taken_at_once_while_the_loop_waits_for_a_batch(data, asker):
    seen, states, taken = [], [], threading.Event()

    def save(*_):
        states.append(loader.state_dict())
        taken.set()

    def stall(batch):
        if batch["id"][0] == 20:
            while len(seen) < 20:
                time.sleep(0.01)
            signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1) if asker == "signal" else save()
            assert taken.wait(30)
        return batch

    loader, previous = hr.Loader(data, 4, transform=stall), signal.signal(signal.SIGUSR1, save)
    try:
        for batch in loader:
            seen += batch["id"].tolist()
    finally:
        signal.signal(signal.SIGUSR1, previous)
    assert seen == list(range(63))
    assert ids_of(resumed(states[0], data, 4)) == list(range(20, 63))


@pytest.mark.filterwarnings("ignore")
def test_a_state_stays_small_after_a_change_from_many_ranks(tmp_path):
    hr.write(tmp_path / "a.tfrecord", {"id": np.arange(200_000)}, shards=8)
    data, options = hr.dataset(tmp_path), {"batch_size": 8, "shuffle": True, "steps_per_epoch": 2, "threads": 1}

    def after_an_epoch(loader):
        with loader:
            list(loader)
            return loader.state_dict()

    old = [after_an_epoch(hr.Loader(data, rank=rank, world_size=300, **options)) for rank in range(300)]
    new = after_an_epoch(resumed(old, data, rank=0, world_size=290, **options))
    assert len(json.dumps(new)) < 2 * len(json.dumps(old[0]))
    assert resumed(new, data, rank=0, world_size=290, **options).epoch == 2
    with pytest.raises(hr.StateError, match="Give each rank its own state, or the list"):
        resumed(new, data, rank=1, world_size=290, **options)
