"""Reads files without decoding them, to count, describe or check their records."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from headrace._features.base import Spec
from headrace._features.survey import Survey, combine
from headrace._records.source import Span
from headrace._sources.files import FileSource
from headrace._sources.remains import nothing_left
from headrace._workers.cpus import parallel_map


class Walked(NamedTuple):
    survey: Survey
    weight: int  # the bytes of the files that hold what was surveyed
    damage: list[str]  # that was passed over


def walk_file(
    source: FileSource, shard: int, advance: Callable[[int], None], *, ranges: bool = False, enough: int | None = None
) -> Walked:
    """Surveys a file, or its first records once they weigh `enough`. `advance` is told each further weight."""
    file, survey, weight = source.fileset.files[shard], Survey(), 0
    if not file.size:
        return Walked(survey, 0, [])
    alone = source.alone(shard)
    damage: dict[str, None] = {}  # Parquet repeats a message for each row that is lost
    for start, stop, _, _ in alone.extents([0])[0]:
        for chunk in alone.read_whatever_is_left([Span(0, start, stop)], None, 0):
            if len(chunk.records):
                survey = combine([survey, _placed(alone.format_of(0).survey(chunk.records, ranges=ranges), shard)])
            damage |= dict.fromkeys(chunk.damage)
            reached = max(stop - round(chunk.left * (stop - start)), weight)
            advance(reached - weight)
            weight = reached
            if enough is not None and weight >= enough and survey.records:
                return Walked(survey, weight, list(damage))
    advance(file.size - weight)
    return Walked(survey, file.size, list(damage))


def _placed(survey: Survey, shard: int) -> Survey:
    first, whole = (where and (shard, where[1]) for where in (survey.first_foreign, survey.foreign_file))
    return replace(survey, first_foreign=first, foreign_file=whole)


def walk_files(
    source: FileSource,
    shards: Sequence[int],
    advance: Callable[[int], None],
    *,
    ranges: bool = False,
    enough: int | None = None,
) -> Walked:
    each = parallel_map(
        lambda shard: walk_file(source, shard, advance, ranges=ranges, enough=enough), shards, waits=source.remote
    )
    return combine_walks(each)


def combine_walks(each: Sequence[Walked]) -> Walked:
    survey = combine(walked.survey for walked in each)
    damage = [message for walked in each for message in walked.damage]
    if damage and not survey.records:
        raise nothing_left(damage[0])
    return Walked(survey, sum(walked.weight for walked in each), damage)


def specs_from(
    source: FileSource, shards: list[int], survey: Survey, names: list[str] | None = None, *, as_stored: bool = False
) -> dict[str, Spec]:
    """Infers from the files that were walked and their survey, where a dataset would take a small sample."""
    whole = source.with_features(names, as_stored=as_stored)
    shards = source.recognised(shards) or shards
    whole.fileset.sampled, whole.fileset.surveyed = lambda: shards, True
    specs = whole.format_of(shards[0]).resolve(names, lambda: survey)
    assert isinstance(specs, dict)
    return specs


def filled_shards(source: FileSource) -> list[int]:
    return [shard for shard, file in enumerate(source.fileset.files) if file.size]


def total_bytes(source: FileSource) -> int:
    return sum(file.size for file in source.fileset.files)
