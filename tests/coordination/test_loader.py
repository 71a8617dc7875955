"""`coordinator=` when nothing fails."""

import gc
import random
import threading
import time
from collections import Counter
from itertools import islice

import numpy as np
import pytest
from support.coordination import counts, id_data, merged, shares_of, side_by_side, wait_until
from support.guarantees import random_options
from support.wire import ids_of, write_ids

import headrace as hr
from headrace._coordination.jobs import job_progress, reset_job


def test_one_worker_reads_the_list_in_order(tmp_path, url):
    loader = hr.Loader(id_data(tmp_path, [10, 0, 3, 21]), 16, coordinator=url)
    batches = list(loader)
    assert ids_of(batches) == list(range(34))
    assert [len(batch["id"]) for batch in batches] == [16, 16, 2]
    assert counts(url) == (4, 0, 0)
    assert job_progress(url).workers == {}
    assert loader.stats()["records"] == 34


def _random_job(tmp_path, rng):
    sizes = [rng.choice([0, 1, 7, 40, 150]) for _ in range(rng.randint(1, 9))]
    data = id_data(tmp_path, [*sizes, 30], rng.choice(["none", "gzip"]), rng.choice([0, 100, 15_000]))
    options = random_options(rng) | {"partition": "bytes"}
    options |= rng.choice([{}, {}, {"keep_rate": 0.6}, {"file_keep_rate": 0.6}, {"filter": lambda b: b["id"] % 50 < 9}])
    return data, options | rng.choice([{}, {"transform": dict}])


@pytest.mark.parametrize("seed", range(8))
def test_workers_together_get_what_one_plain_loader_would(tmp_path, url, seed):
    data, options = _random_job(tmp_path, random.Random(seed))
    plain, workers = hr.Loader(data, **options), [hr.Loader(data, **options, coordinator=url) for _ in range(3)]
    for _ in range(2):
        assert merged(shares_of(workers)) == sorted(ids_of(plain))
    for name in ("records", "filtered", "sampled_out", "files_sampled_out"):
        assert sum(worker.stats()[name] for worker in workers) == plain.stats()[name]


@pytest.mark.parametrize("seed", range(12))
def test_workers_that_leave_at_any_step_repeat_nothing(tmp_path, url, seed):
    rng = random.Random(seed)
    data, options = _random_job(tmp_path, rng)
    seen = []
    for _ in range(4):
        other = random_options(rng)
        with hr.Loader(
            data, **options | {name: other[name] for name in ("batch_size", "shuffle")}, coordinator=url
        ) as w:
            seen += ids_of(islice(w, rng.randint(1, 3)))
        assert counts(url)[1] == 0
    seen += ids_of(hr.Loader(data, **options, coordinator=url))
    assert sorted(seen) == sorted(ids_of(hr.Loader(data, **options)))
    assert counts(url) == (len(data.files), 0, 0)


@pytest.mark.parametrize("name", ["part.parquet", "part.block", "part.block.lzo"])
def test_other_formats_are_handed_on_half_read(tmp_path, sqlite_url, name):
    data = hr.dataset(hr.write(tmp_path / "data" / name, {"id": np.arange(300)}, shards=3), {"id": hr.Fixed("int64")})
    options = {"batch_size": 16, "shuffle": hr.Shuffle(records=70), "coordinator": sqlite_url}
    with hr.Loader(data, **options) as first:
        seen = ids_of(islice(first, 7))
    assert merged([seen, *shares_of([hr.Loader(data, **options) for _ in range(2)])]) == list(range(300))


@pytest.mark.parametrize("options", [{}, {"transform": dict, "threads": 4}])
def test_a_file_is_done_only_when_the_user_returns_from_its_last_batch(tmp_path, url, options):
    loader = hr.Loader(id_data(tmp_path, [8, 6, 6, 8]), 4, coordinator=url, **options)
    assert [counts(url)[0] for _ in loader] == [0, 0, 1, 1, 2, 3, 3]
    assert counts(url) == (4, 0, 0)


