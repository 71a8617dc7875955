import re

import pytest
from support.scripts import ROOT, torchrun

EXAMPLES = ROOT / "examples"


def steps_of(done):
    return {
        int(step): (batch, float(loss))
        for step, batch, loss in re.findall(r"step (\d+): batch (\w+), loss (\S+)", done.stdout)
    }


@pytest.mark.timeout(400)
def test_a_language_model_has_the_same_run_on_one_rank_and_on_two_then_three(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
    script = EXAMPLES / "language_model.py"
    alone = torchrun(1, script, tmp_path / "alone")
    assert alone.returncode == 0, alone.stderr
    killed = torchrun(2, script, tmp_path / "job", "--die-at=7")
    assert "SIGKILL" in killed.stderr
    resumed = torchrun(3, script, tmp_path / "job")
    assert resumed.returncode == 0, resumed.stderr
    whole, before, after = map(steps_of, (alone, killed, resumed))
    assert (list(whole), list(before)[:6], list(after)) == ([*range(1, 13)], [*range(1, 7)], [*range(6, 13)])
    for step, (batch, loss) in [*before.items(), *after.items()]:
        assert (batch, loss) == (whole[step][0], pytest.approx(whole[step][1], abs=1e-4))
    assert whole[12][1] < whole[1][1] - 0.5


def on_two_ranks(name, folder):
    """Each rank's steps and rows, and the rest of a line that it printed."""
    done = torchrun(2, EXAMPLES / name, folder / "data")
    assert done.returncode == 0, done.stderr
    steps, rows, rest = zip(*re.findall(r"(\d+) steps of (\d+) rows; (.*)", done.stdout), strict=True)
    assert steps[0] == steps[1]
    return sum(map(int, rows)), rest[0]


def test_the_sequential_recommender_learns_in_equal_steps(tmp_path):
    rows, report = on_two_ranks("sequential_recommender.py", tmp_path)
    right, held = map(int, re.findall(r"\d+", report))
    assert 0.05 < held / (held + rows) < 0.15
    assert right > 0.8 * held


def test_graphs_under_a_budget_train_in_equal_steps(tmp_path):
    rows, report = on_two_ranks("graph_batches.py", tmp_path)
    assert 1970 < rows <= 2000
    assert float(report.split()[-1]) < 0.1
