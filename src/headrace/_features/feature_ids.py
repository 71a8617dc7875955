"""How names, ids and keys stand for the features of a DataRecord."""

import operator
import re
from typing import Any, NamedTuple

from headrace._errors import UsageError
from headrace._native import datarecord as kernel

KINDS = {kind.name.lower(): kind for kind in kernel.FeatureKind}
# The kinds that have each part.
PARTS = {
    "keys": ("sparse_continuous",),
    "values": ("sparse_continuous", "sparse_tensor"),
    "indices": ("sparse_tensor",),
    "shape": ("tensor", "sparse_tensor"),
}
ELEMENTS = tuple(element.name.lower() for element in sorted(kernel.Element))

_DECIMAL = re.compile(r"0|-?[1-9][0-9]{0,18}")
_KEY = re.compile(rf"(.*?)(?:/({'|'.join(KINDS)}))?(?:/({'|'.join(PARTS)}))?", re.DOTALL)
_INT64 = range(-(2**63), 2**63)


def feature_id(name: str) -> int:
    """Returns the signed 64-bit id under which a DataRecord stores the feature `name`, as twml computes it.

    >>> feature_id("user.age")
    1589670941332718913
    """
    if not isinstance(name, str):
        raise TypeError(f"A feature's name must be text, not {name!r}.")
    try:
        return kernel.feature_id(name.encode())
    except UnicodeEncodeError:
        raise UsageError(f"The name {name!r} is not valid Unicode, so it has no feature id.") from None


def is_id(name: str) -> bool:
    return _DECIMAL.fullmatch(name) is not None and int(name) in _INT64


def id_of(feature: Any) -> int:
    """The id of a feature given as a name, as an id, or as an id in decimal."""
    if isinstance(feature, str):
        return int(feature) if is_id(feature) else feature_id(feature)
    return check_int64("A feature that is not a name", feature)


def check_int64(subject: str, value: Any) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{subject} must be an integer, not {value!r}.")
    if operator.index(value) not in _INT64:
        raise UsageError(f"{subject} must be a signed 64-bit integer, not {value}.")
    return operator.index(value)


class Key(NamedTuple):
    """A key read as `feature[/kind][/part]`."""

    feature: str
    kind: str | None
    part: str | None

    @classmethod
    def parse(cls, key: str) -> "Key":
        found = _KEY.fullmatch(key)
        assert found is not None
        return cls(*found.groups())
