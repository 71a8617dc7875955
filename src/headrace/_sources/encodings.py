"""Finds each file's encoding when it is first needed, and tells the strays from the data."""

from collections import Counter
from collections.abc import Sequence

from headrace._formats.detect import FORMATS, detect
from headrace._formats.format import Encoding
from headrace._formats.stray import STRAY
from headrace._storage.files import File
from headrace._workers.cpus import probe_all
from headrace._workers.threads import ProcessLock

# These can be read together. Any other format is read only with its like: a CSV file or a tar archive among shards is
# far more often a list of labels or a backup than more of the data.
_MIXABLE = ("tfrecord", "parquet", "block")


class Detector:
    def __init__(self, files: Sequence[File], format: str | None, compression: str | None, sample: list[int]) -> None:
        """The files in `sample` decide what the dataset's format is."""
        self._files, self._format, self._compression, self._sample = files, format, compression, sample
        self._detected: dict[int, Encoding] = {}
        self._main: str | None = None
        self._lock = ProcessLock()

    def encoding(self, shard: int) -> Encoding:
        if self._format and self._compression and shard not in self._sample:  # which spares a request for each file
            return Encoding(self._format, self._compression)
        found = self._alone(shard)
        if self._format or found.format in (*_MIXABLE, STRAY) or self._main_format() in ("", found.format):
            return found
        kind, others = FORMATS[found.format].TITLE, FORMATS[self._main_format()].TITLE
        return Encoding(STRAY, found.compression, f"{kind}, among {others} files. Read it as a dataset of its own")

    def _alone(self, shard: int) -> Encoding:
        if shard not in self._detected:
            self._detected[shard] = detect(self._files[shard], self._format, self._compression)
        return self._detected[shard]

    def _main_format(self) -> str:
        with self._lock:
            if self._main is None:
                sizes = Counter[str]()
                for shard, found in zip(self._sample, probe_all(self._alone, self._sample), strict=True):
                    if found.format != STRAY and not found.guessed:
                        sizes[found.format] += self._files[shard].size
                self._main = max(sizes, key=lambda name: (name in _MIXABLE, sizes[name]), default="")
        return self._main
