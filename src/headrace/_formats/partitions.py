"""Hive partition folders, such as `day=2024-05-01/`, as columns."""

import os
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any
from urllib.parse import unquote

from headrace._features.dtypes import is_float
from headrace._storage.files import File

_NULL = "__HIVE_DEFAULT_PARTITION__"
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")  # "007" is a code, which must not lose its zeros


def _folders(parts: list[str]) -> list[str]:
    return [part for part in parts if part.find("=") > 0]


def _values_in(folders: list[str]) -> dict[str, str | None]:
    pairs = (folder.partition("=") for folder in folders)
    return {unquote(name): None if value == _NULL else unquote(value) for name, _, value in pairs}


class Partitions:
    def __init__(self, files: Sequence[File], given: Sequence[str]) -> None:
        self._files, self._given = files, given

    def _folders_of(self, shard: int) -> list[str]:
        return _folders(self._files[shard].path.split("/")[:-1])

    def of(self, shard: int) -> dict[str, str | None]:
        return _values_in(self._folders_of(shard))

    @cached_property
    def _outside(self) -> set[str]:
        """Folders that every given path names are where the dataset lies, and not a part of it."""
        paths = [path.partition("?")[0] if "://" in path else os.path.abspath(path) for path in self._given]
        return set.intersection(*(set(_folders(path.split("/"))) for path in paths)) if paths else set()

    @cached_property
    def _pairs(self) -> list[tuple[str, str | None]]:
        folders = {
            each for shard, file in enumerate(self._files) if "=" in file.path for each in self._folders_of(shard)
        }
        return [pair for folder in folders for pair in _values_in([folder]).items()]

    @cached_property
    def names(self) -> set[str]:
        """Of the columns that any file's folders give."""
        return {name for name, _ in self._pairs}

    @cached_property
    def _textual(self) -> set[str]:
        """A column holds integers only if it does in the paths of all files."""
        return {name for name, value in self._pairs if value is not None and not _INTEGER.fullmatch(value)}

    @cached_property
    def incomplete(self) -> frozenset[str]:
        """The columns that some files have no value for."""
        every = map(self.of, range(len(self._files) if self.names else 0))
        return frozenset(name for values in every for name in self.names if values.get(name) is None)

    def is_everywhere(self, name: str) -> bool:
        """Whether every file lies in a folder of that name, be its value null."""
        return name in self.names and name not in self._lacking

    @cached_property
    def _lacking(self) -> set[str]:
        return {name for shard in range(len(self._files)) for name in self.names - self.of(shard).keys()}

    def dtype(self, name: str) -> str:
        return "bytes" if name in self._textual else "int64"

    def names_inside(self, shard: int) -> list[str]:
        return list(_values_in([folder for folder in self._folders_of(shard) if folder not in self._outside]))

    def _type(self, name: str) -> Any:
        import pyarrow as pa

        return pa.string() if name in self._textual else pa.int64()

    def add_fields(self, schema: Any, shard: int, asked: Collection[str]) -> Any:
        """A column of the file itself hides a folder of the same name."""
        import pyarrow as pa

        inside = self.names_inside(shard)
        for name in self.of(shard):
            if (name in inside or name in asked) and name not in schema.names:
                schema = schema.append(pa.field(name, self._type(name)))
        return schema

    def scalar(self, name: str, text: str | None, dtype: str | None) -> Any:
        """The text as the kind of value that a spec asks for. What cannot be one stays text, and is refused later."""
        import pyarrow as pa

        if dtype is None:
            types = [self._type(name)]
        elif dtype.startswith("datetime"):
            types = [pa.date32(), pa.timestamp("us"), pa.timestamp("us", "UTC")]
        else:
            types = [] if dtype == "bytes" else [pa.int64(), pa.float64() if is_float(dtype) else pa.bool_()]
        scalar = pa.scalar(text, pa.string())
        for type in types:
            with suppress(pa.ArrowInvalid):
                return scalar.cast(type)
        return scalar
