"""How many lanes feed a global batch, where the user has not said."""

from collections.abc import Sequence

from headrace._order.rules import Rules
from headrace._records.source import Source
from headrace._sources.python.base import PythonSource


def default_lanes(global_batch_size: int, sources: Sequence[Source], whole_files: bool) -> int:
    """The largest divisor of the batch size that the data can keep busy. It never rests on the ranks."""
    sizes = list(map(_size, sources))
    most = min(max(lanes for lanes, _ in sizes), *(records // Rules.RECORDS_PER_LANE for _, records in sizes))
    if whole_files:
        files = (each.shards().weights for each in sources if not isinstance(each, PythonSource))
        most = min([most, *(int((weights > 0).sum()) for weights in files)])
    return max(count for count in range(1, max(min(most, Rules.MOST_LANES), 1) + 1) if not global_batch_size % count)


def _size(source: Source) -> tuple[int, int]:
    """The lanes that a source alone would get, and roughly its records."""
    if isinstance(source, PythonSource):
        return source.size()
    weights, profile = source.shards().weights, source.profile()
    total, filled = int(weights.sum()), weights.nonzero()[0].tolist()
    lanes = max(total // Rules.BYTES_PER_LANE, Rules.FEWEST_LANES)
    if profile.interleave > 1:  # lanes that shared an extent would each read all of it
        lanes = min(lanes, len(filled) * len(source.extents(filled[:1])[0]))
        lanes = min(lanes, max(Rules.UNCUT_OPEN_BYTES // max(profile.open_bytes, 1), Rules.FEWEST_LANES))
    return lanes, total // profile.record_weight
