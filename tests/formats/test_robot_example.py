import re

from support.scripts import ROOT, run


def test_the_policy_learns_from_windows_of_steps(tmp_path):
    done = run(ROOT / "examples" / "robot_policy.py", tmp_path / "data", env={"OMP_NUM_THREADS": "1"})
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("frames (32, 2, 3, 32, 32), actions (32, 8, 2)")
    untrained, *_, trained = map(float, re.findall(r"loss (\S+)", done.stdout))
    assert trained < untrained / 4
