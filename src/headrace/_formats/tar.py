"""WebDataset's tar shards. A record is a sample: the neighbouring members whose names have one key."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from headrace import _native
from headrace._features.base import Spec
from headrace._features.survey import Survey
from headrace._formats.framed import Framed
from headrace._formats.parsed import ParsedFormat
from headrace._formats.reader import Input
from headrace._limits import RECORD_BYTES
from headrace._native import framing
from headrace._records.source import RecordSet
from headrace._storage.files import File

if TYPE_CHECKING:
    from headrace._decoders.parsed.decoder import Parser
    from headrace._decoders.parsed.shape import Shape

_BLOCK = 512


def _embeds_archive(records: _native.Records) -> bool:
    return framing.embeds_archive([records], np.arange(len(records)))


class Tar(ParsedFormat):
    TITLE, RECORDS = "tar", "tar members"

    @staticmethod
    def recognises(head: bytes) -> bool:
        """The magic is proof enough, so that a file whose first header is damaged still gets the right error."""
        return framing.is_tar_header(head) or head[257:262] == b"ustar"

    def frame(self, shard: int, data: memoryview, position: int, stop: int, at_end: bool) -> Framed:
        return framing.split_samples(data, shard, position, stop, at_end)

    def guess(self, shard: int, file: File, start: int, stop: int, horizon: int) -> int | None:
        """A sample starts where the key changes, so this must look back to the member before."""
        back, end = max(self.margins[0], _BLOCK), max(stop, start + horizon) + 2 * _BLOCK
        while back <= RECORD_BYTES.value:
            low = max(start - back, 0) // _BLOCK * _BLOCK
            found = framing.guess_sample(Input(file, low).read(end - low), low, start, stop)
            if found != framing.LOOK_FURTHER_BACK or not low:
                return None if found < 0 else found
            back *= 4
        return None

    def misleads(self, shard: int, last: _native.Records, stop: int, end: int, horizon: int) -> bool:
        # Otherwise the guesser sees the inner archive end within the file, and so doubts.
        return (end - stop > horizon or end == self.fileset.files[shard].size) and _embeds_archive(last)

    def sample(self, shard: int, size: int) -> RecordSet:
        records = super().sample(shard, size)
        if not len(records) and framing.is_tar_header(bytes(self.bytes.open(shard).read(_BLOCK))):
            warnings.warn(
                f"{self.fileset.files[shard].path} has members, but none makes a whole sample. Unless it is damaged, "
                "they are not files named KEY.FIELD, such as 0001.jpg.",
                stacklevel=1,
            )
        return records

    def weigh(self, sample: Sequence[_native.Records]) -> tuple[int, bytes]:
        self.nested = any(map(_embeds_archive, sample))
        return super().weigh(sample)

    def shape_of(self, records: _native.Records) -> Shape:
        from headrace._decoders.parsed.tar import shape_of_samples

        return shape_of_samples(records)

    def survey(self, records: _native.Records, *, ranges: bool = False) -> Survey:
        """A JSON field may hold anything, so a sample is not faulty if that cannot be parsed."""
        found = super().survey(records, ranges=ranges)
        if not found.shape or not (inside := [name for name in found.shape.fields if name.endswith(".")]):
            return found
        more = self.survey_columns(records, self.columns_in(found.shape, inside), ranges=ranges)
        return replace(found, features=more.features | found.features, feature_lists=more.feature_lists)

    def columns_in(self, shape: Shape, names: list[str] | None) -> Shape:
        """What lies inside a JSON field is a column only if it is named. A field of several kinds is bytes."""
        fields = {}
        for name, field in shape.fields.items():
            if not name.endswith("."):
                fields[name] = replace(field, kinds=frozenset(["bytes"])) if field.conflict else field
            elif any(each.startswith(name) for each in names or ()):
                fields |= {name + key: each for key, each in field.fields.items()}
        return replace(shape, fields=fields)

    def parser(self, wanted: dict[str, Any], features: dict[str, Spec] | None, *, watch: bool) -> Parser:
        from headrace._decoders.parsed.decoder import inferred_names
        from headrace._decoders.parsed.tar import TarParser

        files, inferred = self.fileset.files, inferred_names(wanted, features)
        return TarParser(wanted, lambda shard: files[shard].path, exact=features is None, inferred=inferred)
