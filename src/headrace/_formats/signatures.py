"""Names the files that cannot be read, from their first bytes, so that they are not mistaken for damaged ones."""

import codecs
import re

_CONVERT = "which Headrace does not read. Convert it to Parquet"
_UNPACK = "Unpack it first"
_FOLDER = "not a shard of records. Pack such files into tar shards"

# Each is what the file is, and what to do. Patterns are matched at its start.
_TEXT = {
    rb"version https://(git-lfs|hawser)\.github\.com/spec/": "a Git LFS pointer, not the data. Run git lfs pull",
    rb"[./]*(git/)?annex/objects/": "a git-annex pointer, not the data. Run git annex get",
    rb"# xet version \d": "a Xet pointer, not the data. Fetch it with git-xet",
    rb"(?i)\s*<(!doctype html|html)": "a web page, such as a failed download leaves. Download it again",
    rb"\s*<\?xml ": "XML, such as a store's answer to a failed download. Download it again",
}
_BINARY = {
    rb"\x83\xaf\x70\xd1\x0d\x88\x4a\x3f": f"an ArrayRecord or Riegeli file, {_CONVERT} or TFRecord",
    rb"Obj\x01": f"an Avro file, {_CONVERT}",
    rb"ORC": f"an ORC file, {_CONVERT}",
    rb"SEQ[\x04-\x06]": f"a Hadoop SequenceFile, {_CONVERT}",
    rb"\x89HDF\r\n": f"an HDF5 file, {_CONVERT}",
    rb"\x93NUMPY": f"a NumPy array, {_CONVERT}",
    rb"FEA1": f"a Feather file of version 1, {_CONVERT}",
    rb"VTXF": f"a Vortex file, {_CONVERT}",
    rb"SQLite format 3\0": f"an SQLite database, {_CONVERT}",
    rb".{8}DUCK": f"a DuckDB database, {_CONVERT}",
    rb".{16}\xde\xc0\xef\xbe": f"an LMDB database, {_CONVERT}",
    rb"\x0a\x23\xd7\xce": f"an MXNet RecordIO file, {_CONVERT}",
    rb".{4}\0{4}\{\"": f"a safetensors file, {_CONVERT}",
    rb"\x80[\x04\x05]\x95|\x80[\x02\x03][c}\](]": f"a Python pickle, {_CONVERT}",
    rb"%PDF-": f"a PDF document, {_FOLDER}",
    rb"\xd0\xcf\x11\xe0": "an Excel or other Office file. Save it as CSV",
    rb"PK\x03\x04.*(\[Content_Types\]|xl/|docProps/)": "an Excel or other Office file. Save it as CSV",
    rb"PK\x03\x04": f"a zip archive. {_UNPACK}",
    rb"7z\xbc\xaf\x27\x1c": f"a 7z archive. {_UNPACK}",
    rb"Rar!\x1a\x07": f"a RAR archive. {_UNPACK}",
    rb"LZIP\x01": f"compressed with lzip. {_UNPACK}",
    rb"\x1f\x9d[\x8c-\x90]": f"compressed with compress (.Z). {_UNPACK}",
    rb"\x5d\0\0.{2}\xff{8}": f"compressed with LZMA. {_UNPACK}",
    rb"-----BEGIN PGP|age-encryption\.org/|Salted__": "encrypted. Decrypt it first",
    rb"\xff\xd8\xff[\xc0-\xef]": f"a JPEG image, {_FOLDER}",
    rb"\x89PNG\r\n": f"a PNG image, {_FOLDER}",
    rb"RIFF.{4}WEBP": f"a WebP image, {_FOLDER}",
    rb"GIF8[79]a": f"a GIF image, {_FOLDER}",
    rb"II\*\0|MM\0\*": f"a TIFF image, {_FOLDER}",
    rb"RIFF.{4}WAVE|fLaC|OggS|ID3[\x02-\x04]": f"a sound file, {_FOLDER}",
    rb".{4}ftyp|\x1a\x45\xdf\xa3|RIFF.{4}AVI ": f"a video, {_FOLDER}",
}
_CONTROL = re.compile(rb"[\0-\x08\x0e-\x19\x1c\x1d]")  # not those that some tools end lines or cells with
_SHORTEST_TEXT = 4  # a TFRecord file that is cut shorter may well look like text


def is_utf16(head: bytes) -> bool:
    return head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) and is_text(head[2:].replace(b"\0", b""))


def is_text(head: bytes) -> bool:
    """In UTF-8, or any other encoding that extends ASCII."""
    return len(head) >= _SHORTEST_TEXT and not _CONTROL.search(head)


def foreign_format(head: bytes) -> str | None:
    """What a file is, with advice, if it has the signature of something that cannot be read."""
    known = _TEXT if is_text(head) else _BINARY
    return next((what for pattern, what in known.items() if re.match(pattern, head, re.DOTALL)), None)
