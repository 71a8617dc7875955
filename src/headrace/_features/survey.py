"""What was seen of the features in some records."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from headrace import _native
from headrace._native import ListKind

KINDS: dict[int, str] = {ListKind.BYTES: "bytes", ListKind.FLOAT: "float32", ListKind.INT64: "int64"}


@dataclass(frozen=True)
class Seen:
    kinds: frozenset[str]  # empty if no record gave the feature a kind
    records: int  # that have it
    shortest: int  # values in those records, or in each step
    longest: int
    lowest: float = math.inf  # sizes, for byte strings
    highest: float = -math.inf
    null_lists: bool = False  # inside other lists
    null_items: bool = False  # in place of values inside lists

    def __or__(self, other: "Seen") -> "Seen":
        return Seen(
            self.kinds | other.kinds,
            self.records + other.records,
            min(self.shortest, other.shortest),
            max(self.longest, other.longest),
            min(self.lowest, other.lowest),
            max(self.highest, other.highest),
            self.null_lists or other.null_lists,
            self.null_items or other.null_items,
        )


@dataclass(frozen=True)
class Survey:
    records: int = 0
    features: dict[str, Seen] = field(default_factory=dict)
    feature_lists: dict[str, Seen] = field(default_factory=dict)
    foreign: int = 0  # records that are not of the expected message type
    first_foreign: tuple[int, int] | None = None  # its shard and position
    foreign_file: tuple[int, int] | None = None  # the same, for the first sample that held nothing else
    may_have_lists: bool = False  # the format has feature lists, whether or not these records do
    shape: Any = None  # what records without a schema hold. Two are merged with |.


def combine(surveys: Iterable[Survey]) -> Survey:
    total = Survey()
    for survey in surveys:
        for mine, theirs in ((total.features, survey.features), (total.feature_lists, survey.feature_lists)):
            for name, seen in theirs.items():
                mine[name] = mine[name] | seen if name in mine else seen
        total = replace(
            total,
            records=total.records + survey.records,
            foreign=total.foreign + survey.foreign,
            first_foreign=total.first_foreign or survey.first_foreign,
            foreign_file=total.foreign_file or survey.foreign_file,
            may_have_lists=total.may_have_lists or survey.may_have_lists,
            shape=total.shape | survey.shape if total.shape and survey.shape else total.shape or survey.shape,
        )
    return total


def survey_examples(records: _native.Records, *, ranges: bool = False) -> Survey:
    """Surveys Examples and SequenceExamples; with `ranges`, their lowest and highest values too."""
    found, foreign, row = _native.survey_examples(records, ranges)
    where = (int(records.shards[row]), int(records.positions[row])) if foreign else None
    foreign_file = where if foreign == len(records) else None
    survey = Survey(len(records), foreign=foreign, first_foreign=where, foreign_file=foreign_file, may_have_lists=True)
    for key, steps, bits, count, shortest, longest, low, high, low_float, high_float in found:
        bounds = (min(low, low_float), max(high, high_float)) if low <= high else (low_float, high_float)
        kinds = frozenset(kind for number, kind in KINDS.items() if bits >> number & 1)
        group = survey.feature_lists if steps else survey.features
        group[key_name(key)] = Seen(kinds, count, shortest, longest, *bounds)
    return survey


def key_name(key: bytes) -> str:
    return key.decode(errors="surrogateescape")


def key_bytes(name: str) -> bytes:
    return name.encode(errors="surrogateescape")
