"""Files that are sound, but of a kind that cannot be read. Reading one says what it is."""

from collections.abc import Iterator, Sequence

import numpy as np

from headrace import _native
from headrace._errors import CorruptDataError
from headrace._formats.tfrecord import TFRecord
from headrace._records.source import Chunk, Span
from headrace._types import Json

STRAY = "stray"


def no_records() -> _native.Records:
    return _native.copy_records(b"", np.zeros(1, np.int64))


class Stray(TFRecord):
    """Stored states count such a file as a TFRecord file without records, so it is cut and weighed as one."""

    def read(self, spans: Sequence[Span], mark: Json, grain: int) -> Iterator[Chunk]:
        for shard, start, *_ in spans:
            path, what = self.fileset.files[shard].path, self.fileset.encodings[shard].what
            problem = f"{path}: the file is {what}"
            if not self.fileset.skip_damage:
                raise CorruptDataError(f"{problem}, or leave it out with pattern=.", path=path, offset=0)
            yield Chunk(no_records(), damage=[] if start else [f"{problem}. Passed over."])

    def sample(self, shard: int, size: int) -> _native.Records:
        return no_records()
