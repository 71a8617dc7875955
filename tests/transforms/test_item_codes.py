from runpy import run_path

from support.scripts import ROOT


def test_the_example_masks_each_windows_last_item(tmp_path):
    batch = run_path(ROOT / "examples" / "item_codes.py")["first_batch"](str(tmp_path))
    assert batch["input"][:2].tolist() == [[10, 11, -2, -1, -1, -1], [10, 11, 20, 21, -2, -1]]
    assert batch["labels"][:4].tolist() == [20, 21, 30, 31]
