"""What each file format provides to `Writer`."""

import importlib
from abc import ABC, abstractmethod
from typing import Any, ClassVar, Protocol, TypeAlias

from headrace._columns import Bytes
from headrace._errors import SchemaError, UsageError

# Each module defines `ENCODER`, a subclass of Encoder, and is imported on first use.
ENCODERS = {
    "tfrecord": "headrace._writing.tfrecord",
    "parquet": "headrace._writing.parquet",
    "block": "headrace._writing.block",
}

# Columns of one length. Each is a NumPy array, a Ragged or Bytes over NumPy arrays, an Arrow array, or a list of Python
# values in which None is a missing value. `values.to_column` turns any of them into one of the first three.
Batch: TypeAlias = dict[str, Any]


class Output(Protocol):
    def write(self, data: bytes | memoryview, /) -> object: ...


class EncodedRecords(Protocol):
    """Records that are ready to be written, such as a `Bytes` or an Arrow table."""

    def __len__(self) -> int: ...

    def __getitem__(self, rows: slice, /) -> Any: ...


class Shard(Protocol):
    def write(self, records: Any, /) -> None:
        """Appends a slice of an `EncodedRecords`, which may be as short as one record. Copy what you hold back."""

    def finish(self) -> None:
        """Writes whatever is held back, and any footer. A shard may be empty. It is not called after a failure."""


class Encoder(ABC):
    """One serves all shards of a `Writer`, so it can hold every batch to one schema."""

    compressions: ClassVar[tuple[str, ...]]  # the first is the default

    def __init__(self, compression: str) -> None:
        self.compression = compression

    @abstractmethod
    def encode(self, batch: Batch) -> EncodedRecords:
        """Raises `SchemaError` for a value that the format cannot hold. The batch may have no rows."""

    def describe(self, schema: Any) -> None:  # noqa: B027
        """Is shown the schema of each Arrow batch before its columns, in case the format can keep its metadata."""

    def encode_records(self, records: Bytes) -> EncodedRecords:
        """For records that are already serialized."""
        raise UsageError("This format holds columns, not serialized records. Parse them first, with hr.decode.")

    @abstractmethod
    def open(self, output: Output) -> Shard:
        """Starts a shard. The writer commits or aborts `output` itself."""


def refusal(name: str, problem: str) -> SchemaError:
    return SchemaError(f"Feature {name!r} {problem}", feature=name)


def load_encoder(format: str) -> type[Encoder]:
    encoder: type[Encoder] = importlib.import_module(ENCODERS[format]).ENCODER
    return encoder
