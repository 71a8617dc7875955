"""A folder, local or remote, whose side files are read by name."""

import json
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from headrace._errors import CorruptDataError
from headrace._storage.files import File
from headrace._storage.urls import parse_url
from headrace._types import Json

Lister = Callable[..., Sequence[File]]  # `list_files`, with the dataset's options


@dataclass(frozen=True)
class Folder:
    given: Any
    list_files: Lister

    def __str__(self) -> str:
        """Without the secrets of a URL."""
        return str(parse_url(os.fsdecode(self.given)) or os.fsdecode(self.given))

    def path(self, name: str) -> str:
        given = os.fsdecode(self.given)
        folder, mark, query = given.partition("?") if "://" in given else (given, "", "")
        return f"{folder.rstrip('/')}/{name}{mark}{query}"

    def child(self, name: str) -> "Folder":
        return replace(self, given=self.path(name))

    def files(self, names: list[str]) -> Sequence[File]:
        return self.list_files(list(map(self.path, names)), allow_empty=not names)

    def load(self, name: str) -> Json:
        """A JSON file's content. None if there is no such file."""
        try:
            (file,) = self.files([name])
        except (FileNotFoundError, NotADirectoryError):
            return None
        try:
            return json.loads(file.read(0, file.size))
        except ValueError as error:
            raise CorruptDataError(f"{file.path}: the file is not valid JSON ({error}).", path=file.path) from None
