"""Tells a file's format and compression from its content."""

from headrace._formats.block import Block
from headrace._formats.format import Encoding, Format
from headrace._formats.parquet import Parquet
from headrace._formats.tfrecord import TFRecord
from headrace._storage.compression import open_stream, sniff_compression
from headrace._storage.files import File

FORMATS: dict[str, type[Format]] = {
    "tfrecord": TFRecord,
    "parquet": Parquet,
    "block": Block,
}

_HEAD = 32


def detect(file: File, format: str | None, compression: str | None) -> Encoding:
    """What was given is taken on trust. A file that nothing recognises is left for TFRecord's reader to report."""
    if format is not None and compression is not None:
        return Encoding(format, compression)
    head = file.read(0, _HEAD)
    if compression is None:
        compression = "none" if _recognise(head) else sniff_compression(head)
    if format is None and compression != "none":
        buffer = bytearray(_HEAD)
        head = bytes(buffer[: open_stream(file, compression).read_into(0, memoryview(buffer))])
    return Encoding(format or _recognise(head) or "tfrecord", compression)


def _recognise(head: bytes) -> str | None:
    return next((name for name, format in FORMATS.items() if format.recognises(head)), None)
