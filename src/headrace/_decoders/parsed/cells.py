"""Tells what a column of CSV cells holds. It is text unless every cell would come back the same from a number."""

import re
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from headrace._decoders.parsed.shape import Shape, integer_kinds

_WHOLE = "-?(0|[1-9][0-9]*)"
INTEGER = f"^{_WHOLE}$"
_BOOLEAN = "^(true|True|TRUE|false|False|FALSE)$"
_CODE = "^(0[0-9a-fA-FxX]|\\+)"
_LIKE_HEX = "^[0-9]+([eE][0-9]+)?$"
TOO_LONG_FOR_FLOAT = r"^\s*-?[0-9]{16,}\s*$"
_NULL_WORDS = r"(?i)^(na|n/a|#n/a|<na>|null|none|nil|\\n|-|--|\?|\.|\s+)$"
_MARKED_NUMBER = r"^-?([0-9]+|[0-9]{1,3}([.,' \x{a0}\x{202f}][0-9]{3})+)([.,][0-9]+)?$"


def number_pattern(decimal: str) -> str:
    mark = re.escape(decimal)
    return f"(?i)^(({_WHOLE}({mark}[0-9]*)?|-?{mark}[0-9]+)(e[-+]?[0-9]+)?|-?(nan|inf|infinity))$"


def shape_of_cells(column: Any, decimal: str) -> Shape:
    written = pc.unique(column).drop_null()
    trimmed = pc.ascii_trim(written, " \t")
    cells = pc.if_else(pc.equal(trimmed, ""), written, trimmed)  # so that a warning can quote a cell of spaces
    kinds, note = _kinds(cells, decimal) if len(cells) else (set(), "")
    return Shape(frozenset(kinds), note=note)


def _matching(cells: Any, pattern: str) -> Any:
    return pc.match_substring_regex(cells, pattern)


def _kinds(cells: Any, decimal: str) -> tuple[set[str], str]:
    def every(pattern: str) -> bool:
        return bool(_matching(cells[:1], pattern)[0].as_py() and pc.all(_matching(cells, pattern)).as_py())

    if every(INTEGER):
        if pc.max(pc.binary_length(cells)).as_py() > 20:
            return {"text"}, ""
        bounds = pc.min_max(cells.cast(pa.decimal128(20))).as_py()
        return integer_kinds(int(bounds["min"]), int(bounds["max"])), ""
    if every(number_pattern(decimal)):
        exact = not every(_LIKE_HEX) and not pc.any(_matching(cells, TOO_LONG_FOR_FLOAT)).as_py()
        return {"float" if exact else "text"}, ""
    return ({"bool"}, "") if every(_BOOLEAN) else ({"text"}, _why_text(cells, decimal))


def _why_text(cells: Any, decimal: str) -> str:
    """A warning, for a column that looks as if it was meant to hold numbers."""
    others = cells.filter(pc.invert(_matching(cells, number_pattern(decimal))))
    words = others.filter(_matching(others, _NULL_WORDS)).to_pylist()
    rest = others.filter(pc.invert(_matching(others, _NULL_WORDS)))
    if len(words) == len(cells) or pc.any(_matching(rest, _CODE)).as_py():
        return ""
    if not len(rest):
        advice = f"If that stands for no value, pass format=hr.CSV(nulls={('', *words)})."
        return f"is read as text, since it holds {words[0]!r}. {advice}"
    since, other = f"is read as text, since it holds {rest[0].as_py()[:60]!r}.", "." if decimal == "," else ","
    if pc.all(_matching(rest, number_pattern(other))).as_py():
        return f"{since} If {other!r} is its decimal mark, pass format=hr.CSV(decimal={other!r})."
    if pc.all(_matching(rest, _MARKED_NUMBER)).as_py():
        return f"{since} To read it as numbers, save it without marks between the thousands."
    return f"{since} Most of its cells are numbers." if 2 * len(rest) < len(cells) else ""
