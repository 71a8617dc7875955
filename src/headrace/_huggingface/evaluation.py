"""Gathers an evaluation's results from all ranks, without those of filler."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, pairwise
from typing import Any

import torch
from accelerate.utils import recursively_apply
from transformers.trainer_pt_utils import find_batch_size

from headrace._huggingface.inputs import Filler


class Evaluation:
    """Gives the Trainer's evaluation loop its batches, its step and its gather. Ranks may differ in their rows."""

    remainder = -1  # Accelerate is to trim nothing

    def __init__(self, batches: Iterable[dict[str, Any]], accelerator: Any, step: Callable[..., Any]) -> None:
        self._batches, self._accelerator, self._step = batches, accelerator, step
        self._rows_by_rank: list[int] = []
        self._is_filler = self._loss_is_next = False
        self.end_of_dataloader = False
        self.rows = 0  # of all ranks

    def __iter__(self) -> Iterator[dict[str, Any]]:
        state = self._accelerator.gradient_state
        state._add_dataloader(self)  # which is where `batch_eval_metrics` looks for the last batch
        try:
            for inputs, following in pairwise(chain(self._batches, [None])):
                assert inputs is not None
                self._is_filler, self.end_of_dataloader = isinstance(inputs, Filler), following is None
                self._rows_by_rank = self._counts(find_batch_size(inputs) or 1)
                self.rows += sum(self._rows_by_rank)
                yield inputs
        finally:
            state._remove_dataloader(self)

    def step(self, *args: Any, **kwargs: Any) -> Any:
        loss, *rest = self._step(*args, **kwargs)
        self._loss_is_next = loss is not None
        return loss, *rest

    def gather(self, value: Any) -> Any:
        if not self._loss_is_next:
            return recursively_apply(self._gather_rows, value)
        # The loop has repeated the batch's mean loss by its own idea of the batch size.
        self._loss_is_next = False
        losses = self._accelerator.gather(value[:1])
        return losses.repeat_interleave(torch.tensor(self._rows_by_rank, device=losses.device))

    def _counts(self, count: int) -> list[int]:
        own = torch.tensor([0 if self._is_filler else count], device=self._accelerator.device)
        return list(self._accelerator.gather(own).tolist())

    def _gather_rows(self, tensor: Any) -> Any:
        tensor = torch.atleast_1d(tensor)
        counts = self._counts(len(tensor))
        parts = self._accelerator.gather(self._accelerator.pad_across_processes(tensor)).tensor_split(len(counts))
        return torch.cat([part[:count] for part, count in zip(parts, counts, strict=True)])
