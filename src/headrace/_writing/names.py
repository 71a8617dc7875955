"""What the shards of a path are called, and what its suffix says about them."""

import os
import re
from dataclasses import dataclass
from typing import Any

from headrace._errors import UsageError, check_choice, check_count
from headrace._ranks.detect import Ranks
from headrace._storage.listing import existing
from headrace._storage.locate import Locator
from headrace._storage.names import absolute, shard_paths
from headrace._storage.urls import parse_url
from headrace._writing.encoder import ENCODERS, load_encoder

_FORMATS = {".tfrecord": "tfrecord", ".tfrecords": "tfrecord", ".tfrec": "tfrecord", ".tfr": "tfrecord"}
_FORMATS |= {".parquet": "parquet", ".pq": "parquet", ".block": "block"}
_COMPRESSIONS = {".gz": "gzip", ".gzip": "gzip", ".zz": "zlib", ".zlib": "zlib", ".lzo": "lzop"}
# Parquet's own, and two that no format has: a file must not be named for a compression that it lacks.
_COMPRESSIONS |= {".snappy": "snappy", ".zst": "zstd", ".lz4": "lz4", ".br": "brotli", ".bz2": "bzip2", ".xz": "xz"}
_SPEC = re.compile(r"(?P<stem>.*)@(?P<count>\d+)(?P<suffix>\.[^@]*)?")


@dataclass(frozen=True, repr=False)
class Target:
    format: str
    compression: str
    folder: str  # empty, or ending in a slash
    names: list[str]
    query: str  # of a URL: it follows each name
    stem: str
    suffix: str
    is_folder: bool  # the user named only the folder
    all_names: list[str]  # of the whole set, which several ranks may write

    @property
    def paths(self) -> list[str]:
        return [self.folder + name + self.query for name in self.names]

    def anchored_paths(self) -> list[str]:
        """Shards are opened as records reach them, by when the current folder may have changed."""
        return self.paths if parse_url(self.folder) else list(map(absolute, self.paths))

    def shown(self, name: str | None = None) -> str:
        """The path of a name, or else one for all the shards, without the secrets of a URL."""
        every = self.names[0] if len(self.names) == 1 else f"{self.stem}@{len(self.all_names)}{self.suffix}"
        return f"{parse_url(self.folder) or self.folder}{name or every}"

    def check_no_strays(self, filesystem: Any) -> list[str]:
        """Returns the names of the files that would be replaced. Other shards of an earlier write are an error."""
        ours, found = set(self.all_names), existing(self.folder + self.query, filesystem)
        if strays := [name for name in found if self._is_kin(name) and name not in ours]:
            more = f" and {len(strays) - 1} more" if len(strays) > 1 else ""
            raise UsageError(
                f"{self.shown(strays[0])}{more}: left by a write with another number of shards or another suffix, and "
                "would be read together with the new ones. Delete the old files, or write under another name."
            )
        return [name for name in found if name in ours]

    def _is_kin(self, name: str) -> bool:
        # A user who names train.tfrecord and train.parquet means both. One who names only a folder means one dataset.
        suffix = _split(name)[1] if self.is_folder else self.suffix
        return bool(re.fullmatch(rf"{re.escape(self.stem)}(-\d+-of-\d+)?{re.escape(suffix)}", name))


def _split(name: str) -> tuple[str, str, str | None, str | None]:
    """A file name's stem, its known suffixes, and the format and the compression that they stand for."""
    stem, last = os.path.splitext(name)
    compression = _COMPRESSIONS.get(last.lower())
    stem = stem if compression else name
    shorter, last = os.path.splitext(stem)
    format = _FORMATS.get(last.lower())
    stem = shorter if format else stem
    return stem, name[len(stem) :], format, compression


def choose_target(
    path: Any,
    format: str | None,
    compression: str | None,
    shards: int,
    filesystem: Any,
    usual_format: str = "tfrecord",
    ranks: Ranks | None = None,
) -> Target:
    """With `ranks`, each of them writes `shards` of the files of one set."""
    rank, world = ranks[:2] if ranks else (0, 1)
    path, shards = os.fsdecode(path), check_count("shards", shards, 1)
    if not path:
        raise UsageError("The path to write to is empty.")
    query = ""
    if url := parse_url(path):
        path, query = path.removesuffix(url.query) + "/" * (not url.path), url.query
    store, key = Locator(filesystem).locate(path + query)
    if store is None and os.path.isdir(os.path.expanduser(key)):
        path = os.path.join(path, "")
    if url is None and filesystem is None:
        path = os.path.expanduser(path)
    name = path.rpartition("/")[2]
    folder = path.removesuffix(name)
    stem, suffix, named_format, named_compression = _split(name)
    if spec := _SPEC.fullmatch(name):
        total = check_count("shards", int(spec["count"]), 1)
        if shards != 1 and shards * world != total:
            raise UsageError(f"{name} asks for {total} shards, but shards is {shards}. Give only one of them.")
        if total % world:
            raise UsageError(f"{world} ranks cannot write equal parts of {name}. Use a multiple of {world} shards.")
        stem, suffix, shards = spec["stem"], spec["suffix"] or "", total // world
        named_format, named_compression = _split(stem + suffix)[2:]

    format = format or named_format or ("block" if "lzop" in (named_compression, compression) else usual_format)
    check_choice("format", format, ENCODERS)
    choices = load_encoder(format).compressions
    if compression is None:
        compression = named_compression or choices[0]
    elif isinstance(compression, str):
        compression = compression.lower() or "none"
    check_choice(f"The compression of {format} files", compression, choices)

    if not name:
        stem, suffix = "part", f".{format}"
        if format != "parquet":  # which is compressed inside
            suffix += next((key for key, each in _COMPRESSIONS.items() if each == compression), "")
    numbered = spec or ranks or shards > 1 or not name
    names = (shard_paths(f"{stem}@{shards * world}{suffix}") if numbered else None) or [name]
    return Target(format, compression, folder, names[rank * shards :][:shards], query, stem, suffix, not name, names)
