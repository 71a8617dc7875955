"""Tells a file's format and compression from its content."""

from headrace._formats.block import Block
from headrace._formats.format import Encoding, Format
from headrace._formats.parquet import Parquet
from headrace._formats.signatures import foreign_format, is_text, is_utf16
from headrace._formats.stray import STRAY
from headrace._formats.tfrecord import TFRecord
from headrace._native.block import MARKER
from headrace._storage.compression import open_stream, sniff_compression
from headrace._storage.files import File

FORMATS: dict[str, type[Format]] = {
    "tfrecord": TFRecord,
    "parquet": Parquet,
    "block": Block,
}

_HEAD = 1024


def detect(file: File, format: str | None, compression: str | None) -> Encoding:
    """What was given holds unless the file is plainly something else.

    A file that nothing recognises may have a damaged start, and is left for TFRecord's reader to report.
    """
    head = file.read(0, _HEAD)
    seen = _compression_of(head)
    if compression not in (None, seen) and (seen != "none" or _recognise(head)):
        found = "not compressed" if seen == "none" else f"compressed with {seen}"
        return Encoding(STRAY, seen, f"{found}, but compression={compression!r} was passed. Drop that argument")
    if compression is None or foreign_format(head):
        compression = seen
    if compression != "none":
        buffer = bytearray(_HEAD)
        head = bytes(buffer[: open_stream(file, compression).read_into(0, memoryview(buffer))])
    name = _recognise(head)
    if what := _why_unreadable(head, name, format, compression):
        return Encoding(STRAY, compression, what)
    return Encoding(format or name or "tfrecord", compression, guessed=not (format or name))


def _recognise(head: bytes) -> str | None:
    return next((name for name, format in FORMATS.items() if format.recognises(head)), None)


def _compression_of(head: bytes) -> str:
    """A TFRecord header or text can start like a compressed stream, and such a stream can show a block's marker."""
    if TFRecord.recognises(head) or head.startswith(MARKER):
        return "none"
    found = sniff_compression(head)
    return "none" if found == "zlib" and head[:2].isascii() and is_text(head) else found


def _why_unreadable(head: bytes, name: str | None, format: str | None, compression: str) -> str | None:
    if name is not None and format not in (None, name):
        return f"a {FORMATS[name].TITLE} file, but format={format!r} was passed. Drop that argument"
    if name is not None:
        wrapped = compression != "none" and not FORMATS[name].STREAMS
        return f"a {FORMATS[name].TITLE} file inside {compression}. Unpack it first" if wrapped else None
    if (inner := _compression_of(head)) not in ("none", "zlib"):  # zlib's signature is too short to rely on
        return f"compressed twice, with {inner} and {compression}. Unpack it once"
    if what := foreign_format(head):
        return what
    return 'text, not a shard of records. If it is CSV, pass format="csv"' if is_text(head) or is_utf16(head) else None