def test_a_stalled_worker_holds_few_files_and_a_fast_one_takes_the_rest(tmp_path, url):
    data = id_data(tmp_path, [20] * 40)
    slow = iter(hr.Loader(data, 10, coordinator=url, threads=8))
    first = ids_of([next(slow)])
    time.sleep(0.5)  # in which it could take everything
    assert counts(url)[1] <= 4

    def run(batches):
        if batches is slow:
            wait_until(lambda: counts(url)[0] >= 36)
        return ids_of(batches)

    rest, fast = side_by_side(run, [slow, hr.Loader(data, 10, coordinator=url)])
    assert len(fast) >= 36 * 20
    assert merged([first, rest, fast]) == list(range(800))


def test_a_worker_flushes_before_it_waits_and_then_takes_what_comes_back(tmp_path, url):
    data = id_data(tmp_path, [100] + [7] * 6)
    holder = hr.Loader(data, 10, coordinator=url)
    held = iter(holder)
    seen = ids_of([next(held)])
    waiter = iter(hr.Loader(data, 1000, shuffle=True, coordinator=url))
    flushed = ids_of([next(waiter)])
    assert flushed
    assert min(flushed) >= 100
    threading.Timer(0.2, holder.close).start()
    assert merged([seen, flushed, ids_of(waiter)]) == list(range(142))


def test_a_worker_that_is_dropped_hands_its_files_back(tmp_path, url):
    loader = hr.Loader(id_data(tmp_path, [50] * 3), 10, coordinator=url).start()
    wait_until(lambda: counts(url)[1] > 0)
    del loader
    gc.collect()
    assert counts(url) == (0, 0, 3)


def test_a_restarted_job_carries_on_in_its_epoch(tmp_path, url):
    data = id_data(tmp_path, [10] * 3)
    first = hr.Loader(data, 5, coordinator=url)
    assert ids_of(first) == list(range(30))
    assert ids_of(islice(first, 3)) == list(range(15))
    restarted = hr.Loader(data, 5, coordinator=url)
    assert [ids_of(restarted) for _ in range(3)] == [[], list(range(15, 30)), list(range(30))]
    assert (job_progress(url).passes, *counts(url)) == (3, 9, 0, 0)


def test_an_epoch_ahead_of_the_job_skips_no_file(tmp_path, url):
    loader = hr.Loader(id_data(tmp_path, [10] * 3), 5, coordinator=url)
    loader.set_epoch(4)
    assert ids_of(islice(loader, 1)) + ids_of(loader) == list(range(30))


def test_repeat_goes_round_with_full_batches_across_restarts(tmp_path, url):
    data, seen = id_data(tmp_path, [5, 4, 2]), []
    for _ in range(3):
        with hr.Loader(data, 7, repeat=True, coordinator=url) as loader:
            seen += ids_of(islice(loader, 5))
    assert seen == (list(range(11)) * 10)[:105]


def test_repeating_workers_share_each_pass(tmp_path, url):
    data = id_data(tmp_path, [12] * 5)
    options = {"shuffle": hr.Shuffle(records=0, interleave=2, batches=3), "coordinator": url}
    seen = merged(shares_of([islice(hr.Loader(data, 4, repeat=True, **options), 20) for _ in range(3)]))
    gc.collect()
    passes, finisher = job_progress(url).passes, hr.Loader(data, 4, **options)
    while finisher.epoch < passes:
        seen += ids_of(finisher)
    assert Counter(seen) == dict.fromkeys(range(60), passes)


def test_steps_per_epoch_cuts_the_stream_and_never_skips(tmp_path, url):
    with hr.Loader(id_data(tmp_path, [10] * 3), 4, steps_per_epoch=3, coordinator=url) as loader:
        seen = ids_of(loader) + ids_of(islice(loader, 1))
        loader.set_epoch(7)
        seen += ids_of(loader) + ids_of(loader)
    assert len(loader) == 3
    assert seen == [*range(30), *range(10)]


