"""The Parquet format. A record's position is its row number in the file.

The modules below import pyarrow, so they load when the first Parquet file is met.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from headrace._errors import CorruptDataError, SchemaError
from headrace._features.infer import Features, Wanted, resolve_features
from headrace._features.survey import Seen, Survey, combine
from headrace._formats.format import Decoder, FileSet, Format
from headrace._records.source import Chunk, Extent, Span
from headrace._types import Json
from headrace._workers.cpus import parallel_map, serial_map

if TYPE_CHECKING:
    from headrace._decoders.arrow.table import Table
    from headrace._formats.parquet.footer import Problem
    from headrace._formats.parquet.reader import Sample

_LEAST_ROW_BYTES = 32  # the loader keeps about this much for each row, however narrow
_LONG_FOOTER_BYTES = 256 << 10  # shorter ones are parsed sooner than threads start


class Parquet(Format):
    TITLE = "Parquet"
    TABULAR = True

    def __init__(self, fileset: FileSet) -> None:
        from headrace._formats.parquet.reader import Reader

        super().__init__(fileset)
        self._reader = Reader(fileset, self._refusal)

    @staticmethod
    def recognises(head: bytes) -> bool:
        return head.startswith((b"PAR1", b"PARE"))

    @staticmethod
    def objection(head: bytes, compression: str) -> str | None:
        return None if compression == "none" else f"a Parquet file inside {compression}. Unpack it first"

    def extents(self, shard: int) -> list[Extent]:
        return self._reader.footers.of(shard).extents

    def read(self, spans: Sequence[Span], mark: Json, grain: int) -> Iterator[Chunk]:
        return self._reader.read(spans[0].shard, spans[0].start, alone=spans[0].ordered_until > 0)

    def sample(self, shard: int, size: int) -> Any:
        return self._reader.sample(shard, size)

    def weigh(self, sample: Sequence[Sample]) -> tuple[int, bytes]:
        # Windows end by the sizes of the columns read, so an order holds only for those columns.
        digest = hashlib.blake2b(digest_size=8)
        for each in sample:
            digest.update(each.footer.digest + repr(self._reader.selection(each.footer).leaves).encode())
        # What a row takes in the file says little of its memory, which is what windows are sized by.
        sizes = [self._reader.selection(each.footer).row_bytes(each.footer) for each in sample if each.footer.groups]
        return max([*sizes, _LEAST_ROW_BYTES]), digest.digest()

    def open_bytes(self, sample: Sequence[Sample]) -> int:
        footers = [each.footer for each in sample if each.footer.groups]
        return max((self._reader.selection(footer).open_bytes(footer) for footer in footers), default=0)

    def survey(self, records: Sample | Table, *, ranges: bool = False) -> Survey:
        from headrace._decoders.arrow.survey import survey_table
        from headrace._decoders.arrow.table import Table

        tables = [records] if isinstance(records, Table) else records.read(every_column=True)
        return combine(survey_table(table, ranges=ranges) for table in tables)

    def outline(self, sample: Sample) -> Survey:
        from headrace._decoders.arrow.leaves import by_name, leaves_of

        seen = Seen(frozenset(), sample.footer.rows, 0, 0)
        return Survey(sample.footer.rows, dict.fromkeys(by_name(leaves_of(sample.footer.schema)), seen))

    def resolve(self, wanted: Wanted, survey: Callable[[], Survey]) -> Features:
        from headrace._decoders.arrow.infer import nulls_in
        from headrace._formats.parquet.inference import Inference

        fileset, reader = self.fileset, self._reader
        shards = fileset.sampled() if wanted is None or isinstance(wanted, list) else []
        if not shards or any(fileset.encodings[shard].format != "parquet" for shard in shards):
            return resolve_features(wanted, survey)
        assert wanted is None or isinstance(wanted, list)
        remote = fileset.files[shards[0]].remote
        if remote or reader.footers.of(shards[0]).size > _LONG_FOOTER_BYTES:
            footers = parallel_map(reader.footers.of, shards, waits=remote)
        else:
            footers = serial_map(reader.footers.of, shards)
        sound = {shard: footer for shard, footer in zip(shards, footers, strict=True) if footer.problem is None}
        if not sound and not fileset.skip_damage and footers[0].problem is not None:
            raise self._refusal(shards[0], 0, footers[0].problem)
        return Inference(fileset, reader, sound, wanted).specs(nulls_in(survey()) if fileset.surveyed else None)

    def decoder(self, features: Features, *, watch: bool) -> Decoder:
        from headrace._decoders.arrow.decoder import TableDecoder

        if not isinstance(features, dict):
            path = self.fileset.files[
                min(s for s, e in [*self.fileset.encodings.items()] if e.format == "parquet")
            ].path
            raise SchemaError(
                f"{path} is a Parquet file, which holds columns and not serialized records, so {features!r} and "
                ".records() do not apply. Use .rows(), or name columns in features=.",
                path=path,
            )
        return TableDecoder(features, watch=watch)

    def _refusal(self, shard: int, position: int, problem: Problem) -> CorruptDataError:
        if problem.remedy is None:
            return self.damaged(shard, position, problem.text)
        advice = "Passed over" if self.fileset.skip_damage else problem.remedy
        path, offset = self.fileset.files[shard].path, self.byte_offset(shard, position)
        return CorruptDataError(f"{self.place(shard, position)}: {problem.text}. {advice}.", path=path, offset=offset)

    def record_number(self, shard: int, position: int) -> int:
        return position

    def byte_offset(self, shard: int, position: int) -> int:
        footer = self._reader.footers.of(shard)
        return footer.group_holding(position).offset if footer.groups else 0

    def place(self, shard: int, position: int, *, numbered: bool = True) -> str:
        footer, path = self._reader.footers.of(shard), self.fileset.files[shard].path
        if not footer.groups:
            return path
        group = footer.group_holding(position)
        return f"{path}, row {position} (row group {group.number}, which starts at byte {group.offset})"
