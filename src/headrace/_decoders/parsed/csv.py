"""Parses rows of CSV files with pyarrow."""

import csv
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from headrace import _native
from headrace._decoders.parsed.cells import INTEGER, TOO_LONG_FOR_FLOAT, number_pattern, shape_of_cells
from headrace._decoders.parsed.decoder import Parsed, Parser, from_text, unfit
from headrace._decoders.parsed.shape import Shape, row_shape
from headrace._features.base import BadRows
from headrace._native import framing
from headrace._records.refs import places_of
from headrace._types import Ints

_LEADING_ZERO = r"^\s*0[0-9xX]"
_NOT_UTF8 = 'is not UTF-8. Name the encoding of the file, as in format=hr.CSV(encoding="cp1252").'


@dataclass(frozen=True)
class Dialect:
    """How the rows of one file are written."""

    names: tuple[str, ...]
    separator: str
    quoted: bool
    spaced: bool  # a space follows each separator
    decimal: str
    nulls: tuple[str, ...]


def cells_of(line: bytes, separator: str, quoted: bool) -> list[str]:
    """For a header or a message. A line with a cell that is too long for the `csv` module is cut there."""
    if not quoted or b'"' not in line:
        return line.decode(errors="replace").split(separator)
    return next(csv.reader([line[: csv.field_size_limit()].decode(errors="replace")], delimiter=separator))


def unspaced(lines: bytes, separator: str) -> bytes:
    """Without the space between a separator and a quote, which parsers would take for the start of a plain cell."""
    pattern = rb'(^|%b) ?("[^"]*+(?:""[^"]*+)*+")(?=%b|$)' % ((re.escape(separator.encode()),) * 2)
    return re.sub(pattern, rb"\1\2", lines, flags=re.MULTILINE) if b' "' in lines else lines


def shape_of_rows(records: _native.Records, dialect: Dialect) -> Shape:
    """It ignores the rows that cannot be parsed."""
    parser = CsvParser(dict.fromkeys(dialect.names, pa.string()), lambda _: dialect)
    batches = parser.parse_all([records], np.arange(len(records)), all_faults=True)[0].batches
    table = pa.Table.from_batches(batches, pa.schema([(name, pa.string()) for name in dialect.names]))
    return row_shape({name: shape_of_cells(table[name], dialect.decimal) for name in dialect.names})


class CsvParser(Parser):
    def __init__(
        self, wanted: dict[str, Any], dialect_of: Callable[[int], Dialect], *, inferred: frozenset[str] = frozenset()
    ) -> None:
        """A column that was `inferred` as numbers refuses a later cell that it would change, such as 007."""
        self._wanted, self._dialect_of = wanted, dialect_of
        self._numbers = [name for name in inferred if pa.types.is_integer(wanted[name]) or wanted[name] == pa.float64()]

    def parse(self, chunks: list[_native.Records], refs: Ints) -> Parsed:
        shards = {int(chunk.shards[0]) for chunk in chunks if len(chunk)}  # a chunk is of one file
        dialects = {self._dialect_of(shard) for shard in shards}
        if len(dialects) == 1:
            dialect = dialects.pop()
            return Parsed(self._read(chunks, refs, dialect, self._wanted).to_batches(), self._left_out([dialect]))
        distinct, indices = np.unique(places_of(chunks, refs)[0], return_inverse=True)
        numbers: dict[Dialect, int] = {}
        owners = np.array([numbers.setdefault(self._dialect_of(shard), len(numbers)) for shard in distinct.tolist()])
        groups = [np.flatnonzero(owners[indices] == number) for number in numbers.values()]
        tables = [
            self._read(chunks, refs[rows], each, self._wanted) for each, rows in zip(numbers, groups, strict=True)
        ]
        table = pa.concat_tables(tables).take(np.argsort(np.concatenate(groups)))
        return Parsed(table.to_batches(), self._left_out(list(numbers)))

    def _left_out(self, dialects: list[Dialect]) -> tuple[str, ...]:
        return tuple(
            name for each in dialects for name in each.names if name not in self._wanted and not is_unnamed(name)
        )

    def _read(self, chunks: list[_native.Records], refs: Ints, dialect: Dialect, wanted: dict[str, Any]) -> Any:
        lines = _joined(chunks, refs, dialect)
        # pyarrow passes over the spaces around a number, but not those around these.
        late = {name: type for name, type in wanted.items() if pa.types.is_timestamp(type) or type == pa.bool_()}
        table = _read_csv(lines, dialect, wanted | dict.fromkeys(late, pa.string()), len(refs))
        numbers = [name for name in self._numbers if name in wanted]
        if numbers and framing.has_leading_zero(lines, ord(dialect.separator)):
            _refuse_cells(lines, dialect, numbers, _LEADING_ZERO, len(refs))
        if large := [name for name in numbers if wanted[name] == pa.float64() and _has_16_digits(table[name])]:
            _refuse_cells(lines, dialect, large, TOO_LONG_FOR_FLOAT, len(refs))
        for index, (name, type) in enumerate(wanted.items() if late or dialect.spaced else ()):
            if name in late:
                table = table.set_column(index, name, from_text(pc.ascii_trim(table[name], " \t"), type))
            elif dialect.spaced and type == pa.string():
                table = table.set_column(index, name, pc.ascii_ltrim(table[name], " "))
        return table

    def parse_one(self, chunks: list[_native.Records], refs: Ints) -> Parsed:
        dialect = self._dialect_of(int(places_of(chunks, refs)[0][0]))
        lines = _joined(chunks, refs, dialect)
        line = bytes(lines).removesuffix(b"\n")
        cells = cells_of(line, dialect.separator, dialect.quoted)
        try:
            _read_csv(lines, dialect, {dialect.names[0]: pa.binary()}, 1)
        except pa.ArrowInvalid:
            problem = (
                f"has {len(cells)} cells, but the file has {len(dialect.names)} columns. Quote the cells that hold "
                f"{dialect.separator!r}, or say how the file is written with format=hr.CSV(separator=, skip_rows=)."
            )
            raise BadRows(0, None, problem, corrupt=True) from None
        for name, type in self._wanted.items():
            try:
                self._read(chunks, refs, dialect, {name: type})
            except pa.ArrowInvalid:
                if pa.types.is_null(type) and line.decode(errors="ignore").encode() != line:  # and so was not sampled
                    raise BadRows(0, None, _NOT_UTF8) from None
                cell = dict(zip(dialect.names, cells, strict=False)).get(name, "")
                raise BadRows(0, name, _problem(cell, type, dialect)) from None
        return self.parse(chunks, refs)