def test_interleave_takes_runs_from_files_in_turn(tmp_path, url):
    shuffle = hr.Shuffle(records=0, interleave=2, run=2)
    loader = hr.Loader(id_data(tmp_path, [4, 6, 2]), 5, shuffle=shuffle, coordinator=url)
    assert ids_of(loader) == [0, 1, 4, 5, 2, 3, 6, 7, 10, 11, 8, 9]


def test_a_window_over_batches_permutes_whole_batches(tmp_path, url):
    loader = hr.Loader(id_data(tmp_path, [13] * 8), 4, shuffle=hr.Shuffle(records=0, batches=5), coordinator=url)
    batches = [batch["id"].tolist() for batch in loader]
    assert batches != sorted(batches)
    assert sorted(batches) == np.arange(104).reshape(-1, 4).tolist()
    assert all(ids[0] // 20 == step // 5 for step, ids in enumerate(batches))


def test_shuffle_mixes_records_within_windows_and_keeps_the_order_of_the_list(tmp_path, url):
    ids = ids_of(hr.Loader(id_data(tmp_path, [30] * 6), 10, shuffle=hr.Shuffle(records=45), coordinator=url))
    assert ids != sorted(ids)
    assert np.sort(np.reshape(ids, (4, 45))).ravel().tolist() == list(range(180))


def test_drop_last_and_a_filter_that_empties_files_still_finish_the_job(tmp_path, url):
    loader = hr.Loader(id_data(tmp_path, [10] * 5), 4, drop_last=True, filter=lambda b: b["id"] < 14, coordinator=url)
    assert ids_of(loader) == list(range(12))
    assert loader.stats()["dropped"] == 2
    assert counts(url) == (5, 0, 0)


def test_single_rows_and_a_batch_that_is_left_between_its_items(tmp_path, url):
    def halves(batch):
        yield from ({"id": half} for half in np.split(batch["id"], 2))

    data = id_data(tmp_path, [8, 8])
    assert ids_of(islice(hr.Loader(data, 4, transform=halves, coordinator=url), 3)) == list(range(6))
    assert [row["id"] for row in hr.Loader(data, None, coordinator=url)] == list(range(4, 16))


def test_workers_make_different_random_draws(tmp_path, sqlite_url):
    def first_draw():
        with hr.Loader(data, 2, transform=lambda batch, rng: rng.random(), coordinator=sqlite_url) as loader:
            return next(iter(loader))

    data = id_data(tmp_path, [8])
    assert first_draw() != first_draw()


def test_damage_stops_the_worker_and_leaves_the_file_unfinished(tmp_path, url):
    damaged = write_ids(tmp_path / "data", [10] * 3) / "part-00001"
    damaged.write_bytes(damaged.read_bytes()[:-1] + b"?")
    data, seen = hr.dataset(tmp_path / "data"), []
    with pytest.raises(hr.CorruptDataError, match="part-00001"):
        for batch in hr.Loader(data, 5, coordinator=url):
            seen += batch["id"].tolist()
    assert counts(url) == (1, 0, 2)
    lenient = hr.dataset(data.files, data.features, on_corrupt="skip")
    with pytest.warns(UserWarning, match="Passed over"):
        seen += ids_of(hr.Loader(lenient, 5, coordinator=url))
    assert seen == [*range(19), *range(20, 30)]


def test_another_list_or_other_keep_rates_are_refused_until_a_reset(tmp_path, url):
    data = id_data(tmp_path, [10, 11, 12])
    assert len(ids_of(hr.Loader(data, 5, coordinator=url))) == 33
    shorter, reordered = hr.dataset(data.files[:2]), hr.dataset(data.files[::-1])
    with pytest.raises(hr.StateError, match="the job has 3 files, but this loader has 2"):
        list(hr.Loader(shorter, 5, coordinator=url))
    with pytest.raises(hr.StateError, match="part-00002 has another name, size or place"):
        list(hr.Loader(reordered, 5, coordinator=url))
    with pytest.raises(hr.StateError, match=r"keep_rate is 1\.0 in the job but 0\.5 here"):
        list(hr.Loader(data, 5, keep_rate=0.5, coordinator=url))
    assert job_progress(url).workers == {}
    assert [reset_job(url), reset_job(url)] == [True, False]
    assert ids_of(hr.Loader(shorter, 5, coordinator=url)) == list(range(21))


def test_a_reset_stops_the_workers_that_run(tmp_path, url):
    batches = iter(hr.Loader(id_data(tmp_path, [10] * 20), 5, coordinator=url))
    next(batches)
    reset_job(url)
    with pytest.warns(UserWarning, match="read again"), pytest.raises(hr.StateError, match="was reset"):
        list(batches)
    with pytest.raises(hr.StateError, match="no job"):
        job_progress(url)


def test_peek_claims_nothing_and_there_is_no_state_or_length(tmp_path, sqlite_url):
    data = id_data(tmp_path, [10, 10])
    loader = hr.Loader(data, 4, coordinator=sqlite_url)
    assert ids_of([loader.peek()]) == [0, 1, 2, 3]
    assert not (tmp_path / "job.db").exists()
    assert ids_of(islice(loader, 4)) == list(range(16))
    assert ids_of([loader.peek()]) == [0, 1, 2, 3]
    with pytest.raises(hr.StateError, match="progress lives in the coordinator"):
        loader.state_dict()
    with pytest.raises(hr.StateError, match="progress lives in the coordinator"):
        loader.load_state_dict(hr.Loader(data, 4).state_dict())
    with pytest.raises(TypeError, match="steps_per_epoch"):
        len(loader)


@pytest.mark.parametrize(
    "options", [{"rank": 1}, {"world_size": 2}, {"partition": "files"}, {"uneven": "drop"}, {"uneven": "pad"}]
)
def test_options_of_fixed_shares_are_refused(tmp_path, sqlite_url, options):
    with pytest.raises(ValueError, match=f"coordinator.*{next(iter(options))}|uneven.*coordinator"):
        hr.Loader(id_data(tmp_path, [1]), 4, coordinator=sqlite_url, **options)


def test_a_mix_is_refused(tmp_path, sqlite_url):
    data = id_data(tmp_path, [1])
    with pytest.raises(ValueError, match="no mix"):
        hr.Loader(hr.mix([data, data], [1, 1]), 4, coordinator=sqlite_url)


def test_ranks_in_the_environment_are_ignored(tmp_path, sqlite_url, monkeypatch):
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert ids_of(hr.Loader(id_data(tmp_path, [5, 5]), 4, coordinator=sqlite_url)) == list(range(10))


def test_no_files_are_an_empty_epoch(tmp_path, sqlite_url):
    (tmp_path / "none").mkdir()
    data = hr.dataset(tmp_path / "none", {"id": hr.Fixed("int64")}, allow_empty=True)
    assert list(hr.Loader(data, 4, coordinator=sqlite_url)) == []
    assert counts(sqlite_url) == (0, 0, 0)
    with pytest.raises(hr.HeadraceError, match="never give a batch"):
        list(hr.Loader(data, 4, repeat=True, coordinator=sqlite_url))


@pytest.mark.parametrize(
    ("options", "message"),
    [({"filter": lambda batch: batch["id"] < 0}, "never give a batch"), ({"file_keep_rate": 1e-12}, "kept no file")],
)
def test_repeating_nothing_is_an_error(tmp_path, sqlite_url, options, message, monkeypatch):
    monkeypatch.setattr("headrace._coordination.feed._MOST_EMPTY_FILES", 10)
    data = hr.dataset(write_ids(tmp_path / "data", [2, 2]))
    with pytest.raises(hr.HeadraceError, match=message):
        list(hr.Loader(data, 4, repeat=True, coordinator=sqlite_url, **options))
