"""Arrow IPC files and streams, and tables in memory. A record's position is its row number."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from headrace._errors import SchemaError
from headrace._features.infer import Features, Wanted, resolve_features
from headrace._features.survey import Survey, combine
from headrace._formats.format import Decoder, FileSet, Format
from headrace._records.source import Chunk, Extent, Span
from headrace._types import Json

if TYPE_CHECKING:  # these import pyarrow
    from headrace._formats.arrow.reader import FirstRows

FILE_MAGIC = b"ARROW1\0\0"

_LEAST_ROW_BYTES = 32  # the loader keeps about this much for each row, however narrow


class ArrowFormat(Format):
    TITLE, TABULAR = "Arrow", True

    def __init__(self, fileset: FileSet) -> None:
        from headrace._formats.arrow.reader import ArrowReader

        super().__init__(fileset)
        self._reader = ArrowReader(fileset, self.damaged)

    @staticmethod
    def recognises(head: bytes) -> bool:
        """A stream starts with a marker, the length of its schema, and the short way to the root of that."""
        is_stream = head[:4] == b"\xff" * 4 and len(head) >= 12 and 0 < int.from_bytes(head[8:12], "little") <= 64
        return is_stream or head.startswith(FILE_MAGIC)

    @staticmethod
    def objection(head: bytes, compression: str) -> str | None:
        wrapped = head.startswith(FILE_MAGIC) and compression != "none"
        return f"an Arrow file inside {compression}. Unpack it first" if wrapped else None

    def extents(self, shard: int) -> list[Extent]:
        return self._reader.batches(shard).extents

    def read(self, spans: Sequence[Span], mark: Json, grain: int) -> Iterator[Chunk]:
        for span in spans:
            yield from self._reader.read(span)

    def sample(self, shard: int, size: int) -> Any:
        return self._reader.sample(shard, size)

    def weigh(self, sample: Sequence[FirstRows]) -> tuple[int, bytes]:
        # Windows end by the sizes of the columns read, so an order holds only for those columns.
        digest, tables = hashlib.blake2b(digest_size=8), [table for each in sample for table in each.read()]
        for table in tables:
            digest.update(repr(table.batch.schema.names).encode() + table.offsets.tobytes())
        if any(self.extents(each.shard)[0].cuttable for each in sample):  # a table in memory is measured in rows
            return 1, digest.digest()
        size = sum(int(table.offsets[-1]) for table in tables) // max(sum(map(len, tables)), 1)
        return max(size, _LEAST_ROW_BYTES), digest.digest()

    def open_bytes(self, sample: Sequence[FirstRows]) -> int:
        return max(each.batch_bytes for each in sample)

    def survey(self, records: Any, *, ranges: bool = False) -> Survey:
        from headrace._decoders.arrow.survey import survey_table
        from headrace._formats.arrow.reader import FirstRows

        tables = records.read(every_column=True) if isinstance(records, FirstRows) else [records]
        return combine(survey_table(table, ranges=ranges) for table in tables)

    def resolve(self, wanted: Wanted, survey: Callable[[], Survey]) -> Features:
        from headrace._decoders.arrow.infer import Nulls, infer_from_schemas, nulls_in

        if not (wanted is None or isinstance(wanted, list)):
            return resolve_features(wanted, survey)
        fileset, schemas = self.fileset, self._reader.schemas(self.fileset.sampled(), wanted)
        nulls = None if fileset.as_stored else nulls_in(survey()) | Nulls(fileset.partitions.incomplete)
        return infer_from_schemas(schemas, wanted, as_stored=fileset.as_stored, nulls=nulls)

    def decoder(self, features: Features, *, watch: bool) -> Decoder:
        from headrace._decoders.arrow.decoder import TableDecoder

        if not isinstance(features, dict):
            raise SchemaError(
                f"Arrow data holds columns and not serialized records, so {features!r} and .records() do not apply. "
                "Use .rows(), or name columns in features=."
            )
        return TableDecoder(features, watch=watch)

    def record_number(self, shard: int, position: int) -> int:
        return position

    def place(self, shard: int, position: int, *, numbered: bool = True) -> str:
        return f"{self.fileset.files[shard].path}, row {position}"