def _joined(chunks: list[_native.Records], refs: Ints, dialect: Dialect) -> Any:
    lines = framing.join_lines(chunks, refs)
    return unspaced(bytes(lines), dialect.separator) if dialect.spaced and dialect.quoted else lines


def _has_16_digits(column: Any) -> bool:
    return any(abs(bound or 0) >= 1e15 for bound in pc.min_max(column).as_py().values())


def _refuse_cells(lines: Any, dialect: Dialect, names: list[str], pattern: str, rows: int) -> None:
    for column in _read_csv(lines, dialect, dict.fromkeys(names, pa.string()), rows).columns:
        if pc.any(pc.match_substring_regex(column, pattern)).as_py():
            raise pa.ArrowInvalid("a cell would change as a number")


def unnamed(index: int) -> str:
    """What a column is called whose header is empty."""
    return f"_{index}"


def is_unnamed(name: str) -> bool:
    return name[:1] == "_" and name[1:].isdecimal()


def _problem(cell: str, type: Any, dialect: Dialect) -> str:
    def matches(pattern: str) -> bool:
        return bool(pc.match_substring_regex(cell.strip(), pattern).as_py())

    if type == pa.string():
        return _NOT_UTF8
    if pa.types.is_null(type):
        return f"holds {cell!r}, but was empty in all the rows sampled."
    if matches(_LEADING_ZERO):
        return f'holds {cell!r}, which would lose its leading zero as a number. Declare it as "bytes".'
    if type == pa.float64() and matches(TOO_LONG_FOR_FLOAT):
        return f'holds {cell!r}, which a float may round. Declare it as "bytes", or as "float64" to allow that.'
    other = "." if dialect.decimal == "," else ","
    if matches(number_pattern(other)) and not matches(INTEGER):
        return f"{unfit(cell, type)} If {other!r} is its decimal mark, pass format=hr.CSV(decimal={other!r})."
    if matches(number_pattern(dialect.decimal)):
        return unfit(cell, type)
    return f"{unfit(cell, type)} If it stands for no value, add it to format=hr.CSV(nulls=)."


def _read_csv(lines: Any, dialect: Dialect, wanted: dict[str, Any], rows: int) -> Any:
    nulls = [*dialect.nulls, *(f" {null}" for null in dialect.nulls if dialect.spaced)]
    table = pa.csv.read_csv(
        pa.BufferReader(pa.py_buffer(lines)),
        pa.csv.ReadOptions(use_threads=False, block_size=len(lines) + 1, column_names=dialect.names),
        pa.csv.ParseOptions(
            delimiter=dialect.separator, quote_char='"' if dialect.quoted else False, ignore_empty_lines=False
        ),
        pa.csv.ConvertOptions(
            column_types=wanted,
            include_columns=list(wanted),
            include_missing_columns=True,
            null_values=nulls,
            strings_can_be_null=True,
            decimal_point=dialect.decimal,
        ),
    )
    if len(table) != rows:
        raise pa.ArrowInvalid("the rows are not as they were cut")
    return table
