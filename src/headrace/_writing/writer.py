"""`hr.write` and `hr.Writer`."""

import os
import warnings
import weakref
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import chain
from types import TracebackType
from typing import Any, Self

import numpy as np

from headrace._columns import Bytes, Ragged, nbytes, rows_in, select
from headrace._errors import UsageError
from headrace._ranks.detect import Ranks, resolve_ranks
from headrace._types import WrittenFormat
from headrace._writing.encoder import Batch, load_encoder
from headrace._writing.names import choose_target
from headrace._writing.rivals import Rivals
from headrace._writing.shards import Shards
from headrace._writing.values import STRINGS, is_arrow, is_single, to_batch

_HELD_ROWS, _HELD_BYTES = 1024, 32 << 20
_NOTHING = object()
_ALONE = Ranks(0, 1)


class Writer:
    """Writes records to shards, which appear under their names when it is closed, and not before.

    Use it in a `with` block: an exception then leaves no file. Records are dealt out evenly as they come, so with
    several shards their order is kept only within each. The arguments are those of `hr.write`. It is not thread-safe.
    """

    def __init__(
        self,
        path: Any,
        *,
        format: WrittenFormat | None = None,
        compression: str | None = None,
        shards: int = 1,
        filesystem: Any = None,
        per_rank: bool = False,
        _total: int | None = None,
    ) -> None:
        ranks = resolve_ranks(None, None) if per_rank else None
        target = choose_target(path, format, compression, shards, filesystem, ranks=ranks)
        target.check_no_strays(filesystem)
        self._rivals = Rivals(target, filesystem, _ALONE if per_rank else _ranks_if_known())
        self._target = target
        self._encoder = load_encoder(target.format)(target.compression)
        paths = target.anchored_paths() if filesystem is None else target.paths
        self._shards = Shards(paths, self._encoder, filesystem, _total)
        self._rows: list[dict[str, Any]] = []
        self._records: list[bytes] = []
        self._held_bytes = 0
        self._last_names: list[str] = []
        self._failed = False
        self._unclosed = weakref.finalize(self, _discard, self._shards, target.shown(), os.getpid())

    @property
    def paths(self) -> list[str]:
        """The names that the shards get."""
        return self._target.paths

    def write(self, batch: Any) -> None:
        """Appends a batch: a dict of columns with one entry for each record, or an Arrow batch or table."""
        with self._guarded():
            self._flush()
            if is_arrow(batch, "RecordBatch", "Table"):
                self._encoder.describe(batch.schema)
            for part in _in_parts(to_batch(batch)):
                self._encode(part)

    def write_rows(self, rows: Iterable[Mapping[str, Any]]) -> None:
        """Appends one record for each dict. A feature that is left out, or None, is missing from that record."""
        with self._guarded():
            for row in [rows] if isinstance(rows, Mapping) else rows:
                if not isinstance(row, Mapping):
                    raise TypeError(f"Each row must be a dict of feature name to value, not {type(row).__name__}.")
                if self._records:
                    self._flush()
                self._rows.append({name: self._hold(value) for name, value in row.items()})
                self._flush_if_full()

    def write_records(self, records: Bytes | Iterable[bytes]) -> None:
        """Appends records that are already serialized, byte for byte."""
        with self._guarded():
            if isinstance(records, Bytes):
                self._flush()
                self._shards.write(self._encoder.encode_records(to_batch({"record": records})["record"]))
                return
            for record in [records] if isinstance(records, STRINGS) else records:
                if not isinstance(record, bytes | bytearray | memoryview):
                    raise TypeError(f"Each serialized record must be bytes, not {type(record).__name__}.")
                if self._rows:
                    self._flush()
                self._records.append(self._hold(record))
                self._flush_if_full()

    def close(self) -> None:
        """Finishes the shards and gives them their names. Closing again does nothing."""
        if self._unclosed.alive or self._failed:
            with self._guarded():
                self._flush()
                with self._rivals.kept_out(self._shards.finish()):
                    self._shards.commit()
                self._unclosed.detach()

    def abort(self) -> None:
        """Gives up, and leaves no file. It does nothing after `close`."""
        if self._unclosed.detach():
            self._shards.abort()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        if kind is None:
            self.close()
        else:
            self.abort()

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        if not self._unclosed.alive:
            state = "failed earlier, and wrote nothing" if self._failed else "is closed"
            raise UsageError(f"The writer of {self._target.shown()} {state}. Make a new one.")
        try:
            yield
        except BaseException:
            # Records that were held back are lost with the failure, so the rest must not pass for the whole.
            self._failed = True
            self.abort()
            raise

    def _hold(self, value: Any) -> Any:
        """A copy, since the caller may reuse the value before it is encoded."""
        if isinstance(value, STRINGS):
            self._held_bytes += len(value)
            return value if isinstance(value, bytes | str) else bytes(value)
        if isinstance(value, list | tuple):
            self._held_bytes += 8 * len(value)
            return list(value) if set(map(type, value)) <= {int, float} else list(map(self._hold, value))
        if isinstance(value, dict):
            return {key: self._hold(each) for key, each in value.items()}
        if isinstance(value, Ragged | Bytes):
            return type(value)(self._hold(value.values), self._hold(value.offsets))
        self._held_bytes += getattr(value, "nbytes", 8)
        if hasattr(value, "clone"):
            return value.clone()
        return value.copy() if isinstance(value, np.ndarray) or getattr(value, "ndim", 0) > 0 else value

    def _encode(self, batch: Batch) -> None:
        self._shards.write(self._encoder.encode(batch))
        self._last_names = list(batch)

    def _flush_if_full(self) -> None:
        if len(self._rows) + len(self._records) >= _HELD_ROWS or self._held_bytes >= _HELD_BYTES:
            self._flush()

    def _flush(self) -> None:
        rows, records = self._rows, self._records
        self._rows, self._records, self._held_bytes = [], [], 0
        if rows:
            names = dict.fromkeys(chain.from_iterable(rows)) or self._last_names  # the rows may all be empty
            self._encode(to_batch({key: [row.get(key) for row in rows] for key in names}))
        if records:
            self._shards.write(self._encoder.encode_records(Bytes.from_list(records)))


