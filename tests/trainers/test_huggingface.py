import json
from pathlib import Path

import numpy as np
import pytest
from support.forks import SECONDS, notes, run_jobs

import headrace as hr

pytestmark = pytest.mark.timeout(SECONDS)

RECORDS, HELD = 54, ([*range(100, 110)], [110, 111, 112])
HELD_IDS = [*HELD[0], *HELD[1]]


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("huggingface")
    hr.write(folder / "train" / "part", {"id": np.arange(RECORDS)}, shards=3)
    for index, ids in enumerate(HELD):
        hr.write(folder / "held" / f"{index}.tfrecord", {"id": np.array(ids)})
    return run_jobs(Path(__file__).with_name("huggingface_jobs.py"), folder)


def ids_in(ranks):
    return sorted(id for batches in ranks for batch in batches for id in batch)


@pytest.mark.parametrize("length", ["counted", "uncounted"])
@pytest.mark.parametrize(("moment", "saved"), [("within", 11), ("end", 14)])
def test_a_killed_run_resumes_to_the_batches_and_weights_of_one_that_was_not(jobs, length, moment, saved):
    whole = notes(jobs / length, "batches")
    assert ids_in(batches[7:14] for batches in whole) == list(range(RECORDS))
    assert notes(jobs / f"{length}-{moment}", "batches") == [batches[saved:] for batches in whole]
    assert notes(jobs / f"{length}-{moment}", "weight") == notes(jobs / length, "weight")


def test_two_ranks_resume_on_one_with_each_record_once_an_epoch(jobs):
    before = [batches[:11] for batches in notes(jobs / "counted", "batches")]
    assert ids_in(before + notes(jobs / "alone", "batches")) == sorted([*range(RECORDS)] * 3)


def test_a_global_batch_takes_the_same_steps_on_another_world_size(jobs):
    loader = hr.Loader(hr.dataset(jobs / "train"), global_batch_size=8, shuffle=True)
    whole = [batch["id"].tolist() for _ in range(3) for batch in loader]
    assert notes(jobs / "global", "batches") == [whole[8:15]]


def test_a_checkpoint_holds_each_ranks_own_state_under_its_released_name(jobs):
    for rank in range(2):
        loader = hr.Loader(hr.dataset(jobs / "train"), 4, shuffle=True, partition="records", rank=rank, world_size=2)
        path = jobs / "counted-within-killed" / "checkpoint-6" / f"loader_state_{rank}.json"
        loader.load_state_dict(json.loads(path.read_text()))
        assert [batch["id"].tolist() for batch in loader] == notes(jobs / "counted", "batches")[rank][11:14]


def test_a_checkpoint_on_sigterm_does_not_count_the_step_that_it_cut_short(jobs):
    whole = [batch["id"].tolist() for batch in hr.Loader(hr.dataset(jobs / "train"), 4, shuffle=True)]
    assert notes(jobs / "after-sigterm", "batches") == [whole[3:9]]


def test_evaluation_scores_each_record_once(jobs):
    for kind in ("scored", "predicted"):
        assert [sorted(rank[0]) for rank in notes(jobs / "evaluate", kind)] == [HELD_IDS] * 2
    loss = np.mean((np.array(HELD_IDS) % 7) ** 2)
    assert notes(jobs / "evaluate", "loss") == [[pytest.approx(loss)]] * 2


def test_metrics_by_batch_are_told_of_the_last(jobs):
    batches, last = zip(*notes(jobs / "evaluate", "batched")[0], strict=True)
    assert (ids_in([batches]), last) == (HELD_IDS, (False, False, True))


def test_filler_adds_nothing_to_the_gradient(jobs):
    real = [np.array(ids) for ids in (HELD[0][:4], HELD[0][4:8], HELD[0][8:], HELD[1])]
    gradient = sum(np.mean(-2 * (ids % 7) * ids / 100) for ids in real) / (3 * 2)
    assert notes(jobs / "filler", "weight") == [[pytest.approx(-0.1 * gradient)]] * 2


def test_a_language_model_learns_the_same_from_padded_ranks_as_from_one_batch(jobs):
    for kind in ("weights", "loss"):
        assert notes(jobs / "llama-2", kind)[0][0] == pytest.approx(notes(jobs / "llama-1", kind)[0][0], abs=1e-6)


@pytest.mark.parametrize(
    ("case", "words"),
    [
        ("length", 'partition="records"'),
        ("alone", "2 data-parallel ranks"),
        ("allow", 'needs uneven="pad"'),
        ("by_node", "split_dataset_by_node is splitting"),
        ("sharded", "Accelerate is splitting"),
        ("dispatched", "Accelerate is splitting"),
    ],
)
def test_what_would_hang_or_lose_records_is_refused(jobs, case, words):
    assert words in notes(jobs / "refusals", case)[0][0]
