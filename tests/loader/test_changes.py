"""Resuming with another batch size, added files, or another mix."""

import os
from collections import Counter
from itertools import islice

import numpy as np
import pytest
from support.guarantees import stored
from support.wire import ids_of, write_ids

import headrace as hr

SMALL = hr.Shuffle(records=50)


@pytest.fixture
def folder(tmp_path):
    return write_ids(tmp_path / "data", [120, 30, 150])


def loaded(state, *arguments, strict=True, **options):
    loader = hr.Loader(*arguments, **options)
    loader.load_state_dict(stored(state), strict=strict)
    return loader


def add_file(folder, name, first):
    (path,) = hr.write(folder / name, {"id": np.arange(first, first + 40)})
    newest = max(each.stat().st_mtime_ns for each in folder.iterdir())
    os.utime(path, ns=(newest + 10**9,) * 2)


@pytest.mark.parametrize("size", [None, 3, 700])
@pytest.mark.parametrize("shuffle", [False, SMALL])
@pytest.mark.parametrize("kind", ["files", "indexed", "stream"])
def test_another_batch_size_gives_the_same_rows_in_the_same_order(folder, kind, shuffle, size):
    examples = [{"id": id} for id in range(1500)]
    data = {"files": hr.dataset(folder), "indexed": examples, "stream": hr.stream(lambda _: examples, 1)}[kind]
    loader = hr.Loader(data, 50, shuffle=shuffle)
    batches = iter(loader)
    list(islice(batches, 3))
    resumed = loaded(loader.state_dict(), data, size, shuffle=shuffle)
    assert [id for batch in resumed for id in np.ravel(batch["id"]).tolist()] == ids_of(batches)


@pytest.mark.parametrize("world", [2, 3])
def test_ranks_keep_equal_steps_with_another_batch_size(folder, world):
    data, options = hr.dataset(folder), {"shuffle": SMALL, "uneven": "pad"}
    old = [hr.Loader(data, 12, rank=rank, world_size=2, **options) for rank in range(2)]
    seen, states = ids_of(batch for loader in old for batch in islice(loader, 4)), [each.state_dict() for each in old]
    ranks = [list(loaded(states, data, 8, rank=rank, world_size=world, **options)) for rank in range(world)]
    assert len(set(map(len, ranks))) == 1
    seen += [id for batches in ranks for batch in batches for id in batch["id"][~batch["is_padding"]]]
    assert sorted(seen) == list(range(300))
    with pytest.raises(hr.StateError, match="Give each rank its own state"):
        loaded(states[0], data, 8, rank=1, world_size=2, **options)


def test_a_batch_size_that_the_order_rests_on_is_refused_with_what_would_work(folder):
    data = hr.dataset(folder)
    for data_, options, words in (
        (data, {"shuffle": hr.Shuffle(records=0, batches=4)}, "between epochs"),
        (hr.mix([hr.dataset(path) for path in data.files]), {}, "strict=False"),
    ):
        loader = hr.Loader(data_, 10, **options)
        seen, state = ids_of(islice(loader, 2)), loader.state_dict()
        with pytest.raises(hr.StateError, match=f"batch_size is 10.*{words}"):
            loaded(state, data_, 7, **options)
        list(loader)
        assert loaded(loader.state_dict(), data_, 7, **options).epoch == 2
    assert sorted(seen + ids_of(loaded(state, data_, 7, strict=False))) == list(range(300))


@pytest.mark.parametrize("name", ["a-first", "part-00000-between", "z-last"])
@pytest.mark.parametrize("shuffle", [False, SMALL])
def test_added_files_join_with_the_next_epoch(folder, name, shuffle):
    loader = hr.Loader(hr.dataset(folder), 10, shuffle=shuffle)
    batches = iter(loader)
    list(islice(batches, 7))
    state, rest = loader.state_dict(), ids_of(batches)
    add_file(folder, name, 300)
    with pytest.raises(hr.StateError, match=r"has 3 files, but this loader has 4.*Pass strict=False"):
        loaded(state, hr.dataset(folder), 10, shuffle=shuffle)
    resumed = loaded(state, hr.dataset(folder), 10, shuffle=shuffle, strict=False)
    first = ids_of(islice(resumed, 2))
    again = loaded(resumed.state_dict(), hr.dataset(folder), 10, shuffle=shuffle)
    assert first + ids_of(again) == rest
    assert sorted(ids_of(again)) == list(range(340))


