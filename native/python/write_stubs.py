"""Writes the stubs of the built extension into a folder: `python native/python/write_stubs.py FOLDER`."""

import sys
from pathlib import Path
from types import ModuleType

from nanobind.stubgen import StubGen

from headrace import _native

_NOTICE = "# Generated from native/python by `make stubs`. Do not edit.\n"


def write_stubs(folder: Path) -> None:
    for old in folder.glob("*.pyi"):
        old.unlink()
    modules = {name: each for name, each in vars(_native).items() if isinstance(each, ModuleType)}
    for name, module in {"__init__": _native, **modules}.items():
        generator = StubGen(module, max_expr_length=0)  # no values, since some follow the processor
        generator.put(module)
        (folder / f"{name}.pyi").write_text(_NOTICE + generator.get())


if __name__ == "__main__":
    write_stubs(Path(sys.argv[1]))
