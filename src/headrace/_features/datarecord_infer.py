"""Surveys DataRecords, and infers specs for them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from headrace import _native
from headrace._errors import SchemaError
from headrace._features.base import Spec
from headrace._features.feature_ids import ELEMENTS, KINDS, Key, id_of
from headrace._features.infer import Features, Wanted, infer, resolve_features
from headrace._features.specs import Concat, Fixed, VarLen
from headrace._features.survey import Seen, Survey
from headrace._features.tensor import Tensor
from headrace._limits import NESTING
from headrace._native import datarecord as kernel

# Strings and blobs give the same column.
_KIND_NAMES = {number: name for name, number in KINDS.items()} | {KINDS["blob"]: "string"}
_EXAMPLE_STARTS = (0x0A, 0x12)


class _Form(NamedTuple):
    """What was seen of an id as one kind."""

    seen: Seen
    shape: tuple[int | None, ...]  # of tensors: None for a size that varies, and empty if the rank does

    def __or__(self, other: "_Form") -> "_Form":
        pairs = zip(self.shape, other.shape, strict=True) if len(self.shape) == len(other.shape) else ()
        return _Form(self.seen | other.seen, tuple(mine if mine == theirs else None for mine, theirs in pairs))


@dataclass(frozen=True)
class _SeenId(Seen):
    forms: dict[str, _Form] = field(default_factory=dict)  # by kind

    def __or__(self, other: Seen) -> Seen:
        if not isinstance(other, _SeenId):
            return super().__or__(other)
        both = {kind: self.forms[kind] | other.forms[kind] for kind in self.forms.keys() & other.forms.keys()}
        return _SeenId(**vars(super().__or__(other)), forms=self.forms | other.forms | both)


def looks_like_datarecords(records: _native.Records) -> bool:
    """Judging by the first record that is not empty, and as opposed to Examples."""
    first = records.take(np.flatnonzero(np.diff(records.offsets))[:1])
    if not len(first) or _native.gather_records([first], np.arange(1))[0][0] in _EXAMPLE_STARTS:
        return False
    return not survey_datarecords(first).foreign


def survey_datarecords(records: _native.Records, *, ranges: bool = False) -> Survey:
    """Features are named by their ids, in decimal."""
    found, foreign, row = kernel.survey(records, ranges, NESTING.value)
    where = (int(records.shards[row]), int(records.positions[row])) if foreign else None
    features: dict[str, Seen] = {}
    for id, kind, types, shape, count, shortest, longest, low, high, low_float, high_float in found:
        bounds = (min(low, low_float), max(high, high_float)) if low <= high else (low_float, high_float)
        dtypes = frozenset(dtype for number, dtype in enumerate(ELEMENTS) if types >> number & 1)
        seen = Seen(dtypes, count, min(shortest, longest), longest, *bounds)
        form = _Form(seen, tuple(size if size > 0 else None for size in shape))
        as_kind, name = _SeenId(**vars(seen), forms={_KIND_NAMES[kind]: form}), str(id)
        features[name] = features[name] | as_kind if name in features else as_kind
    return Survey(len(records), features, foreign=foreign, first_foreign=where)


def stored_kinds(records: _native.Records) -> dict[int, list[str]]:
    """The kinds that each id has in some records."""
    found = survey_datarecords(records).features
    return {int(id): list(seen.forms) for id, seen in found.items() if isinstance(seen, _SeenId)}


def has_ids(survey: Survey) -> bool:
    """Whether it is of DataRecords."""
    return isinstance(next(iter(survey.features.values()), None), _SeenId)


def kinds_of(feature: str, survey: Survey) -> list[str]:
    """The kinds that a name or an id is stored as. There are none in records that are not DataRecords."""
    seen = survey.features.get(str(id_of(feature))) if has_ids(survey) else None
    return list(seen.forms) if isinstance(seen, _SeenId) else []


def resolve_datarecord_features(wanted: Wanted, survey: Callable[[], Survey]) -> Features:
    """`survey` is called only if something must be learnt from the data."""
    if wanted is not None and not isinstance(wanted, list):
        return resolve_features(wanted, lambda: _with_part_names(survey(), wanted))
    found = survey()
    if not found.records or not (found.features or wanted):
        return infer(found, wanted)
    if wanted is None:
        return {name: spec for id in sorted(found.features) for name, spec in _columns(id, id, found)}
    return {column: spec for name in wanted for column, spec in _named_columns(name, found).items()}


def _with_part_names(survey: Survey, features: Features) -> Survey:
    specs = features.values() if isinstance(features, dict) else ()
    parts = [part for spec in specs if isinstance(spec, Concat) for part in spec.parts]
    named = {part: seen for part in parts if (seen := _seen_as(part, survey)) is not None}
    return replace(survey, features=survey.features | named)


def _seen_as(name: str, survey: Survey) -> Seen | None:
    feature, kind, _ = Key.parse(name)
    whole, seen = (survey.features.get(str(id_of(each))) for each in (name, feature))
    return seen.forms[kind].seen if whole is None and isinstance(seen, _SeenId) and kind in seen.forms else whole


def _named_columns(name: str, survey: Survey) -> dict[str, Spec]:
    if (id := str(id_of(name))) in survey.features:
        return dict(_columns(name, id, survey))
    feature, kind, part = Key.parse(name)
    if isinstance(seen := survey.features.get(id := str(id_of(feature))), _SeenId):
        columns = _columns(feature, id, survey, with_kind=kind is not None)
        if chosen := {column: spec for column, spec in columns if f"{column}/".startswith(f"{name}/")}:
            return chosen
        if part == "shape" and kind in (None, "tensor") and "tensor" in seen.forms:
            return {name: VarLen("int64")}
    raise SchemaError(
        f"Feature {name!r} (id {id_of(name)}) is in none of the {survey.records:,} records sampled. DataRecords hold "
        "only the hash of a name, so check its spelling. If it is rare, declare it with a spec.",
        feature=name,
    )


def _columns(feature: str, id: str, survey: Survey, *, with_kind: bool = False) -> Iterator[tuple[str, Spec]]:
    seen = survey.features[id]
    if not isinstance(seen, _SeenId):  # from files of another format in the same dataset
        yield feature, infer(survey, [id])[id]
        return
    for kind in filter(seen.forms.__contains__, KINDS):
        name, form = f"{feature}/{kind}" if with_kind or len(seen.forms) > 1 else feature, seen.forms[kind]
        always = form.seen.records >= survey.records - survey.foreign
        for suffix, spec in _specs(kind, _dtype(name, form.seen), form.shape, always=always).items():
            yield name + suffix, spec


def _specs(kind: str, dtype: str, shape: tuple[int | None, ...], *, always: bool) -> dict[str, Spec]:
    """By the suffix of each column's name."""
    values, integers = VarLen(dtype), VarLen("int64")
    if kind == "binary":
        return {"": Fixed("bool", default=False)}
    if kind == "sparse_continuous":
        return {"/keys": VarLen("bytes"), "/values": values}
    if kind == "sparse_tensor":
        return {"/indices": integers, "/values": values, "/shape": integers}
    if kind != "tensor":
        return {"": Fixed(dtype) if always and kind != "sparse_binary" else values}
    if always and shape:
        return {"": Tensor(dtype, shape)}
    return {"": values} if len(shape) == 1 else {"": values, "/shape": integers}


def _dtype(name: str, seen: Seen) -> str:
    if len(seen.kinds) <= 1:
        return next(iter(seen.kinds), "float64")
    if "bytes" in seen.kinds:
        raise SchemaError(
            f"Feature {name!r} holds strings in some tensors and numbers in others. Leave it out by naming the "
            "features you need.",
            feature=name,
        )
    return str(np.result_type(*seen.kinds))