def _ranks_if_known() -> Ranks:
    try:
        return resolve_ranks(None, None)
    except UsageError:  # the environment's RANK may mean something else
        return _ALONE


def _discard(shards: Shards, path: str, owner: int) -> None:
    if os.getpid() == owner:  # a forked child must leave its parent's drafts alone
        shards.abort()
        warnings.warn(f"The writer of {path} was never closed, so nothing was written.", stacklevel=1)


def _in_parts(batch: Batch) -> Iterator[Batch]:
    """Cuts a large batch, so that its encoded copy stays small. Lists are left whole, to be given one type."""
    rows = rows_in(batch)
    size = 0 if any(isinstance(column, list) for column in batch.values()) else sum(map(nbytes, batch.values()))
    if size <= _HELD_BYTES or not rows:
        yield batch
        return
    step = max(rows * _HELD_BYTES // size, 1)
    yield from (select(batch, slice(start, start + step)) for start in range(0, rows, step))


def write(
    path: Any,
    batches: Any,
    *,
    format: WrittenFormat | None = None,
    compression: str | None = None,
    shards: int = 1,
    filesystem: Any = None,
    per_rank: bool = False,
) -> list[str]:
    """Writes records to shards, and returns their paths. They appear only when all are whole.

    Args:
        path: A file, `name@N`, or a folder (one that exists, or ends in a slash); local or a URL. Files of the same
            names are replaced, and shards of another count under the same name are an error.
        batches: One batch (a dict of columns, or an Arrow batch or table), or an iterable of batches, of rows (dicts
            with at least one single value), or of serialized records. With several shards, one batch or a list keeps
            its order across them; any other iterable is dealt out as it comes.
        format: "tfrecord", "parquet" or "block". None follows the suffix of `path`, and otherwise is "tfrecord".
        compression: "none", "gzip" or "zlib" for TFRecord; "snappy", "zstd", "gzip", "lz4", "brotli" or "none" for
            Parquet; "none", "gzip" or "lzop" for block files. None follows the suffix, and otherwise takes the first.
        shards: The number of files. `train.tfrecord` becomes `train-00000-of-00004.tfrecord` and so on.
        filesystem: A pyarrow or fsspec file system that `path` is in.
        per_rank: Each rank, as a loader finds it, writes `shards` files of one numbered set, and gets their paths.
            `name@N` gives the size of the whole set.
    """
    if isinstance(batches, str | os.PathLike) or not (isinstance(batches, Iterable) or _is_table(batches)):
        raise TypeError(f"Give a dict of columns, or an iterable of batches, rows or records, not {batches!r}.")
    if hasattr(type(batches), "columns") and not _is_table(batches):  # iterating it would give names, not records
        raise TypeError(f"Give a {type(batches).__name__} as a dict of its columns, or as an Arrow table.")
    if alone := isinstance(batches, (Mapping, Bytes, *STRINGS)) or _is_table(batches):
        batches = [batches]
    items = iter(batches)
    first: Any = next(items, _NOTHING)
    items = items if first is _NOTHING else chain([first], items)
    one_each = isinstance(first, STRINGS) or (not alone and _is_row(first))
    total = None
    if isinstance(batches, list | tuple):
        total = len(batches) if one_each else sum(map(_records_in, batches))
    options: dict[str, Any] = {"format": format, "compression": compression, "shards": shards, "filesystem": filesystem}
    with Writer(path, **options, per_rank=per_rank, _total=total) as writer:
        if one_each:
            (writer.write_rows if isinstance(first, Mapping) else writer.write_records)(items)
        for batch in items:
            (writer.write_records if isinstance(batch, Bytes) else writer.write)(batch)
    return writer.paths


def _is_table(value: Any) -> bool:
    return is_arrow(value, "RecordBatch", "Table")


def _is_row(first: Any) -> bool:
    if not isinstance(first, Mapping):
        return False
    if not first or any(map(is_single, first.values())):
        return True
    if all(isinstance(value, list | tuple) for value in first.values()):
        raise UsageError(
            f"A dict that holds only lists ({', '.join(map(repr, first))}) could be one record or a batch of them. "
            "Say which, with the write_rows or the write method of an hr.Writer."
        )
    return False


def _records_in(batch: Any) -> int:
    """It gives 0 for something that is no batch, which is refused when its turn comes."""
    column: Any = next(iter(batch.values()), None) if isinstance(batch, Mapping) else batch
    return 0 if is_single(column) else len(column)
