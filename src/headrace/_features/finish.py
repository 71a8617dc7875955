"""The steps that specs need on each whole batch."""

from collections.abc import Callable
from functools import partial

from headrace._features.infer import Features
from headrace._types import Columns

BatchStep = Callable[[Columns], Columns]


def finisher_for(features: Features) -> BatchStep | None:
    specs = features.items() if isinstance(features, dict) else ()
    steps = [step for name, spec in specs if (step := spec._finisher(name)) is not None]
    return partial(_finish, steps) if steps else None


def _finish(steps: list[BatchStep], columns: Columns) -> Columns:
    for step in steps:
        columns = columns | step(columns)
    return columns
