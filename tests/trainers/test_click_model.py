import re

import pytest
import xxhash
from support.scripts import ROOT, evaluate


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """TorchRec is imported in a process of its own, since it adds operators and log handlers."""
    folder = tmp_path_factory.mktemp("clicks") / "logs"
    code = """
        import contextlib, io, pathlib, click_model
        folder = pathlib.Path(sys.argv[1])
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            click_model.main(folder)
        ids = click_model.keyed_ids(click_model.load(folder, 50).peek()).to_dict()
        print(json.dumps([printed.getvalue(), [[row.tolist() for row in each.to_dense()] for each in ids.values()]]))
    """
    return folder, *evaluate(code, folder, env={"PYTHONPATH": str(ROOT / "examples")})


def test_the_model_learns(results):
    first, _, third = map(float, re.findall(r"loss ([\d.]+)", results[1]))
    assert first > 0.6 > 0.45 > third


def test_each_cell_is_its_hash_or_no_id(results):
    folder, _, by_feature = results
    lines = [line.split("\t")[14:] for line in (folder / "day_0").read_text().splitlines()[:50]]
    hashed = [[[xxhash.xxh64_intdigest(cell.encode()) % 1000] if cell else [] for cell in line] for line in lines]
    assert by_feature == [list(feature) for feature in zip(*hashed, strict=True)]
