"""`hr.mix`."""

import math
from collections.abc import Iterable, Mapping, Set
from typing import Any

from headrace._data import Data, as_data
from headrace._errors import UsageError


def mix(
    datasets: Iterable[Any] | Mapping[str, Any], weights: Iterable[float] | Mapping[str, float] | None = None
) -> Data:
    """Returns data for a loader that draws each row from one of `datasets`, with chances in the ratio `weights`.

    When a dataset runs out, the others go on in their own ratio, and the epoch ends with the last: each record comes
    once. With `repeat=True` each dataset starts again by itself, so the ratio holds throughout. All must give the
    same columns, or all be Python datasets. The weights default to equal.

    Both may be dicts by name. A weight may then be 0, `Loader.stats()` counts the rows of each name, and a state can
    be loaded after sources were added or removed.
    """
    names = None
    if isinstance(datasets, Mapping):
        names, datasets, weights = _by_name(datasets, weights)
    elif any(isinstance(given, Set | Mapping) for given in (datasets, weights)):
        raise TypeError("hr.mix pairs datasets with weights, so both must be lists, or both dicts by name; not sets.")
    parts = [as_data(each) for each in datasets]
    shares = [1.0] * len(parts) if weights is None else [float(weight) for weight in weights]
    if not parts or len(shares) != len(parts):
        raise UsageError(
            f"hr.mix needs one weight for each of at least one dataset, not {len(shares)} for {len(parts)}."
        )
    if not (any(shares) and all(0 < share < math.inf or (names and share == 0) for share in shares)):
        raise UsageError(
            f"Each weight must be above 0 and finite, not {shares}. In a mix by name, all but one may also be 0."
        )
    if any(part._weights is not None for part in parts):
        raise UsageError("A mix cannot hold another mix. List all the datasets in one, with their weights multiplied.")
    if len({part._in_python for part in parts}) > 1:
        raise UsageError(
            "A mix holds either files or Python datasets. To mix both, give the Python datasets a .map that "
            "returns the files' columns."
        )
    return Data(
        [part._sources[0] for part in parts],
        [part._counts[0] for part in parts],
        shares,
        names,
        [part._edits[0] for part in parts],
    )


def _by_name(datasets: Mapping[str, Any], weights: Any) -> tuple[list[str], list[Any], list[float] | None]:
    """In the order of the names, so that the order of a dict never bears on the rows'."""
    if not all(isinstance(name, str) for name in datasets):
        raise TypeError(f"The names of a mix's datasets must be strings, not {list(datasets)}.")
    if weights is not None and not isinstance(weights, Mapping):
        raise TypeError("The datasets are given by name, so the weights must be a dict of the same names.")
    if weights is not None and weights.keys() != datasets.keys():
        odd = sorted(map(str, weights.keys() ^ datasets.keys()))
        raise UsageError(f"Each dataset needs one weight, but only the datasets or only the weights have {odd}.")
    names = sorted(datasets)
    return names, [datasets[name] for name in names], None if weights is None else [weights[name] for name in names]
