"""What each file format provides to `FileSource`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol

from headrace._errors import CorruptDataError
from headrace._features.base import DrawKeys
from headrace._features.infer import Features, Wanted
from headrace._features.survey import Survey
from headrace._formats.csv_options import CSV
from headrace._formats.partitions import Partitions
from headrace._records.source import Chunk, Extent, RecordSet, Span
from headrace._storage.files import File
from headrace._types import Columns, Ints, Json

if TYPE_CHECKING:
    from headrace._formats.condition import Condition


class Encoding(NamedTuple):
    format: str
    compression: str
    what: str = ""  # of a file that cannot be read: what it is instead, and what to do
    guessed: bool = False  # the file showed no sign of its format, as when it is empty or damaged


@dataclass
class FileSet:
    """A dataset's files, with what is known of each. Shard i is `files[i]`."""

    files: Sequence[File]
    skip_damage: bool
    encodings: dict[int, Encoding] = field(default_factory=dict)  # filled before a format is asked about a file
    given: Sequence[str] = ()  # the paths that the files were listed from
    as_stored: bool = False  # a format with types of its own keeps them for inferred features, nulls and all
    features: Callable[[], Features] = dict  # resolves them. `extents`, `sample` and `survey` must not call it.
    sampled: Callable[[], list[int]] = list  # the files that features are inferred from, with their encodings filled
    surveyed: bool = False  # the survey that `resolve` is given has been made, and its nulls must be accepted
    csv: CSV = field(default_factory=CSV)
    named: Collection[str] = ()  # the stored names that the user gave, which are known before any feature is inferred
    where: Condition | None = None

    @property
    def tested(self) -> list[str]:
        """The columns that must be read for `where`, whether or not they are features."""
        return [] if self.where is None else self.where.columns

    @cached_property
    def partitions(self) -> Partitions:
        return Partitions(self.files, self.given)


class Decoder(Protocol):
    def decode(
        self, chunks: list[Any], refs: Ints, draw_keys: DrawKeys, *, all_faults: bool = False
    ) -> tuple[Columns, list[str]]:
        """The columns, and the names of any features that were met but are watched for. Raises `BadRows`."""

    def row_bytes(self, sample: Any) -> float: ...


class Format(ABC):
    """Reads the files of one format in one dataset."""

    TITLE: ClassVar[str]  # for messages
    TABULAR: ClassVar[bool] = False  # it is decoded through Arrow: it has types of its own, and adds partition columns

    def __init__(self, fileset: FileSet) -> None:
        self.fileset = fileset

    @staticmethod
    @abstractmethod
    def recognises(head: bytes) -> bool:
        """Whether a file's first (decompressed) bytes are of this format."""

    @staticmethod
    def objection(head: bytes, compression: str) -> str | None:
        """What a file of this format is, and what to do, if it still cannot be read."""
        return None

    @abstractmethod
    def extents(self, shard: int) -> list[Extent]: ...

    @abstractmethod
    def read(self, spans: Sequence[Span], mark: Json, grain: int) -> Iterator[Chunk]: ...

    @abstractmethod
    def sample(self, shard: int, size: int) -> RecordSet:
        """The records in about the first `size` bytes, and at least one if there is any. Ignores damage."""

    @abstractmethod
    def weigh(self, sample: Sequence[Any]) -> tuple[int, bytes]:
        """The mean weight of a record, and a digest of the content, from one sample for each of a few files.

        It is called before any span is read.
        """

    def open_bytes(self, sample: Sequence[Any]) -> int:
        """The memory that the reader of one extent holds, if that is much. `sample` is as for `weigh`."""
        return 0

    @abstractmethod
    def survey(self, records: Any, *, ranges: bool = False) -> Survey: ...

    def outline(self, sample: Any) -> Survey:
        """A survey of which only the names count. A format that has a schema need read no values for it."""
        return self.survey(sample)

    @abstractmethod
    def resolve(self, wanted: Wanted, survey: Callable[[], Survey]) -> Features:
        """The specs to decode with."""

    @abstractmethod
    def decoder(self, features: Features, *, watch: bool) -> Decoder:
        """With `watch`, it reports the features that `features` leaves out."""

    @abstractmethod
    def record_number(self, shard: int, position: int) -> int | None:
        """How many records come before a position, for a message. None if that would take long to find."""

    def place(self, shard: int, position: int, *, numbered: bool = True) -> str:
        """Where a record lies, to begin a message."""
        inflated = " after decompression" if self.fileset.encodings[shard].compression != "none" else ""
        number = self.record_number(shard, position) if numbered else None
        byte = f"byte {position}{inflated}"
        return f"{self.fileset.files[shard].path}, " + (byte if number is None else f"record {number} ({byte})")

    def byte_offset(self, shard: int, position: int) -> int:
        """Where in its file a record lies, as nearly as the format can say."""
        return position

    def damaged(self, shard: int, position: int, problem: str) -> CorruptDataError:
        """The error for damage to the container, whose message is also the warning when it is passed over."""
        skip = self.fileset.skip_damage
        advice = "Passed over." if skip else 'Restore the file, or pass on_corrupt="skip" to read past the damage.'
        message = f"{self.place(shard, position, numbered=not skip)}: {problem}. {advice}"
        return CorruptDataError(message, path=self.fileset.files[shard].path, offset=self.byte_offset(shard, position))
