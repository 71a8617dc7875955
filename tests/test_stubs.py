import runpy

from support.scripts import ROOT


def test_the_committed_stubs_are_those_of_the_built_extension(tmp_path):
    runpy.run_path(str(ROOT / "native" / "python" / "write_stubs.py"))["write_stubs"](tmp_path)
    generated, committed = (
        {path.name: path.read_text() for path in folder.glob("*.pyi")}
        for folder in (tmp_path, ROOT / "src" / "headrace" / "_native")
    )
    assert "def allocate" in generated["__init__.pyi"]
    assert committed == generated, "run: make stubs"
