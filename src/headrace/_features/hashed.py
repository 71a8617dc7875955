"""`hr.Hashed`."""

import numbers
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from headrace import _native
from headrace._errors import UsageError, check_choice, check_count
from headrace._features.base import Whole
from headrace._features.datarecord_infer import stored_kinds
from headrace._features.feature_ids import Key, check_int64, id_of

_MOST_BITS = 63


@dataclass(frozen=True, repr=False)
class Hashed(Whole):
    """In place of the features: DataRecords as twml's hashed sparse input.

    Gives the `Ragged` columns "keys", "values", "ukeys" (feature ids), "codes" and "types", with entries in stored
    order, and the float32 arrays "labels" and "weights", with one column for each that is named.

    Args:
        keep: The features that give entries, by name or id: a dict of feature to integer code, or a list, whose
            codes are then its positions.
        labels: Binary or continuous features.
        weights: Continuous features. A missing one is 0.
        bits: Keeps only this many low bits of each key, so that keys index a table of `2**bits` rows.
        mode: The key of a sparse continuous entry: 0 hashes its name alone, and 1 mixes it with the feature's id.
        default_label: For a label that is missing or NaN. A false binary feature is missing.
    """

    keep: Any
    labels: Any = ()
    weights: Any = ()
    bits: int | None = None
    mode: int = 0
    default_label: float = 0.0

    def __post_init__(self) -> None:
        kept, labels, weights = (_features(name, getattr(self, name)) for name in ("keep", "labels", "weights"))
        _check_roles(kept + labels + weights)
        codes = self.keep.values() if isinstance(self.keep, Mapping) else range(len(kept))
        keep = {each: check_int64(f"The code of {each!r}", code) for each, code in zip(kept, codes, strict=True)}
        bits = None if self.bits is None else check_count("bits", self.bits, 1)
        if bits is not None and bits > _MOST_BITS:
            raise UsageError(f"bits must be at most {_MOST_BITS}, not {bits}. None keeps whole keys.")
        check_choice("mode", self.mode, (0, 1))
        if not isinstance(self.default_label, numbers.Real):
            raise TypeError(f"default_label must be a number, not {self.default_label!r}.")
        for name, value in {"keep": keep, "labels": labels, "weights": weights, "bits": bits}.items():
            object.__setattr__(self, name, value)

    def _check(self, sample: _native.Records) -> None:
        """Warns of what silently counts as missing: a name with a kind, or a label or weight of another kind."""
        slashed = [name for name in (*self.keep, *self.labels, *self.weights) if isinstance(name, str) and "/" in name]
        found = stored_kinds(sample) if slashed or self.labels or self.weights else {}
        for name in slashed:
            bare = Key.parse(name).feature
            if id_of(name) not in found and id_of(bare) in found:
                warnings.warn(
                    f"hr.Hashed takes a feature's name alone, so {name!r} matches nothing. Name it {bare!r}.",
                    stacklevel=1,
                )
        roles = ("Label", self.labels, ("binary", "continuous")), ("Weight", self.weights, ("continuous",))
        for role, features, usable in roles:
            for feature in features:
                if (kinds := found.get(id_of(feature))) and not set(kinds) & set(usable):
                    warnings.warn(
                        f"{role} {feature!r} is stored as {kinds[0]}, not {' or '.join(usable)}, so hr.Hashed takes "
                        "it as missing from every record. Store it as a float, or read it with a spec.",
                        stacklevel=1,
                    )

    def __repr__(self) -> str:
        keep = self.keep if len(self.keep) <= 8 else f"<{len(self.keep):,} features>"
        return (
            f"hr.Hashed({keep}, labels={self.labels}, weights={self.weights}, bits={self.bits}, mode={self.mode}, "
            f"default_label={self.default_label})"
        )


def _features(name: str, given: Any) -> tuple[str | int, ...]:
    if isinstance(given, str | bytes) or not isinstance(given, Iterable):
        raise TypeError(f"{name} must be a list of feature names or ids, not {given!r}.")
    if isinstance(given, set | frozenset):
        raise TypeError(f"{name} must be a list, not a set, whose order differs from one process to the next.")
    return tuple(each if isinstance(each, str) else id_of(each) for each in given)


def _check_roles(features: tuple[str | int, ...]) -> None:
    ids = list(map(id_of, features))
    counts = Counter(ids)
    for feature, id in zip(features, ids, strict=True):
        if counts[id] > 1:
            raise UsageError(f"Feature {feature!r} is named twice among keep, labels and weights. Give it one role.")
