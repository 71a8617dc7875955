"""Lightning and Accelerate on two ranks, killed within the second epoch and at its end."""

from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from support.forks import SECONDS, notes, run_jobs

import headrace as hr

pytestmark = pytest.mark.timeout(SECONDS)


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("jobs")
    hr.write(folder / "train" / "part", {"id": np.arange(60)}, shards=3)
    hr.write(folder / "held" / "part", {"id": np.arange(13)})
    return run_jobs(Path(__file__).with_name("two_rank_jobs.py"), folder)


def ids_in(ranks, epoch):
    return sorted(id for rank in ranks for at, ids in rank if at == epoch for id in ids)


@pytest.mark.parametrize(("moment", "saved"), [("within", 8), ("end", 12)])
def test_lightning_resumes_to_the_batches_of_a_run_that_was_not_killed(jobs, moment, saved):
    whole, resumed = notes(jobs / "lightning" / "whole", "batches"), jobs / f"lightning-{moment}" / "resumed"
    assert ids_in(whole, 1) == [id for id in range(60) if id % 5]
    assert notes(resumed, "batches") == [batches[saved:] for batches in whole]
    assert ids_in(notes(resumed, "scored"), 2) == list(range(13))


@pytest.mark.parametrize(("moment", "saved"), [("within", 20), ("end", 32)])
def test_accelerate_resumes_to_the_batches_and_weights_of_a_run_that_was_not_killed(jobs, moment, saved):
    whole, resumed = notes(jobs / "accelerate" / "whole", "steps"), jobs / f"accelerate-{moment}" / "resumed"
    assert [len(steps) for steps in whole] == [48, 48]
    assert notes(resumed, "steps") == [steps[saved:] for steps in whole]
    right, scored = notes(resumed, "scores")[0][-1]
    assert scored == 301
    assert right > 280


def test_accelerate_resumes_on_another_world_size(jobs):
    before = [steps[:20] for steps in notes(jobs / "accelerate-alone" / "killed", "steps")]
    after = notes(jobs / "accelerate-alone" / "resumed", "steps")
    assert Counter(id for steps in before + after for ids, _ in steps for id in ids) == dict.fromkeys(range(4001), 3)
