"""Record counts of a source's shards: taken once, and cached outside the data."""

import contextlib
import hashlib
import json
import os
import tempfile
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from headrace._records.source import CountedExtent, Source, Span
from headrace._types import Ints, Json
from headrace._workers.cpus import parallel_map
from headrace._workers.threads import ProcessLock

_CACHE_VERSION = 1
# A shard is counted in extents that are short enough to read when the place of one record is needed.
_SMALLEST_EXTENT, _MOST_EXTENTS = 1 << 20, 256


def cache_folder() -> Path:
    if chosen := os.environ.get("HEADRACE_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "headrace"


class RecordCounts:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._extents: list[list[CountedExtent]] | None = None
        self._per_shard: Ints | None = None
        self._lock = ProcessLock()

    def __reduce__(self) -> tuple[type, tuple[Source]]:
        return RecordCounts, (self._source,)

    def per_shard(self, progress: Callable[[int], None] | None = None) -> Ints:
        """`progress` is told each further weight that has been counted."""
        if self._per_shard is None:
            counts = self._source.shards().counts
            if counts is None:
                counts = np.array(
                    [sum(extent.records for extent in extents) for extents in self._count(progress)], np.int64
                )
            self._per_shard = counts
        return self._per_shard

    def extents(self, shard: int) -> list[CountedExtent]:
        return self._count(None)[shard]

    def positions(self, shard: int, extent: CountedExtent) -> Ints:
        chunks = self._source.read([Span(shard, extent.start, extent.stop)], None, extent.stop - extent.start)
        return np.concatenate([np.zeros(0, np.int64), *(chunk.records.positions.copy() for chunk in chunks)])

    def _count(self, progress: Callable[[int], None] | None) -> list[list[CountedExtent]]:
        with self._lock:
            if self._extents is None:
                table = self._source.shards()
                cache = _Cache(table.names, table.versions)
                found = [cache.get(shard) if weight else [] for shard, weight in enumerate(table.weights.tolist())]
                unknown = [shard for shard, extents in enumerate(found) if extents is None]
                count = partial(self._count_shard, progress=progress)
                counted = dict(zip(unknown, parallel_map(count, unknown, waits=self._source.remote), strict=True))
                cache.put(counted)
                self._extents = [counted[shard] if extents is None else extents for shard, extents in enumerate(found)]
            return self._extents

    def _count_shard(self, shard: int, progress: Callable[[int], None] | None) -> list[CountedExtent]:
        extents = []
        for start, stop, cuttable, known in self._source.extents([shard])[0]:
            if known is not None:
                extents.append(CountedExtent(start, stop, cuttable, known))
                continue
            step = max(_SMALLEST_EXTENT, (stop - start) // _MOST_EXTENTS) if cuttable else stop - start
            stops = [*range(start + step, stop, step), stop]
            before = np.zeros(len(stops), np.int64)
            # One reader takes the extent from its start, so that no count rests on a guess.
            for chunk in self._source.read([Span(shard, start, stop)], None, 0):
                before += np.searchsorted(chunk.records.positions, stops) if cuttable else len(chunk.records)
            bounds = zip([start, *stops], stops, np.diff(before, prepend=0).tolist(), strict=False)
            extents += [CountedExtent(low, high, cuttable, records) for low, high, records in bounds]
        if progress is not None:
            progress(extents[-1].stop)
        return extents


class _Cache:
    """One JSON file for each folder of data. It only saves time, so one that cannot be read or written is ignored."""

    def __init__(self, names: Sequence[str], versions: Sequence[str] | None) -> None:
        self._names, self._versions = names, versions
        self._folders: dict[str, dict[str, Json]] = {}

    @staticmethod
    def _path(folder: str) -> Path:
        digest = hashlib.sha256(os.fsencode(folder)).hexdigest()[:32]
        return cache_folder() / f"counts-v{_CACHE_VERSION}" / f"{digest}.json"

    def _load(self, folder: str) -> dict[str, Json]:
        try:
            return dict(json.loads(self._path(folder).read_bytes()))
        except (OSError, ValueError, TypeError):
            return {}

    def get(self, shard: int) -> list[CountedExtent] | None:
        if self._versions is None:
            return None
        folder, _, name = self._names[shard].rpartition("/")
        if folder not in self._folders:
            self._folders[folder] = self._load(folder)
        try:
            version, extents = self._folders[folder][name]
            return [CountedExtent(*extent) for extent in extents] if version == self._versions[shard] else None
        except (KeyError, ValueError, TypeError):
            return None

    def put(self, counted: dict[int, list[CountedExtent]]) -> None:
        if self._versions is None:
            return
        additions: defaultdict[str, dict[str, Json]] = defaultdict(dict)
        for shard, extents in counted.items():
            folder, _, name = self._names[shard].rpartition("/")
            additions[folder][name] = [self._versions[shard], extents]
        for folder, entries in additions.items():
            path = self._path(folder)
            with contextlib.suppress(OSError):
                path.parent.mkdir(parents=True, exist_ok=True)
                with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as draft:
                    json.dump(self._load(folder) | entries, draft)
                os.replace(draft.name, path)
