"""`hr.dataset`: files, and what their records hold."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Literal

from headrace._catalogs.listing import CatalogShards, shards_of_split, shards_to_read
from headrace._columns import rows_in
from headrace._data import Data
from headrace._errors import UsageError, check_choice
from headrace._features.infer import Features, check_features
from headrace._features.origin import Origin
from headrace._features.specs import Raw
from headrace._formats.arrow.memory import as_memory_table
from headrace._formats.csv_options import CSV
from headrace._formats.detect import FORMATS
from headrace._loading.scan import scan
from headrace._sources.counts import RecordCounts
from headrace._sources.files import FileSource
from headrace._storage.cache.folder import Cache
from headrace._storage.compression import COMPRESSIONS
from headrace._storage.listing import list_files, path_list
from headrace._storage.retry import DEFAULT_RETRY, Retry
from headrace._types import ReadFormat


class Dataset(Data):
    """Files of records. Make one with `hr.dataset`, and give it to `hr.Loader`."""

    def __init__(self, source: FileSource, counts: RecordCounts | None = None) -> None:
        super().__init__([source], [counts or RecordCounts(source)])
        self._source = source

    @property
    def files(self) -> list[str]:
        """The paths, in the order that is read when nothing is shuffled."""
        return [file.path for file in self._source.fileset.files]

    @property
    def features(self) -> Features:
        """Name to spec. Inferring them samples the files, once."""
        features = self._source.features()
        return dict(features) if isinstance(features, dict) else features

    def count(self) -> int:
        """The number of records. Each file is read once, and its count is cached until it changes.

        With `where=`, `map`, `pack` or `holdout` it is the number of rows, which takes a pass over the data each time.
        """
        if self._edited:
            return sum(map(rows_in, scan(self._source, editor=self._parts()[0].editor, bulk=True)))
        if self._source.fileset.tested and self._source.skips:
            return sum(map(rows_in, scan(self._source.with_features({"": Origin()}), bulk=True)))
        return int(self._counts[0].per_shard().sum())

    def records(self) -> Iterator[bytes]:
        """Yields each record's bytes, in file order. Parquet files have no such bytes."""
        if self._edited:
            raise UsageError("records() gives the files' own bytes. After .map, .pack or .holdout, use rows().")
        for columns in scan(self._source.with_features(Raw())):
            yield from columns["record"].tolist()

    def _as_stored(self) -> "Dataset":
        return self if self._edited else Dataset(self._source.as_stored(), self._counts[0])

    def __repr__(self) -> str:
        return f"<headrace.Dataset of {self._summary()}>"


def _source_maker(where: Any) -> Callable[..., FileSource]:
    if where is None:
        return FileSource
    from headrace._formats.condition import Condition  # these import pyarrow
    from headrace._sources.where import FilteredSource

    return partial(FilteredSource, Condition(where))


def dataset(
    paths: Any,
    features: Any = None,
    *,
    format: ReadFormat | CSV | None = None,
    split: str | None = None,
    where: Any = None,
    compression: str | None = None,
    pattern: str | re.Pattern[str] | None = None,
    allow_empty: bool = False,
    filesystem: Any = None,
    on_corrupt: Literal["raise", "skip"] = "raise",
    retry: Retry = DEFAULT_RETRY,
    cache: Cache | None = None,
) -> Dataset:
    """Returns a dataset over files. It lists them, and reads nothing until it is used.

    Args:
        paths: A file, a folder (searched at any depth), a glob, `name@N` or a URL, or a list of them. A list keeps
            its order; what each entry expands to is sorted. Markers and side files in folders are passed over.
            An Arrow table or a data frame is read in place.
        features: None to infer all, a list of names to infer those, or a dict of name to spec. `hr.Raw()` gives each
            record's bytes, and `hr.Hashed(...)` the features of block files as hashed keys.
        format: "tfrecord", "parquet", "block", "jsonl", "csv", "arrow", "tar" or an `hr.CSV`. None tells each file's
            format from its content, or for CSV from its name.
        split: Of a TFDS folder, such as "train" or "train[:90%]", whose features.json then gives the specs; or of a
            Hugging Face `DatasetDict` that was saved to disk.
        where: A `pyarrow.compute.Expression` that rows must satisfy. It may name columns that are not features, and
            partition folders. Folders and row groups that cannot match are not read.
        compression: Of the whole file: "none", "gzip", "zlib", "zstd", "bzip2", "xz", "lz4", "snappy" or "lzop". None
            tells it from each file's content. Parquet files are compressed inside, and need no setting.
        pattern: Keeps only the paths, relative to the folder, in which this regular expression is found.
        allow_empty: Accept paths that hold no data files.
        filesystem: A pyarrow or fsspec file system that the paths are in. None tells it from each path's scheme.
        on_corrupt: "raise", or "skip" to pass over bad records with a warning, and count them in `Loader.stats()`.
        retry: How long to bear with a remote store that fails.
        cache: An `hr.Cache`, to read remote and compressed files from a local disk after the first time.
    """
    if isinstance(compression, str):
        compression = compression.lower() or "none"  # as TensorFlow spells them
    kind = "csv" if isinstance(format, CSV) else format
    check_choice("format", kind, (None, *FORMATS))
    check_choice("compression", compression, (None, *COMPRESSIONS))
    check_choice("on_corrupt", on_corrupt, ("raise", "skip"))
    wanted, make_source = check_features(features), _source_maker(where)
    skip, table = on_corrupt == "skip", as_memory_table(paths)
    if (table or split) and pattern is not None:
        raise UsageError("pattern= chooses among a folder's files, so it cannot be used with split= or a table.")
    if table is not None and split is None:
        return Dataset(make_source([table], wanted, None, None, skip))
    given = path_list(paths)
    options: dict[str, Any] = {"filesystem": filesystem, "retry": retry, "cache": cache}
    list_exactly = partial(list_files, **options)
    if split is None:
        found = list_files(
            given, pattern=pattern, allow_empty=allow_empty, format=kind, compression=compression, **options
        )
        shards = CatalogShards(found, wanted) if pattern else shards_to_read(given, found, list_exactly, wanted)
    else:
        shards = shards_of_split(given, split, list_exactly, wanted, allow_empty=allow_empty)
    named = list(map(str, given))
    return Dataset(make_source(shards.files, shards.wanted, format, compression, skip, named, False, shards.parts))