def test_an_origin_names_todays_files_while_the_old_pass_goes_on(folder):
    features = {"id": hr.Fixed("int64"), "origin": hr.Origin()}
    loader = hr.Loader(hr.dataset(folder, features), 10)
    list(islice(loader, 2))
    add_file(folder, "a-first", 300)
    assert loaded(loader.state_dict(), hr.dataset(folder, features), 10, strict=False).peek()["origin"][0, 0] == 1


@pytest.mark.filterwarnings("ignore")
def test_a_removed_or_changed_file_is_never_taken_for_an_addition(folder):
    loader = hr.Loader(hr.dataset(folder), 10)
    list(islice(loader, 2))
    (folder / "part-00001").unlink()
    for first in (300, 340):
        add_file(folder, f"new-{'ab'[first > 300]}", first)
        with pytest.raises(hr.StateError, match="files may be added"):
            loaded(loader.state_dict(), hr.dataset(folder), 10, strict=False)


def test_repeating_ranks_take_added_files_up_in_the_same_pass(folder):
    def run(world, steps, states=None):
        ranks = [
            hr.Loader(hr.dataset(folder), 10, shuffle=SMALL, repeat=True, rank=r, world_size=world)
            for r in range(world)
        ]
        for loader in ranks if states else ():
            loader.load_state_dict(states, strict=False)
        return Counter(id for loader in ranks for id in ids_of(islice(loader, steps))), [r.state_dict() for r in ranks]

    seen, states = run(2, 5)
    add_file(folder, "new-a", 300)
    with pytest.raises(hr.StateError, match="list of all ranks"):
        run(2, 1, states[0])
    more, states = run(2, 3, states)
    add_file(folder, "new-b", 340)
    seen += more + run(1, 14 + 38, states)[0]
    assert seen == Counter([*range(300), *range(380)])


@pytest.fixture
def sources(folder):
    return dict(zip("abc", map(hr.dataset, hr.dataset(folder).files), strict=True))


def test_a_mix_by_name_counts_rows_and_ignores_the_order_of_its_dicts(sources):
    loader = hr.Loader(hr.mix(sources, {"c": 1, "b": 0, "a": 3}), 16, shuffle=True)
    ids = ids_of(loader)
    assert sorted(ids) == [*range(120), *range(150, 300)]
    assert loader.stats()["sources"] == {"a": 120, "b": 0, "c": 150}
    backwards = hr.mix(dict(reversed(sources.items())), {"a": 3, "b": 0, "c": 1})
    assert ids_of(hr.Loader(backwards, 16, shuffle=True)) == ids
    for weights, error in (({"a": 1}, ValueError), ([1, 1, 1], TypeError), (dict.fromkeys("abc", 0), ValueError)):
        with pytest.raises(error, match="weight"):
            hr.mix(sources, weights)


def halves(batch):
    yield from ({"id": half} for half in np.array_split(batch["id"], 2))


@pytest.mark.parametrize("transform", [None, halves])
def test_each_source_keeps_its_place_through_changes_of_the_mix(sources, transform):
    seen, state = [], None
    for weights, steps in (({"a": 1, "c": 1}, 5), ({"a": 0, "b": 5, "c": 1}, 3), ({"a": 2, "b": 1, "c": 1}, None)):
        data = hr.mix({name: sources[name] for name in weights}, weights)
        loader = hr.Loader(data, 10, shuffle=SMALL, transform=transform)
        if state is not None:
            with pytest.raises(hr.StateError, match="strict=False"):
                loader.load_state_dict(state)
            loader.load_state_dict(state, strict=False)
        seen, state = seen + ids_of(islice(loader, steps)), loader.state_dict()
    assert sorted(seen) == list(range(300))


def test_a_source_that_is_removed_leaves_the_others_their_order(sources):
    loader = hr.Loader(hr.mix(sources), 1, shuffle=SMALL)
    batches = iter(loader)
    list(islice(batches, 60))
    resumed = loaded(loader.state_dict(), hr.mix({"c": sources["c"]}), 1, shuffle=SMALL, strict=False)
    assert ids_of(resumed) == [id for id in ids_of(batches) if id >= 150]
    with pytest.raises(hr.StateError, match="that names them"):
        loaded(hr.Loader(hr.mix(sources.values()), 1).state_dict(), hr.mix([sources["a"]]), 1, strict=False)
