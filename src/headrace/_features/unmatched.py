"""Finds what declared features ask for and the data lacks, and the stored name that may have been meant."""

import string
from collections.abc import Collection, Iterator
from difflib import get_close_matches

from headrace._features.base import Request
from headrace._features.datarecord_infer import has_ids, kinds_of
from headrace._features.feature_ids import Key, id_of
from headrace._features.hashed import Hashed
from headrace._features.infer import Features
from headrace._features.survey import Survey

_MOST_NAMED = 5
_NAME_LETTERS = string.ascii_letters + string.digits + "._-/ "


def optional_requests(features: Features) -> list[Request]:
    """Those that may get filler, and so would pass in silence if they matched nothing."""
    if isinstance(features, Hashed):
        return [Request(str(each), "float32") for each in (*features.labels, *features.weights, *features.keep)]
    requests = []
    for name, spec in features.items() if isinstance(features, dict) else ():
        if spec._is_required():
            continue
        if (dense := spec._dense(name)) is None:
            requests += spec._requests(name)
        else:  # a DataRecord leaves out a false bool
            requests += [each.request for each in dense.parts if each.default is not None or dense.dtype == "bool"]
    return requests


def matches(request: Request, survey: Survey) -> bool:
    own, other = _groups(request, survey)
    if request.key in own or (request.key in other and not survey.may_have_lists):
        return True
    feature, kind, _ = Key.parse(request.key)
    kinds, kind = kinds_of(feature, survey), "string" if kind == "blob" else kind  # a survey does not tell those apart
    return bool(kinds if kind is None else kind in kinds) or bool(kinds_of(request.key, survey))


def warning(requests: list[Request], survey: Survey, folders: Collection[str]) -> str:
    """For requests that match nothing in `survey`. `folders` are further names that could be meant."""
    keys = list({request.key: request for request in requests}.values())
    told = [f"{each.key!r}{hint(each, survey, folders)}" for each in keys[:_MOST_NAMED]]
    told += [f"{len(keys) - _MOST_NAMED:,} more"] if len(keys) > _MOST_NAMED else []
    return (
        f"None of the {survey.records:,} records sampled has the feature{'s' * (len(keys) > 1)} {', '.join(told)}. "
        "What is missing is read as empty, or as its default. If it is only rare, ignore this warning."
    )


def hint(request: Request, survey: Survey, folders: Collection[str]) -> str:
    """What may have been meant, in brackets after a space, or else nothing."""
    if request.key in _groups(request, survey)[1]:
        if request.steps:
            return " (it is a plain feature, and hr.Steps reads feature lists: use hr.VarLen or hr.Fixed)"
        return " (it is a feature list: put its spec in hr.Steps)"
    if kinds := kinds_of(Key.parse(request.key).feature, survey):
        return f" (it is stored as {kinds[0]})"
    nearest = nearest_name(request.key, survey, folders)
    return "" if nearest is None else f" (did you mean {nearest!r}?)"


def nearest_name(key: str, survey: Survey, folders: Collection[str] = ()) -> str | None:
    names = {name.lower(): name for name in (*survey.features, *survey.feature_lists, *folders)}
    if close := get_close_matches(key.lower(), names, 1):
        return names[close[0]]
    # DataRecords hold only the hashes of names, so try the names that one slip of the hand could turn into this one.
    slips = _one_edit_from(key) if has_ids(survey) else ()
    return next((each for each in slips if str(id_of(each)) in names), None)


def _groups(request: Request, survey: Survey) -> tuple[Collection[str], Collection[str]]:
    """The names of the kind that is requested, and of the other: plain features, or feature lists."""
    return (survey.feature_lists, survey.features) if request.steps else (survey.features, survey.feature_lists)


def _one_edit_from(name: str) -> Iterator[str]:
    yield name.lower()
    for head, tail in ((name[:at], name[at:]) for at in range(len(name) + 1)):
        yield head + tail[1:]
        yield head + tail[1:2] + tail[:1] + tail[2:]
        yield from (head + letter + rest for letter in _NAME_LETTERS for rest in (tail, tail[1:]))
