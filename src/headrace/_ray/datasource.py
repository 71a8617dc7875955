"""A file source behind Ray Data's interface. Scheduling and retries are Ray's."""

import math
from collections.abc import Iterable, Iterator
from functools import lru_cache, partial
from typing import Any

import numpy as np
import pyarrow as pa
import ray
from ray.data import Datasource, ReadTask
from ray.data.block import BlockMetadata
from ray.data.extensions import ArrowTensorArray

from headrace._decoders.arrow.arrays import to_array
from headrace._ray.parts import divide, read_part
from headrace._records.source import Source, Span
from headrace._stages.edits.editor import Editor
from headrace._types import Column, Columns

_SMALLEST_TASK, _LARGEST_TASK = 1 << 20, 64 << 20
_TASKS_PER_CPU = 2


class HeadraceDatasource(Datasource):  # type: ignore[misc]
    def __init__(self, source: Source, editor: Editor | None, *, cut_files: bool) -> None:
        super().__init__()
        self._source, self._cut_files = source, cut_files
        self._stored_bytes = int(source.shards().weights.sum())
        self._expansion = source.row_bytes() / source.profile().record_weight
        # Put once, with its features resolved, so that all tasks agree on them and none carries the list of files.
        self._reference = ray.put((source, editor))

    def default_blocks(self) -> int:
        """Ray's own choice is 200 tasks or more, each of which would take longer to schedule than to decode."""
        size = max(self._stored_bytes, self.estimate_inmemory_data_size())
        for_cpus = min(_TASKS_PER_CPU * int(ray.cluster_resources().get("CPU", 1)), size // _SMALLEST_TASK)
        return len(self._parts(max(math.ceil(size / _LARGEST_TASK), for_cpus, 1)))

    def _parts(self, count: int) -> list[list[Span]]:
        """Without any data, one empty part gives Ray the schema."""
        return divide(self._source, count, cut_files=self._cut_files) or [[]]

    def estimate_inmemory_data_size(self) -> int:
        return int(self._stored_bytes * self._expansion)

    def get_read_tasks(self, parallelism: int, per_task_row_limit: int | None = None, **context: Any) -> list[Any]:
        names, tasks = self._source.shards().names, []
        for part in self._parts(parallelism):
            metadata = BlockMetadata(
                num_rows=None,
                size_bytes=int(sum(span.stop - span.start for span in part) * self._expansion),
                input_files=list(dict.fromkeys(names[span.shard] for span in part)),
                exec_stats=None,
            )
            read = partial(_tables, self._reference, part)
            tasks.append(ReadTask(read, metadata, per_task_row_limit=per_task_row_limit))
        return tasks


@lru_cache(maxsize=2)
def _fetch(reference: Any) -> tuple[Source, Editor | None]:
    """A worker's later tasks reuse its decoders, and what it has learnt of the files."""
    fetched: tuple[Source, Editor | None] = ray.get(reference)
    return fetched


def _tables(reference: Any, part: list[Span]) -> Iterator[Any]:
    source, editor = _fetch(reference)
    batches: Iterable[Columns] = read_part(source, part, editor)
    if not part and not (editor and editor.rewrites):
        batches = [source.decode([], np.zeros(0, np.int64), 0).columns]
    for columns in batches:
        yield pa.table({name: _to_array(column) for name, column in columns.items()})


def _to_array(column: Column) -> Any:
    """Only Ray's tensor type comes back out of it as one array of several dimensions."""
    if isinstance(column, np.ndarray) and column.ndim > 1 and column.size:
        return ArrowTensorArray.from_numpy(column.astype(np.float32) if column.dtype.name == "bfloat16" else column)
    return to_array(column)
