"""`hr.Origin`."""

from collections.abc import Sequence
from dataclasses import dataclass

from headrace._errors import UsageError
from headrace._features.base import DrawKeys, Request, Spec, Stored
from headrace._types import Columns


@dataclass(frozen=True, repr=False)
class Origin(Spec):
    """Where each record lies, as int64 `[B, 2]`: the index of its file in the dataset's `.files`, and its place there.

    The place is a row number in a columnar file, and otherwise a byte offset, counted after any decompression.
    """

    def _requests(self, name: str) -> list[Request]:
        return []

    def _build(self, name: str, stored: Sequence[Stored], draw_keys: DrawKeys) -> Columns:
        # A source of files makes this column itself.
        raise UsageError(f"Feature {name!r}: hr.Origin needs the files of an hr.dataset. Leave it out here.")
