"""What a disk and a store each provide to a listing. A key is a path in either."""

import re
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from headrace._storage.files import File
from headrace._storage.names import matches_glob

T = TypeVar("T")
R = TypeVar("R")

_ZEROS = "".join("0" if letter.isdigit() else letter for letter in map(chr, range(128)))  # faster than a dict
_UUID_SHAPE = re.compile(r"-[0a-f]{8}(?:-[0a-f]{4}){3}-[0a-f]{12}\b")
_ANY_UUID = "-xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx"


def shape_of(name: str) -> str:
    """The name with its digits and any UUID blanked. Many shards share one, so a rule is tried once for them all."""
    shape = name.translate(_ZEROS)
    return shape if len(shape) < len(_ANY_UUID) else _UUID_SHAPE.sub(_ANY_UUID, shape)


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
    _grouped: tuple[list[str], dict[tuple[str, str], list[str]]] = field(default_factory=lambda: ([], {}), repr=False)

    def below(self, key: str) -> str:
        return below(self.root or "", key)

    def by_shape(self) -> dict[tuple[str, str], list[str]]:
        """The keys, by the key of their folder and the shape of their name."""
        if self._grouped[0] != self.keys:
            groups = defaultdict(list)
            for key in self.keys:
                folder, _, name = key.rpartition("/")
                groups[folder, shape_of(name)].append(key)
            self._grouped = self.keys.copy(), groups
        return self._grouped[1]

    def by_folder(self) -> dict[str, list[str]]:
        """The keys, by the key of their folder."""
        folders = defaultdict[str, list[str]](list)
        for (folder, _), keys in self.by_shape().items():
            folders[folder] += keys
        return folders

    def without(self, keys: Collection[str]) -> list[str]:
        return [key for key in self.keys if key not in keys] if keys else self.keys

    def covers(self, key: str) -> bool:
        """Whether a file of this name would be found, if there were one."""
        if self.root is None or not is_within(self.root, key):
            return False
        name = self.below(key)
        return matches_glob(name.split("/"), list(self.glob)) and not (self.pattern and not self.pattern.search(name))


def name_of(key: str) -> str:
    return key.rpartition("/")[2]


# Some file systems give keys with a first slash that the folder lacks, or the other way round.
def below(folder: str, key: str) -> str:
    return key.lstrip("/")[len(folder.lstrip("/")) :].lstrip("/")


def is_within(folder: str, key: str) -> bool:
    return key.lstrip("/").startswith(f"{folder.strip('/')}/".lstrip("/"))
