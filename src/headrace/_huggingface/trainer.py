"""`headrace.huggingface.Trainer`."""

import math
import sys
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
import transformers
from transformers.trainer_utils import PREFIX_CHECKPOINT_DIR, get_last_checkpoint, has_length

from headrace._errors import UsageError
from headrace._huggingface.evaluation import Evaluation
from headrace._huggingface.inputs import Filler, Inputs
from headrace._huggingface.states import read_states, write_state
from headrace._loader.loader import Loader

_NO_LABEL = -100


class Trainer(transformers.Trainer):  # type: ignore[misc]
    """A `transformers.Trainer` that also takes an `hr.Loader` wherever that takes a dataset.

    The loader makes the batches, so the arguments for batch sizes, samplers, collators and workers do not apply to it.
    Each checkpoint holds the training loader's state, which also resumes on another world size. Rows that
    `uneven="pad"` adds reach neither the loss, the metrics nor the predictions.
    """

    _resumed = False
    _before_step: tuple[int, Any] = (-1, None)  # a global step, and the loader's state before its batches

    @property
    def _loader(self) -> Loader | None:
        """The training loader, if it has a state."""
        loader = self.train_dataset
        return loader if isinstance(loader, Loader) and loader._options.coordinator is None else None

    def _validate_args(self) -> None:
        if isinstance(self.train_dataset, Loader) and self.args.max_steps <= 0:
            try:
                len(Inputs(self.train_dataset, None))
            except TypeError as error:
                raise UsageError(f"The Trainer needs max_steps, or a loader with a length. {error}") from None
        super()._validate_args()

    def get_train_dataloader(self) -> Any:
        if isinstance(self.train_dataset, Loader):
            return self._inputs(self.train_dataset)
        return super().get_train_dataloader()

    def get_total_train_batch_size(self, args: Any) -> Any:
        """For the Trainer's reports of its speed."""
        if not isinstance(self.train_dataset, Loader) or self.train_dataset._options.budget:
            return super().get_total_train_batch_size(args)
        job = self.train_dataset._place.current_job()
        return job.batch_size * job.ranks.world * args.gradient_accumulation_steps

    def num_examples(self, dataloader: Any) -> Any:
        if not isinstance(dataloader, Inputs):
            return super().num_examples(dataloader)
        return len(dataloader) * self.get_total_train_batch_size(self.args) // self.args.gradient_accumulation_steps

    def get_eval_dataloader(self, eval_dataset: Any = None) -> Any:
        data = self.eval_dataset if eval_dataset is None else eval_dataset
        data = self.eval_dataset[data] if isinstance(data, str) else data
        return self._inputs(data) if isinstance(data, Loader) else super().get_eval_dataloader(eval_dataset)

    def get_test_dataloader(self, test_dataset: Any) -> Any:
        if isinstance(test_dataset, Loader):
            return self._inputs(test_dataset)
        return super().get_test_dataloader(test_dataset)

    def _inputs(self, loader: Loader) -> Inputs:
        job = loader._place.current_job()
        shares = self.args.world_size // (self.get_tp_size() * self.get_cp_size() * self.get_sp_size())
        if job.ranks.world != shares and loader._options.coordinator is None:
            raise UsageError(
                f"The Trainer has {shares} data-parallel ranks, and the loader has world size {job.ranks.world}. Leave "
                "out rank and world_size, or under tensor parallelism pass those of the data-parallel group."
            )
        if shares > 1 and job.uneven == "allow" and not loader._options.order.repeat:
            raise UsageError(
                'The Trainer\'s ranks wait for each other at every step, so the loader needs uneven="pad", "drop" or '
                '"share", or steps_per_epoch.'
            )
        self._set_signature_columns_if_needed()
        return Inputs(loader, self._signature_columns if self.args.remove_unused_columns else None)

    # Filler

    def training_step(self, model: Any, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        if not isinstance(inputs, Filler):
            return super().training_step(model, inputs, *args, **kwargs)
        compute_loss = self.compute_loss  # not overridden here, since a subclass's own may never call ours
        with patch.object(self, "compute_loss", lambda *args, **kwargs: compute_loss(*args, **kwargs) * 0):
            return super().training_step(model, dict(inputs), *args, **kwargs)

    def _get_num_items_in_batch(self, batch_samples: list[Any], device: Any) -> Any:
        return super()._get_num_items_in_batch([_without_filler(each) for each in batch_samples], device)

    def evaluation_loop(self, dataloader: Any, *args: Any, **kwargs: Any) -> Any:
        if not isinstance(dataloader, Inputs):
            return super().evaluation_loop(dataloader, *args, **kwargs)
        evaluation = Evaluation(dataloader, self.accelerator, self.prediction_step)
        with (
            patch.object(self, "prediction_step", evaluation.step),
            patch.object(self, "gather_function", evaluation.gather),
            patch.object(self.args, "average_tokens_across_devices", False),  # each rank's loss is weighed by its rows
        ):
            output = super().evaluation_loop(evaluation, *args, **kwargs)
        return output._replace(num_samples=evaluation.rows)

    # Saving and resuming

    def get_batch_samples(self, *args: Any, **kwargs: Any) -> Any:
        """A checkpoint on SIGTERM may come between taking a step's batches and training on them."""
        if self.args.enable_jit_checkpoint and self._loader and self._before_step[0] != self.state.global_step:
            self._before_step = (self.state.global_step, self._loader.state_dict())
        return super().get_batch_samples(*args, **kwargs)

    def _save_checkpoint(self, model: Any, trial: Any) -> None:
        if self._loader:
            step, state = self._before_step
            folder = Path(self._get_output_dir(trial), f"{PREFIX_CHECKPOINT_DIR}-{self.state.global_step}")
            state = state if step == self.state.global_step else self._loader.state_dict()
            write_state(folder, state, self.args.process_index, self.args.world_size)
        super()._save_checkpoint(model, trial)

    def train(self, resume_from_checkpoint: Any = None, *args: Any, **kwargs: Any) -> Any:
        folder = get_last_checkpoint(self.args.output_dir) if resume_from_checkpoint is True else resume_from_checkpoint
        self._resumed, self._before_step = False, Trainer._before_step
        if folder and self._loader and not self.args.ignore_data_skip:
            self._loader.load_state_dict(read_states(Path(folder)))
            self._resumed = True
        return super().train(resume_from_checkpoint, *args, **kwargs)

    def get_resumed_dataloader(self, dataloader: Any, num_batches: int) -> Any:
        if isinstance(dataloader, Inputs):
            return dataloader
        return super().get_resumed_dataloader(dataloader, num_batches)

    def set_initial_training_values(self, args: Any, dataloader: Any) -> Any:
        """The epochs that `max_steps` takes are unknown after a resume, as earlier ones may have had other lengths."""
        epochs, *rest = super().set_initial_training_values(args, dataloader)
        return sys.maxsize if self._resumed and args.max_steps > 0 else epochs, *rest

    def _init_training_state(self, *args: Any, **kwargs: Any) -> Any:
        """Returns the epochs and batches that are done. The Trainer's own sums go wrong on another world size."""
        done = super()._init_training_state(*args, **kwargs)
        if not (self._resumed and self._loader and has_length(Inputs(self._loader, None))):
            return done
        here, limit = self._loader._place.here(), self._loader._options.steps_per_epoch
        batches, begun = here.step % limit if limit else here.step, math.ceil(self.state.epoch or 0)
        if not batches:
            return begun, 0
        if here.baseline is not None and not limit:  # the rest was shared out anew, so its length is unknown
            batches = 0
        return begun - 1, batches - batches % self.args.gradient_accumulation_steps


def _without_filler(inputs: Any) -> Any:
    if not isinstance(inputs, Filler):
        return inputs
    return inputs | {name: torch.full_like(inputs[name], _NO_LABEL) for name in {"labels", "shift_labels"} & {*inputs}}
