"""The footers of a dataset's files."""

from collections import OrderedDict
from contextlib import suppress
from functools import partial

from headrace._formats.format import FileSet
from headrace._formats.parquet.footer import Footer, Prune, read_footer, unreadable

_MOST_FOOTERS, _MOST_CACHED_BYTES = 512, 16 << 20  # as stored; parsed, they take several times that


class Footers:
    """Keeps the latest ones. It takes no lock, so that it survives a fork; a race only reads a footer twice."""

    def __init__(self, fileset: FileSet) -> None:
        self._fileset = fileset
        self._kept: OrderedDict[int, Footer] = OrderedDict()

    def of(self, shard: int) -> Footer:
        with suppress(KeyError):
            self._kept.move_to_end(shard)
            return self._kept[shard]
        file, compression = self._fileset.files[shard], self._fileset.encodings[shard].compression
        if compression != "none":
            return unreadable(file, f"it is a Parquet file inside {compression}", "Unpack it first")
        footer = self._kept[shard] = read_footer(file, self._prune())
        with suppress(KeyError, RuntimeError):
            size = sum(each.size for each in list(self._kept.values()))
            while len(self._kept) > _MOST_FOOTERS or (size > _MOST_CACHED_BYTES and len(self._kept) > 2):
                size -= self._kept.popitem(last=False)[1].size
        return footer

    def _prune(self) -> Prune | None:
        if (where := self._fileset.where) is None:
            return None
        from headrace._formats.parquet.pruning import groups_that_may_match  # which imports pyarrow.dataset

        folders = set(filter(self._fileset.partitions.is_everywhere, where.columns))
        return partial(groups_that_may_match, where=where, folders=folders)
