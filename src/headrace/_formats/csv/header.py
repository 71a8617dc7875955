"""Learns from the top of a CSV file how it is written, and refuses a top that would be misread."""

import re
from collections import Counter
from collections.abc import Collection
from itertools import islice
from typing import NamedTuple

import numpy as np

from headrace import _native
from headrace._columns import Bytes
from headrace._decoders.parsed.csv import Dialect, cells_of, unnamed, unspaced
from headrace._errors import CorruptDataError, SchemaError
from headrace._formats.csv_options import CSV
from headrace._formats.framed import Bytestream
from headrace._formats.signatures import is_utf16
from headrace._limits import RECORD_BYTES
from headrace._native import framing

_HEAD, _ROWS = 64 << 10, 40
_SEPARATORS = "\t;|,"  # where two fit as well, the one that is rarer inside cells comes first
_LINE_END = re.compile(rb"\r\n|\r|\n")
_NUMBER = re.compile(r"\s*[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?\s*")


class Header(NamedTuple):
    dialect: Dialect
    body: int  # where the first row starts
    multiline: bool  # one of the first rows has a quoted line end


class _Reading(NamedTuple):
    """The first rows, as cut with one separator."""

    separator: str
    quoted: bool
    positions: list[int]
    lines: list[bytes]
    rows: list[list[str]]  # of the first few lines
    end: int

    @property
    def width(self) -> int:
        """The usual number of cells."""
        return max(Counter(map(len, self.rows[1:] or self.rows)).items(), key=lambda each: each[::-1], default=(0,))[0]


def read_header(data: Bytestream, path: str, options: CSV, named: Collection[str]) -> Header:
    """`named` are the columns that the user asks for."""
    head, size = b"", _HEAD
    while True:
        head = bytes(data.read(size - len(head), after=head))
        if is_utf16(head):
            raise _refusal(path, "the file is UTF-16", 'encoding="utf-16"')
        reading = _best_reading(head, len(head) < size, options)
        if len(head) < size or len(reading.rows) > 1:
            break
        if (size := 2 * size) > 4 * RECORD_BYTES.value:
            raise CorruptDataError(f"{path}: its first rows have too many bytes. {RECORD_BYTES.advice}", path=path)
    multiline = any(b"\n" in line or b"\r" in line for line in reading.lines[options.names is None :])
    first = reading.rows[0] if reading.rows else []
    spaced = len(first) > 1 and all(cell.startswith(" ") for cell in first[1:])
    if spaced and reading.quoted:
        lines = (unspaced(line, reading.separator) for line in reading.lines[:_ROWS])
        reading = reading._replace(rows=[cells_of(line, reading.separator, True) for line in lines])
    if options.names is not None:
        names, body = options.names, reading.positions[0] if reading.rows else reading.end
    elif reading.rows:
        _check_first_row(reading, head, path, named)
        names = tuple(cell.strip() or unnamed(index) for index, cell in enumerate(reading.rows[0]))
        body = reading.positions[0] + len(reading.lines[0]) + 3 * head.startswith(b"\xef\xbb\xbf", reading.positions[0])
    else:
        names, body = (unnamed(0),), reading.end
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise _refusal(path, f"two columns are named {twice[0]!r}", "names=[...], skip_rows=1")
    return Header(
        Dialect(names, reading.separator, reading.quoted, spaced, options.decimal, options.nulls), body, multiline
    )


def _refusal(path: str, problem: str, options: str) -> SchemaError:
    return SchemaError(f"{path}: {problem}. Pass format=hr.CSV({options}).", path=path)


def _best_reading(head: bytes, whole: bool, options: CSV) -> _Reading:
    skipped = [found.end() for found in islice(_LINE_END.finditer(head), options.skip_rows)]
    start = len(head) if len(skipped) < options.skip_rows else max(skipped, default=0)

    def reading(separator: str, quoted: bool = True) -> _Reading:
        records, faults, end, _ = framing.split_lines(head[start:], 0, start, len(head), whole, ord(separator), quoted)
        if faults and separator == "\t":  # many tools write TSV without quoting, and a cell may start with a quote
            return reading(separator, False)
        lines = Bytes(*_native.gather_records([records], np.arange(len(records)))).tolist()
        rows = [cells_of(line, separator, quoted) for line in lines[:_ROWS]]
        return _Reading(separator, quoted, records.positions.tolist(), lines, rows, end)

    def fit(found: _Reading) -> tuple[bool, bool, float]:
        width = len(options.names) if options.names else found.width
        alike = [len(row) == width for row in found.rows]
        headed = bool(found.rows) and len(found.rows[0]) > 1
        return headed and alike[0], headed or width > 1, sum(alike) / max(len(alike), 1)

    if options.separator:
        return reading(options.separator)
    candidates = [reading(each) for each in _SEPARATORS if each.encode() in head and each != options.decimal]
    best = max(candidates, key=fit, default=None)
    if best and fit(best)[1]:
        return best
    commas = reading(",")  # they may be both separators and, inside quotes, decimal marks
    return commas if options.decimal != "," or fit(commas)[0] else reading(";")


def _check_first_row(reading: _Reading, head: bytes, path: str, named: Collection[str]) -> None:
    first, *rest = reading.rows
    if any("\ufffd" in cell for cell in first) and "\ufffd".encode() not in reading.lines[0]:
        raise _refusal(path, "its header is not UTF-8", 'encoding="cp1252"')
    if any(cell.strip() in named for cell in first):
        return
    if (below := _header_below_title(reading)) is not None:
        above = len(_LINE_END.findall(head, 0, reading.positions[below]))
        raise _refusal(
            path, f"its first line, {_shown(reading)}, looks like a title above the header", f"skip_rows={above}"
        )
    if _is_data(first, [row for row in rest if len(row) == len(first)]):
        raise _refusal(path, f"its first line, {_shown(reading)}, looks like a row and not a header", "names=[...]")


def _shown(reading: _Reading) -> str:
    return repr(reading.lines[0][:60].decode(errors="replace"))


def _header_below_title(reading: _Reading) -> int | None:
    """The first row that is full and has no number, if those above it are at most half full."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in reading.rows]
    below = filled.index(max(filled))
    row = reading.rows[below]
    if not below or len(row) != reading.width or any(map(_NUMBER.fullmatch, row)):
        return None
    # A header's first cell is empty above an index, and a title's is not.
    sparse = bool(reading.rows[0][0].strip()) and 2 * filled[0] <= filled[below]
    return below if len(reading.rows[0]) < len(row) or sparse else None


def _is_data(first: list[str], rest: list[list[str]]) -> bool:
    """It has a number, and no word above a column of numbers. pandas numbers columns that have no names."""
    if [cell for cell in first if cell] == list(map(str, range(len(first) - (not first[0])))) and len(first) > 1:
        return False
    numeric = [
        any(column) and all(_NUMBER.fullmatch(cell) for cell in column if cell) for column in zip(*rest, strict=True)
    ]
    labelled = any(below and cell and not _NUMBER.fullmatch(cell) for below, cell in zip(numeric, first, strict=False))
    return any(map(_NUMBER.fullmatch, first)) and not labelled
