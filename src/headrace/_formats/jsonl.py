"""JSON Lines: one object on each line. A record's position is where its line starts."""

from __future__ import annotations

import codecs
import re
from typing import TYPE_CHECKING, Any

import numpy as np

from headrace import _native
from headrace._columns import Bytes
from headrace._features.base import Spec
from headrace._formats.framed import Framed
from headrace._formats.lines import next_line
from headrace._formats.parsed import ParsedFormat
from headrace._formats.signatures import is_text, is_utf16
from headrace._native import framing
from headrace._storage.files import File

if TYPE_CHECKING:
    from headrace._decoders.parsed.decoder import Parser
    from headrace._decoders.parsed.shape import Shape


def _start(head: bytes) -> bytes:
    return head.removeprefix(codecs.BOM_UTF8).lstrip()


class JsonLines(ParsedFormat):
    TITLE, RECORDS, FRAMING = "JSON Lines", "lines", 1

    @staticmethod
    def recognises(head: bytes) -> bool:
        return bool(re.match(rb'\{\s*["}]', _start(head))) and is_text(head.ljust(4))

    @staticmethod
    def objection(head: bytes, compression: str) -> str | None:
        if is_utf16(head):
            return "JSON Lines in UTF-16. Save it as UTF-8"
        if re.match(rb"\[\s*[{\]]", _start(head)):
            return "one JSON array, not JSON Lines. Put each object on a line, as jq -c '.[]' does"
        if re.match(rb'\{[ \t]*[\r\n]|\{[^\r\n]*[\[{,][ \t]*[\r\n]\s*[ \t]["{]', _start(head)):
            return "JSON that spreads an object over several lines. Put each on one line, as jq -c does"
        return None

    def frame(self, shard: int, data: memoryview, position: int, stop: int, at_end: bool) -> Framed:
        return framing.split_lines(data, shard, position, stop, at_end, separator=0, quoted=False)

    def guess(self, shard: int, file: File, start: int, stop: int, horizon: int) -> int:
        return next_line(file, start, stop)

    def shape_of(self, records: _native.Records) -> Shape:
        from headrace._decoders.parsed.json import shape_of_lines

        return shape_of_lines(Bytes(*_native.gather_records([records], np.arange(len(records)))).tolist())

    def parser(self, wanted: dict[str, Any], features: dict[str, Spec] | None, *, watch: bool) -> Parser:
        from headrace._decoders.parsed.decoder import inferred_names
        from headrace._decoders.parsed.json import JsonParser

        return JsonParser(wanted, exact=features is None, watch=watch, inferred=inferred_names(wanted, features))
