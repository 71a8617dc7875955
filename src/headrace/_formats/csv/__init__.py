"""CSV and TSV. A record's position is where its row starts.

A reader that starts inside a file cannot know whether it is inside quotes. So a file whose first rows have a quoted
line end is never cut, and in others a range's first line is trusted only if all its lines are whole rows.
"""

from __future__ import annotations

import codecs
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from headrace import _native
from headrace._errors import CorruptDataError
from headrace._features.base import Spec
from headrace._formats.container import Scanned
from headrace._formats.format import FileSet
from headrace._formats.framed import Bytestream, Framed
from headrace._formats.lines import next_line
from headrace._formats.parsed import ParsedFormat
from headrace._formats.reader import Input
from headrace._native import framing
from headrace._records.source import Span
from headrace._storage.files import File
from headrace._types import Json

if TYPE_CHECKING:
    from headrace._decoders.parsed.decoder import Parser
    from headrace._decoders.parsed.shape import Shape
    from headrace._formats.csv.header import Header


class CsvFormat(ParsedFormat):
    TITLE, RECORDS, FRAMING = "CSV", "rows", 1

    def __init__(self, fileset: FileSet) -> None:
        super().__init__(fileset)
        self._headers: dict[int, Header] = {}
        self._dialects: dict[Any, Any] = {}  # files that are written alike share one

    @staticmethod
    def recognises(head: bytes) -> bool:
        """Any text could be, so it takes the file's name."""
        return False

    def header(self, shard: int) -> Header:
        if shard not in self._headers:
            from headrace._formats.csv.header import read_header

            data = self._as_utf8(shard, self.bytes.open(shard))
            header = read_header(data, self.fileset.files[shard].path, self.fileset.csv, self.fileset.named)
            self._headers[shard] = header._replace(dialect=self._dialects.setdefault(header.dialect, header.dialect))
        return self._headers[shard]

    def cuttable(self, shard: int) -> bool:
        return super().cuttable(shard) and self.fileset.csv.encoding == "utf-8" and not self.header(shard).multiline

    def _as_utf8(self, shard: int, data: Bytestream) -> Bytestream:
        encoding = self.fileset.csv.encoding
        return data if encoding == "utf-8" else _Transcoded(data, encoding, self.fileset.files[shard].path)

    def scan(self, span: Span, data: Bytestream, mark: Json, *, skip: bool, size: int) -> Iterator[Scanned]:
        return super().scan(span, self._as_utf8(span.shard, data), mark, skip=skip, size=size)

    def frame(self, shard: int, data: memoryview, position: int, stop: int, at_end: bool) -> Framed:
        dialect, body, _ = self.header(shard)
        above = min(max(body - position, 0), len(data))
        return framing.split_lines(
            data[above:], shard, position + above, stop, at_end, ord(dialect.separator), dialect.quoted
        )

    def guess(self, shard: int, file: File, start: int, stop: int, horizon: int) -> int | None:
        dialect, body, _ = self.header(shard)
        if start <= body:
            return body
        first = next_line(file, start, stop)
        if not dialect.quoted or first >= stop:
            return first
        end = next_line(file, min(max(stop, start + horizon), file.size), file.size)
        lines = Input(file, first).read(end - first)
        return (
            first
            if framing.longest_plain_run(lines, ord(dialect.separator), len(dialect.names)) == len(lines)
            else None
        )

    def misleads(self, shard: int, last: _native.Records, stop: int, end: int, horizon: int) -> bool:
        """A guesser sees the row's last line, and so doubts, unless that is beyond its horizon."""
        if end - stop <= horizon:
            return False
        dialect, row = self.header(shard).dialect, _native.gather_records([last], np.arange(1))[0]
        later = row[max(stop - int(last.positions[0]), 0) :]
        longest_line = max(map(len, lines := later.tobytes().splitlines()), default=0)
        run = framing.longest_plain_run(later, ord(dialect.separator), len(dialect.names))
        return len(lines) > 2 and run > 0 and run + longest_line >= horizon

    def shape_of(self, records: _native.Records) -> Shape:
        from headrace._decoders.parsed.csv import shape_of_rows

        return shape_of_rows(records, self.header(int(records.shards[0])).dialect)

    def columns_in(self, shape: Shape, names: list[str] | None) -> Shape:
        """Cells of several kinds are text. Spreadsheets save empty columns without a name, which are left out."""
        from headrace._decoders.parsed.csv import is_unnamed

        fields = {
            name: replace(field, kinds=frozenset(["text"])) if field.conflict else field
            for name, field in shape.fields.items()
            if field.kinds or not is_unnamed(name)
        }
        return replace(shape, fields=fields)

    def parser(self, wanted: dict[str, Any], features: dict[str, Spec] | None, *, watch: bool) -> Parser:
        from headrace._decoders.parsed.csv import CsvParser
        from headrace._decoders.parsed.decoder import inferred_names

        return CsvParser(wanted, lambda shard: self.header(shard).dialect, inferred=inferred_names(wanted, features))


class _Transcoded:
    """Text in another encoding, as UTF-8."""

    def __init__(self, data: Bytestream, encoding: str, path: str) -> None:
        self._data, self._decoder, self._path = data, codecs.getincrementaldecoder(encoding)(), path
        self._ready = bytearray()

    @property
    def problem(self) -> str | None:
        return self._data.problem

    def read(self, size: int, after: bytes | memoryview = b"") -> memoryview:
        while len(self._ready) < size:
            stored = self._data.read(size)
            try:
                self._ready += self._decoder.decode(stored, len(stored) < size and not self.problem).encode()
            except UnicodeError as error:
                message = f"{self._path}: the file is not in the encoding that hr.CSV was given ({error})."
                raise CorruptDataError(message, path=self._path) from None
            if len(stored) < size:
                break
        taken, self._ready = self._ready[:size], self._ready[size:]
        return memoryview(bytes(after) + taken)
