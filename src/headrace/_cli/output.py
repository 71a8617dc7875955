"""Printing. Whatever comes from data or from a path goes through `printable`, and never through Rich's markup."""

import base64
import json
import math
import re
import shlex
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from headrace._progress_bar import progress_bar

# The library's messages name its arguments. These are the same advice for someone at a shell.
_AS_OPTIONS = {
    'pass on_corrupt="skip"': "pass --skip-corrupt",
    ", or pass allow_empty=True": "",
    "; if you passed compression= or format=, check them": "",
    "pass features=hr.Raw()": "pass --raw",
    'pass format="csv"': 'pass --csv ""',
    "split=": "--split ",
    "with pattern=": "with --pattern",
    "with .records(), or with features=hr.Raw()": "with --raw",
    "hr.Raw() and .records() do not apply. Use .rows(), or name columns in features=": "--raw does not apply",
}
_UNLIMITED = 10_000
_MOST_WARNINGS = 10


def printable(text: str) -> str:
    """Control codes, line breaks, direction marks and whatever else would not show, as escapes."""
    shown = text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
    encoding = sys.stdout.encoding or "utf-8"
    return shown.encode(encoding, "backslashreplace").decode(encoding)


def as_options(message: str) -> str:
    for argument, option in _AS_OPTIONS.items():
        message = message.replace(argument, option)
    return re.sub(r"format=hr\.CSV\(((?:[^()]|\([^()]*\))*)\)", lambda call: f"--csv {shlex.quote(call[1])}", message)


def say(text: str = "", style: str = "") -> None:
    Console(soft_wrap=True).print(Text(printable(text), style))


def complain(kind: str, message: str) -> None:
    label = (f"{kind}: ", "bold red" if kind == "error" else "yellow")
    Console(stderr=True, soft_wrap=True).print(Text.assemble(label, printable(as_options(message))))


def warn_of(damage: Sequence[str]) -> None:
    for message in damage[:_MOST_WARNINGS]:
        complain("warning", message)
    if len(damage) > _MOST_WARNINGS:
        complain("warning", f"And {len(damage) - _MOST_WARNINGS:,} more, which headrace verify lists.")


def show_table(rows: Iterable[Sequence[str]], header: Sequence[str] = (), right: Sequence[int] = ()) -> None:
    """Without a header, the first column holds labels. `right` are the columns of numbers."""
    table = Table(box=None, show_header=bool(header), header_style="bold", pad_edge=False)
    rows = list(rows)
    for index, title in enumerate(header or [""] * len(rows[0])):
        style = "" if index else "cyan" if header else "bold"
        table.add_column(title, justify="right" if index in right else "left", style=style, overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    console = Console(width=None if sys.stdout.isatty() else _UNLIMITED)  # so that grep finds whole lines
    with console.capture() as captured:
        console.print(table)
    print("\n".join(line.rstrip() for line in captured.get().splitlines()))


def show_json(value: Any, *, indent: int | None = 2) -> None:
    print(json.dumps(_jsonable(value), indent=indent, allow_nan=False))


def _jsonable(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _jsonable(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_jsonable, value))
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            return {"base64": base64.b64encode(value).decode()}
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(value)
    return value if isinstance(value, str | int | float | None) else str(value)


def progress(label: str, total: int | None, unit: str = "bytes") -> AbstractContextManager[Callable[[int], None]]:
    return progress_bar(label, total, unit=unit, shown=sys.stderr.isatty())


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
