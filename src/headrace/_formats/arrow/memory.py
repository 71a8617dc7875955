"""A table in memory, in the place of a file."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

from headrace._storage.files import File


@dataclass(frozen=True, slots=True)
class MemoryTable(File):
    """Its size is its number of rows."""

    table: Any = field(compare=False, repr=False)
    remote: ClassVar[bool] = False

    def read_into(self, offset: int, buffer: memoryview) -> int:
        raise TypeError("A table in memory has no bytes to read.")


def _is_table_or_frame(data: Any) -> bool:
    return hasattr(data, "columns") and hasattr(data, "__arrow_c_stream__")


def as_memory_table(data: Any) -> MemoryTable | None:
    """For an Arrow table or record batch, or a data frame. A single column is taken for a list of paths."""
    if hasattr(data, "read_next_batch") or (isinstance(data, list | tuple) and any(map(_is_table_or_frame, data))):
        raise TypeError("hr.dataset takes one table. Join several with pa.concat_tables, or use a reader's read_all().")
    if not _is_table_or_frame(data):
        return None
    import pyarrow as pa

    table = pa.table(data)
    return MemoryTable("<table>", len(table), "", table)
