"""A loader's batches as the inputs of a model."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

import torch

from headrace._adapters.torch import to_tensors
from headrace._columns import Bytes, Ragged
from headrace._errors import UsageError
from headrace._loader.loader import Loader
from headrace._records.finisher import PADDING


class Filler(dict[str, Any]):
    """Inputs with no real row. The model still runs on them, since the other ranks wait for this one."""


class Inputs:
    """Stands in for a DataLoader. It has no `set_epoch`, as the Trainer's count of epochs may not be the loader's."""

    def __init__(self, loader: Loader, columns: Collection[str] | None) -> None:
        self._loader, self._columns = loader, columns

    def __len__(self) -> int:
        options = self._loader._options
        if options.order.file_keep_rate < 1 and options.steps_per_epoch is None:  # the Trainer asks only once
            raise TypeError("With file_keep_rate, each epoch has another length.")
        return len(self._loader)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return map(self._inputs, self._loader)

    def _inputs(self, batch: Any) -> dict[str, Any]:
        if not isinstance(batch, Mapping):
            raise UsageError(f"The Trainer needs each batch to be a dict of columns, not {type(batch).__name__}.")
        inputs = to_tensors({name: batch[name] for name in batch if self._is_wanted(name)})
        padding = inputs.pop(PADDING, None)
        if padding is None and self._loader._options.uneven == "pad":
            raise UsageError(f'With uneven="pad", a transform must keep the column {PADDING!r}, which marks filler.')
        for name, column in inputs.items():
            if isinstance(column, Ragged | Bytes):
                raise UsageError(
                    f"Column {name!r} is an hr.{type(column).__name__}, and a model takes tensors. Declare it as "
                    "hr.Padded, pack it, or convert it in a transform."
                )
        if "label" in inputs and "labels" not in inputs:  # as the Trainer's own collator does
            inputs["labels"] = inputs.pop("label")
        if padding is None or not padding.any():
            return dict(inputs)
        return Filler(inputs) if padding.all() else {name: _rows(each, ~padding) for name, each in inputs.items()}

    def _is_wanted(self, name: str) -> bool:
        return self._columns is None or name in self._columns or name == PADDING


def _rows(column: Any, mask: Any) -> Any:
    if isinstance(column, Mapping):
        return {name: _rows(each, mask) for name, each in column.items()}
    if isinstance(column, list) and len(column) == len(mask):
        return [value for value, kept in zip(column, mask.tolist(), strict=True) if kept]
    return column[mask] if isinstance(column, torch.Tensor) and column.shape[:1] == mask.shape else column
