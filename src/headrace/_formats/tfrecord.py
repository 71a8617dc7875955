"""The TFRecord format."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from time import perf_counter

import numpy as np

from headrace import _limits, _native
from headrace._decoders.example import ExampleDecoder
from headrace._decoders.serialized import decoder_for
from headrace._errors import SchemaError
from headrace._features.infer import Features, Wanted, resolve_features
from headrace._features.survey import Survey, survey_examples
from headrace._formats.container import Damage, Scanned
from headrace._formats.format import Decoder, FileSet
from headrace._formats.guessing import GuessingContainer, Range, RangesRead
from headrace._formats.reader import Input, for_kernel, reading
from headrace._native import tfrecord as kernel
from headrace._native.tfrecord import DamageKind
from headrace._records.source import Chunk, RecordSet, Span
from headrace._storage.files import File
from headrace._types import Json
from headrace._workers.meter import charge

_FRAMING = 16
_STRICT_GAP = 1 << 20  # where damage is an error anyway, sampling and walking do not look far past it
_RECORDS_PAST_RANGE, _MOST_BYTES_PAST_RANGE = 11, 2 << 20  # its last record, and those that confirm a guess
_PROBLEMS = {
    DamageKind.BAD_HEADER: "the checksum of the record's length is wrong",
    DamageKind.BAD_PAYLOAD: "the checksum of the record's data is wrong",
    DamageKind.TRUNCATED: "the file is truncated inside this record",
}
_UNRECOGNISED = (
    "the file does not start like any format or compression that can be read. If it is not data, leave it out with "
    "pattern=; if you passed compression= or format=, check them"
)


class TFRecord(GuessingContainer):
    TITLE, RECORDS = "TFRecord", "TFRecords"

    def __init__(self, fileset: FileSet) -> None:
        super().__init__(fileset)
        self._bounds = _limits.RECORD_BYTES.value, _limits.GAP_BYTES.value if fileset.skip_damage else _STRICT_GAP
        self._slack = 4096
        self.margins = 0, self._slack + 1024

    @staticmethod
    def recognises(head: bytes) -> bool:
        return kernel.is_header(head)

    def sample(self, shard: int, size: int) -> RecordSet:
        if self.cuttable(shard):
            return self.read_ranges([(shard, 0, size, 0)], [self.fileset.files[shard]], skip=True).records
        return next(self.scan_file(shard, size))

    def weigh(self, sample: Sequence[_native.Records]) -> tuple[int, bytes]:
        count = sum(map(len, sample))
        weight = _FRAMING + sum(int(records.offsets[-1]) for records in sample) // max(count, 1)
        # Enough to finish a range's last record, and for small records to check the eight after it.
        self._slack = max(min(10 * weight, 16 << 10), min(weight, 64 << 10), 1024)
        self.margins = 0, self._slack + min(_RECORDS_PAST_RANGE * weight, _MOST_BYTES_PAST_RANGE) + 1024
        self.nested = any(map(kernel.embeds_records, sample))
        digest = hashlib.blake2b(digest_size=8)
        for records in sample:
            digest.update(records.offsets.data)
            digest.update(_native.gather_records([records], np.arange(min(len(records), 4)))[0][:4096].data)
        return weight, digest.digest()

    def survey(self, records: _native.Records, *, ranges: bool = False) -> Survey:
        return survey_examples(records, ranges=ranges)

    def resolve(self, wanted: Wanted, survey: Callable[[], Survey]) -> Features:
        def survey_of_examples() -> Survey:
            found = survey()
            # A few are damage, which is reported when they are reached.
            odd_file = None if self.fileset.skip_damage else found.foreign_file
            if foreign := (found.first_foreign if 2 * found.foreign > found.records else odd_file):
                shard, position = foreign
                raise SchemaError(
                    f"{self.place(shard, position)}: the records are not Examples or SequenceExamples. Read their "
                    "bytes with .records(), or with features=hr.Raw(), or leave the file out with pattern=.",
                    path=self.fileset.files[shard].path,
                    offset=position,
                )
            return found

        return resolve_features(wanted, survey_of_examples)

    def decoder(self, features: Features, *, watch: bool) -> Decoder:
        return decoder_for(features, ExampleDecoder, watch=watch)

    def scan(self, span: Span, data: Input, mark: Json, *, skip: bool, size: int) -> Iterator[Scanned]:
        stream, ended = kernel.TFRecordStream(data.readinto, span.shard, skip, *self._bounds), False
        while not ended:
            records, damage, ended = stream.next(size)
            yield Scanned(Chunk(records), self._worded(damage))

    def read_ranges(
        self, ranges: Sequence[Range], files: Sequence[File], *, skip: bool, horizon: int = 0
    ) -> RangesRead:
        requests = [(for_kernel(file), file.size, *each) for file, each in zip(files, ranges, strict=True)]
        began = perf_counter()
        with reading():
            records, damage, done, verdict, end, waited = kernel.read_ranges(
                requests, horizon, self._slack, skip, *self._bounds
            )
        charge("storage", waited)
        charge("checksum", perf_counter() - began - waited)
        return RangesRead(records, self._worded(damage), done, verdict, end)

    def _worded(self, found: list[tuple[DamageKind, int, int]]) -> list[Damage]:
        damage: list[Damage] = []
        for kind, shard, position in found:
            if kind is DamageKind.TOO_LARGE:
                damage.append(Damage.too_large(shard, position))
            elif kind is not DamageKind.LONG_GAP:
                problem = _UNRECOGNISED if (kind, position) == (DamageKind.BAD_HEADER, 0) else _PROBLEMS[kind]
                damage.append(Damage(shard, position, problem, truncated=kind is DamageKind.TRUNCATED))
            elif self.fileset.skip_damage:
                problem = f"too many bytes with no record in them follow the damage here. {_limits.GAP_BYTES.advice}"
                damage.append(Damage(shard, position, problem, refused=True))
            else:  # the search was cut short, since the damage before it is an error anyway
                problem = f'{damage[-1].problem}. Restore the file, or pass on_corrupt="skip" to read past the damage.'
                damage[-1] = damage[-1]._replace(problem=problem, refused=True)
        return damage
