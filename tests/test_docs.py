import inspect
import re
from ast import literal_eval

import pytest
from support.scripts import ROOT, run

import headrace as hr

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
CODE = re.compile(r"^```python\n(.*?)^```", re.M | re.S)


def script_of(text):
    """The page with all but its code blanked, so that a traceback gives the page's own line numbers."""
    script = ""
    for block in CODE.finditer(text):
        script += "\n" * (text.count("\n", 0, block.start(1)) - script.count("\n")) + block[1]
    return script


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def name_of(page):
    return page.relative_to(ROOT).as_posix()


@pytest.mark.parametrize("page", [page for page in PAGES if CODE.search(page.read_text())], ids=name_of)
def test_a_pages_code_runs(page, tmp_path, monkeypatch):
    script = tmp_path / f"page_{page.stem}.py"
    script.write_text(script_of(page.read_text()))
    (tmp_path / "empty").mkdir()
    monkeypatch.chdir(tmp_path / "empty")
    done = run(script)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_a_pages_links_lead_somewhere(page):
    prose = re.sub(r"^```.*?^```|`[^`\n]*`", "", page.read_text(), flags=re.M | re.S)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors_of(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\]\((docs/[\w/-]+\.md)", PAGES[0].read_text()))
    assert listed == set(map(name_of, PAGES[1:]))


def test_the_loaders_signature_docstring_and_table_agree():
    defaults = {name: each.default for name, each in inspect.signature(hr.Loader).parameters.items()}
    described = re.findall(r"^    (\w[\w, ]*): ", inspect.getdoc(hr.Loader), re.M)
    assert ", ".join(described).split(", ") == list(defaults)

    table = (ROOT / "docs" / "loader.md").read_text().partition("## Options")[2].partition("\n## ")[0]
    cells = [cell.partition("=") for row in re.findall(r"^\| (`.*?) \|", table, re.M) for cell in row.split("`")[1::2]]
    listed = {name: literal_eval(default) if default else defaults.get(name) for name, _, default in cells}
    assert listed == defaults
    assert [name for name, _, default in cells if not default] == ["data", "batch_size"]


def test_every_environment_variable_is_documented():
    sources = [*(ROOT / "src").rglob("*.py"), *(ROOT / "native").rglob("*.cpp")]
    read = {name for path in sources for name in re.findall(r'"(HEADRACE_\w+)"', path.read_text())}
    assert read == set(re.findall(r"^\| `(HEADRACE_\w+)`", (ROOT / "docs" / "limits.md").read_text(), re.M))
