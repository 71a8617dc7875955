"""What a disk and a store each provide to a listing. A key is a path in either."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from headrace._storage.files import File
from headrace._storage.names import matches_glob

T = TypeVar("T")
R = TypeVar("R")


class IncompleteWarning(UserWarning):
    """Some of the data is certainly missing. `headrace verify` fails for it."""


class Tree(ABC):
    @abstractmethod
    def search(self, key: str) -> "Found":
        """Expands a file, a folder, a glob or `name@N`."""

    @abstractmethod
    def file(self, key: str) -> File:
        """Raises `FileNotFoundError` if there is none."""

    @abstractmethod
    def inside(self, folder: str) -> list[str]:
        """The names of all that is directly in a folder. Empty if there is none, or it may not be listed."""

    def name(self, key: str) -> str:
        """What users see."""
        return key

    def map(self, function: Callable[[T], R], items: Sequence[T]) -> list[R]:
        """For calls that look into the tree. In a store they run at once."""
        return list(map(function, items))


@dataclass
class Found:
    """What one path stands for."""

    tree: Tree
    name: str  # the path, fit for messages
    keys: list[str]  # at first with side files, which may be left out only where they are hidden
    root: str | None = None  # the folder that was searched; None if the path named its files outright
    glob: Sequence[str] = ()  # the path's parts below `root`
    pattern: re.Pattern[str] | None = None

    def below(self, key: str) -> str:
        return below(self.root or "", key)

    def by_folder(self) -> dict[str, list[str]]:
        """The files' names, by the key of their folder."""
        folders: dict[str, list[str]] = {}
        for key in self.keys:
            folder, _, name = key.rpartition("/")
            folders.setdefault(folder, []).append(name)
        return folders

    def covers(self, key: str) -> bool:
        """Whether a file of this name would be found, if there were one."""
        if self.root is None or not is_within(self.root, key):
            return False
        name = self.below(key)
        return matches_glob(name.split("/"), list(self.glob)) and not (self.pattern and not self.pattern.search(name))


# Some file systems give keys with a first slash that the folder lacks, or the other way round.
def below(folder: str, key: str) -> str:
    return key.lstrip("/")[len(folder.lstrip("/")) :].lstrip("/")


def is_within(folder: str, key: str) -> bool:
    return key.lstrip("/").startswith(f"{folder.strip('/')}/".lstrip("/"))
