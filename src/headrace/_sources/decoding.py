"""Hands records to the decoders of their formats, and says where and why one does not fit."""

from functools import cached_property, partial
from typing import Any

import numpy as np

from headrace._errors import CorruptDataError, DataError, SchemaError
from headrace._features.base import BadRows
from headrace._formats.folder_columns import decoder_with_folders
from headrace._formats.format import Decoder, FileSet, Format
from headrace._order.rules import Rules
from headrace._records.refs import ROW_MASK, decode_by_owner, record_keys
from headrace._records.source import Decoded, RecordSet
from headrace._sources.memo import Memo
from headrace._sources.origins import decoder_with_origins
from headrace._sources.probe import Probe
from headrace._sources.unmatched import NameCheck
from headrace._types import Columns, Ints


class FileDecoder:
    def __init__(self, fileset: FileSet, probe: Probe, memo: Memo, *, inferred: bool, watch: bool) -> None:
        """With `watch`, it warns of the features that are left out."""
        self._fileset, self._probe, self._memo = fileset, probe, memo
        self._inferred, self._watch = inferred, watch
        self.numbers: Ints | None = None  # see `decoder_with_origins`

    def _decoder(self, format: Format) -> Decoder:
        def make() -> Decoder:
            of_format = format.decoder if format.TABULAR else partial(decoder_with_folders, format)
            decoder = decoder_with_origins(
                partial(of_format, watch=self._watch), self._fileset.features(), self.numbers
            )
            if not self._inferred:
                self._memo.once("warned", self._name_check.warn)
            return decoder

        return self._memo.once(format, make)

    @cached_property
    def _name_check(self) -> NameCheck:
        return NameCheck(
            self._fileset.features(), self._fileset.partitions, self._probe.small_samples, self._probe.large_samples
        )

    def row_bytes(self) -> float:
        def measure() -> float:
            self._fileset.features()
            samples = self._probe.small_samples()
            return next((self._decoder(format).row_bytes(records) for format, records in samples if len(records)), 1.0)

        return self._memo.once("row_bytes", measure)

    def any_fits(self, records: RecordSet) -> bool:
        """Whether any of the records fits the features."""
        step = max(int(Rules.UNIT_BYTES // max(self.row_bytes(), 1)), 1)
        units = (np.arange(start, min(start + step, len(records))) for start in range(0, len(records), step))
        return any((kept := self.decode_what_fits([records], unit, 0)[0].kept) is None or len(kept) for unit in units)

    def decode_what_fits(self, chunks: list[Any], refs: Ints, key: int) -> tuple[Decoded, list[DataError]]:
        kept, errors = None, []
        while True:
            live = refs if kept is None else refs[kept]
            try:
                columns, missed = self._decode_rows(chunks, live, key)
            except BadRows as bad:
                error = self._locate(bad, chunks, int(live[bad.rows[0]]))
                if not self._fileset.skip_damage:
                    raise error from None
                errors.append(error)
                kept = np.delete(np.arange(len(refs)) if kept is None else kept, bad.rows)
            else:
                notes = [f"{error} Passed over." for error in errors] + list(map(_missed_warning, missed))
                return Decoded(columns, kept, notes), errors

    def _decode_rows(self, chunks: list[Any], refs: Ints, key: int) -> tuple[Columns, list[str]]:
        def decode(format: Format, chunks: list[Any], refs: Ints) -> tuple[Columns, list[str]]:
            draw_keys = partial(record_keys, chunks, refs, key)
            return self._decoder(format).decode(chunks, refs, draw_keys, all_faults=self._fileset.skip_damage)

        if not chunks:
            return decode(self._probe.first_format(surveys=self._inferred), chunks, refs)
        if len(self._probe.formats) == 1:
            return decode(next(iter(self._probe.formats.values())), chunks, refs)
        owners = [self._probe.format_of(int(chunk.shards[0])) for chunk in chunks]
        return decode_by_owner(owners, chunks, refs, lambda owner, chunks, refs, _: decode(owner, chunks, refs))

    def _locate(self, bad: BadRows, chunks: list[RecordSet], ref: int) -> DataError:
        chunk, row = chunks[ref >> 32], ref & ROW_MASK
        shard, position = int(chunk.shards[row]), int(chunk.positions[row])
        format = self._probe.format_of(shard)
        place = format.place(shard, position, numbered=not self._fileset.skip_damage)
        subject = "the record" if bad.feature is None else f"feature {bad.feature!r}"
        inferred = self._inferred and not bad.corrupt
        note = " Its spec was inferred from a sample; pass your own in features=." if inferred else ""
        if bad.feature is not None and not (self._inferred or bad.corrupt):
            note = self._name_check.hint(bad.feature)
        error = CorruptDataError if bad.corrupt else SchemaError
        path, offset = self._fileset.files[shard].path, format.byte_offset(shard, position)
        return error(f"{place}: {subject} {bad.problem}{note}", path=path, offset=offset, feature=bad.feature)


def _missed_warning(name: str) -> str:
    return (
        f"Feature {name!r} was in none of the records sampled to infer the schema, so it is left out. "
        "To read it, declare it in features=."
    )
