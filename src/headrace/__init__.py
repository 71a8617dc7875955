"""Training batches from the files you already have: fast, each record once, with exact resume."""

from importlib import import_module
from typing import TYPE_CHECKING

from headrace._columns import Bytes, Ragged
from headrace._data import stream
from headrace._dataset import Dataset, dataset
from headrace._errors import CorruptDataError, HeadraceError, SchemaError, StateError, WorkerError
from headrace._features.feature_ids import feature_id
from headrace._features.hashed import Hashed
from headrace._features.origin import Origin
from headrace._features.specs import Buffer, Concat, Fixed, Padded, Raw, Steps, VarLen
from headrace._features.tensor import Tensor
from headrace._formats.csv_options import CSV
from headrace._loader.loader import Loader
from headrace._mix import mix
from headrace._order.options import Shuffle
from headrace._stages.budget import Budget
from headrace._storage.cache.folder import Cache
from headrace._storage.retry import Retry

# Most jobs need none of these, so they are imported on first use.
_LATE = {
    "Image": "_images.spec",
    "Writer": "_writing.writer",
    "decode": "_decode",
    "hourly_folders": "_storage.hours",
    "write": "_writing.writer",
}
if TYPE_CHECKING:
    from headrace import transforms as transforms
    from headrace._decode import decode
    from headrace._images.spec import Image
    from headrace._storage.hours import hourly_folders
    from headrace._writing.writer import Writer, write
else:

    def __getattr__(name: str) -> object:
        if name == "transforms":
            return import_module("headrace.transforms")
        if name not in _LATE:
            raise AttributeError(f"module 'headrace' has no attribute {name!r}")
        return globals().setdefault(name, getattr(import_module(f"headrace.{_LATE[name]}"), name))

    def __dir__() -> list[str]:
        return sorted({*globals(), *_LATE})


__version__ = "0.2.0"

__all__ = [
    "CSV",
    "Budget",
    "Buffer",
    "Bytes",
    "Cache",
    "Concat",
    "CorruptDataError",
    "Dataset",
    "Fixed",
    "Hashed",
    "HeadraceError",
    "Image",
    "Loader",
    "Origin",
    "Padded",
    "Ragged",
    "Raw",
    "Retry",
    "SchemaError",
    "Shuffle",
    "StateError",
    "Steps",
    "Tensor",
    "VarLen",
    "WorkerError",
    "Writer",
    "dataset",
    "decode",
    "feature_id",
    "hourly_folders",
    "mix",
    "stream",
    "write",
]
