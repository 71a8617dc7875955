"""What users see of the package in a type checker."""

import re
from typing import get_args

from mypy import api
from support.scripts import ROOT

from headrace._formats.detect import FORMATS
from headrace._types import ReadFormat, WrittenFormat
from headrace._writing.encoder import ENCODERS

PROGRAM = """
import headrace as hr
data = hr.dataset("a", format="parquet", on_corrupt="skip")
hr.Loader(data, 8, to="torch", partition="records", uneven="pad")
hr.Loader(data, 8, to="pytorch")  # wrong
hr.Loader(data, 8, partition="rows")  # wrong
hr.Loader(data, 8, uneven="padded")  # wrong
hr.Loader(data, hr.Budget({"a": 1}, too_big="drop"))  # wrong
data.load(to="pandas")  # wrong
hr.dataset("a", format="json")  # wrong
hr.dataset("a", on_corrupt="ignore")  # wrong
hr.write("a", [], format="csv")  # wrong
hr.Image(8, crop="middle")  # wrong
hr.Padded("int64", keep="start")  # wrong
"""


def test_mypy_catches_a_wrong_choice(tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)  # for the project's settings and cache
    monkeypatch.setenv("MYPYPATH", "src")
    (tmp_path / "program.py").write_text(PROGRAM)
    report = "".join(api.run([str(tmp_path / "program.py")])[:2])
    wrong = [number for number, line in enumerate(PROGRAM.splitlines(), start=1) if line.endswith("# wrong")]
    assert list(map(int, re.findall(r"program.py:(\d+): error", report))) == wrong, report


def test_the_types_name_every_format():
    assert (set(get_args(ReadFormat)), set(get_args(WrittenFormat))) == (set(FORMATS), set(ENCODERS))
