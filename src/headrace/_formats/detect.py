"""Tells a file's format and compression from its content."""

import re

from headrace._formats.arrow import ArrowFormat
from headrace._formats.arrow.memory import MemoryTable
from headrace._formats.block import Block
from headrace._formats.csv import CsvFormat
from headrace._formats.format import Encoding, Format
from headrace._formats.jsonl import JsonLines
from headrace._formats.parquet import Parquet
from headrace._formats.signatures import foreign_format, is_text, is_utf16
from headrace._formats.stray import STRAY
from headrace._formats.tar import Tar
from headrace._formats.tfrecord import TFRecord
from headrace._native.block import MARKER
from headrace._native.framing import is_tar_header
from headrace._storage.compression import open_stream, sniff_compression
from headrace._storage.files import File

FORMATS: dict[str, type[Format]] = {
    "tfrecord": TFRecord,
    "parquet": Parquet,
    "tar": Tar,  # before those whose signs it could show inside a member
    "arrow": ArrowFormat,
    "block": Block,
    "jsonl": JsonLines,
    "csv": CsvFormat,
}

_HEAD = 1024
_TAR_NAME = re.compile(r"\.(tar(\.\w+)?|tgz)$")
# Its groups are named for the formats. The last extension decides, as in clicks.csv.jsonl.
_TEXT_NAME = re.compile(r".*\.(?:(?P<csv>csv|tsv|psv|tab)|(?P<jsonl>jsonl?|ndjson))(?:[._-][^/]*)?$", re.IGNORECASE)


def detect(file: File, format: str | None, compression: str | None) -> Encoding:
    """What was given holds unless the file is plainly something else.

    A file that nothing recognises may have a damaged start, and is left for TFRecord's reader to report.
    """
    if isinstance(file, MemoryTable):
        return Encoding("arrow", "none")
    head = file.read(0, _HEAD)
    seen = _compression_of(head, file)
    if compression not in (None, seen) and (seen != "none" or _recognise(head)):
        found = "not compressed" if seen == "none" else f"compressed with {seen}"
        return Encoding(STRAY, seen, f"{found}, but compression={compression!r} was passed. Drop that argument")
    if compression is None or foreign_format(head):
        compression = seen
    if compression != "none":
        buffer = bytearray(_HEAD)
        head = bytes(buffer[: open_stream(file, compression).read_into(0, memoryview(buffer))])
    name = _recognise(head)
    if head == bytes(_HEAD) and (format == "tar" or _TAR_NAME.search(file.path)):  # an archive without members
        name = "tar"
    if name in (None, "jsonl") and not foreign_format(head):
        name = _text_format(head, file.path, format) or name
    if what := _why_unreadable(head, name, format, compression):
        return Encoding(STRAY, compression, what)
    return Encoding(format or name or "tfrecord", compression, guessed=not (format or name))


def _recognise(head: bytes) -> str | None:
    return next((name for name, format in FORMATS.items() if format.recognises(head)), None)


def _text_format(head: bytes, path: str, format: str | None) -> str | None:
    """Text does not always show its format, so the argument or the file's name decides."""
    first_line, ended, _ = head.partition(b"\n")  # a later cell may hold any byte
    if not head or not (
        is_text(head.ljust(4)) or is_utf16(head) or (ended and first_line and is_text(first_line.ljust(4)))
    ):
        return None
    if format in _TEXT_NAME.groupindex:
        return format
    return found.lastgroup if (found := _TEXT_NAME.match(path)) else None


def _compression_of(head: bytes, file: File | None = None) -> str:
    """A TFRecord header or text can start like a compressed stream, and such a stream can show a block's marker."""
    if TFRecord.recognises(head) or is_tar_header(head) or head.startswith(MARKER):
        return "none"
    found = sniff_compression(head, file)
    return "none" if found == "zlib" and head[:2].isascii() and is_text(head) else found


def _why_unreadable(head: bytes, name: str | None, format: str | None, compression: str) -> str | None:
    if name is not None and format not in (None, name):
        return f"a {FORMATS[name].TITLE} file, but format={format!r} was passed. Drop that argument"
    if name is not None:
        return FORMATS[name].objection(head, compression)
    if (inner := _compression_of(head)) not in ("none", "zlib"):  # zlib's signature is too short to rely on
        return f"compressed twice, with {inner} and {compression}. Unpack it once"
    if (what := foreign_format(head)) or not (is_text(head) or is_utf16(head)):
        return what
    as_json = None if is_utf16(head) else JsonLines.objection(head, compression)
    return as_json or 'text, not a shard of records. If it is CSV, pass format="csv"'
