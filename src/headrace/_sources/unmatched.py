"""Compares declared features with samples of the files."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

from headrace import _native
from headrace._features import unmatched
from headrace._features.base import Request
from headrace._features.datarecord_infer import survey_datarecords
from headrace._features.hashed import Hashed
from headrace._features.infer import Features
from headrace._features.survey import Survey, combine
from headrace._formats.format import Format
from headrace._formats.partitions import Partitions

Samples = Callable[[], Sequence[tuple[Format, Any]]]


class NameCheck:
    """The `small` samples usually hold every name. The `large` ones are read only for a name that they lack."""

    def __init__(self, features: Features, partitions: Partitions, small: Samples, large: Samples) -> None:
        if isinstance(features, dict):
            features = {name: spec for name, spec in features.items() if not spec._from_data}
        self._features, self._partitions, self._small, self._large = features, partitions, small, large

    def warn(self) -> None:
        """Of features that would be all filler."""
        if missing := self._missing(unmatched.optional_requests(self._features)):
            warnings.warn(unmatched.warning(missing, self._wide_survey, self._partitions.names), stacklevel=1)

    def hint(self, key: str) -> str:
        """For the error of a feature that a record must have: a sentence if no record has it, or else nothing."""
        specs = self._features.items() if isinstance(self._features, dict) else ()
        missing = self._missing([each for name, spec in specs for each in spec._requests(name) if each.key == key])
        if not missing:
            return ""
        return f" No record sampled has it{unmatched.hint(missing[0], self._wide_survey, self._partitions.names)}."

    def _missing(self, requests: list[Request]) -> list[Request]:
        missing, surveys = [each for each in requests if each.key not in self._partitions.names], self._surveys()
        while missing and (survey := next(surveys, None)) is not None:
            missing = [each for each in missing if not unmatched.matches(each, survey)]
        return missing if missing and self._wide_survey.records > self._wide_survey.foreign else []

    def _surveys(self) -> Iterator[Survey]:
        yield from (self._survey(*each) for each in self._small())
        yield self._wide_survey

    @cached_property
    def _wide_survey(self) -> Survey:
        return combine(self._survey(*each) for each in self._large())

    def _survey(self, format: Format, sample: Any) -> Survey:
        # hr.Hashed reads DataRecords in any container.
        hashed = isinstance(self._features, Hashed) and isinstance(sample, _native.Records)
        return survey_datarecords(sample) if hashed else format.outline(sample)
