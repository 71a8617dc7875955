"""A loop under Accelerate, with gradient accumulation, checkpoints and evaluation.

    accelerate launch examples/accelerate_loop.py /tmp/job

Run it again after a kill, on any number of processes, and it goes on from its last checkpoint.
"""

import contextlib
import sys
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import torch
from accelerate import Accelerator
from sample_data import FEATURES, WIDTH, write_shards

import headrace as hr

EPOCHS, ACCUMULATED, SAVE_EVERY = 3, 4, 10


class Progress:
    """Accelerate keeps only the main process's copy of what it saves, so that holds the states of all ranks."""

    def __init__(self, loader: hr.Loader) -> None:
        self.loader, self.step = loader, 0

    def state_dict(self) -> dict:
        return {"loader": self.loader.state_dict(all_ranks=True), "step": self.step}

    def load_state_dict(self, state: dict) -> None:
        self.loader.load_state_dict(state["loader"])
        self.step = state["step"]


def groups_of(loader: hr.Loader) -> Iterator[list[dict]]:
    """One epoch's batches, a step's worth at a time. Nothing is fetched ahead, so a state after a step is exact."""
    batches = iter(loader)
    while group := list(islice(batches, ACCUMULATED)):
        yield group


def train_step(accelerator: Accelerator, model: torch.nn.Module, optimizer: torch.optim.Optimizer, group: list) -> None:
    for batch in group:
        with contextlib.nullcontext() if batch is group[-1] else accelerator.no_sync(model):
            loss = torch.nn.functional.binary_cross_entropy_with_logits(model(batch["x"])[:, 0], batch["label"])
            accelerator.backward(loss / len(group))
    optimizer.step()
    optimizer.zero_grad()


@torch.no_grad()
def evaluate(accelerator: Accelerator, model: torch.nn.Module, loader: hr.Loader) -> torch.Tensor:
    """Whether each record was classed rightly. Accelerate cannot tell filler, so the mask is gathered too."""
    results = []
    for batch in loader:
        right = (model(batch["x"])[:, 0] > 0) == batch["label"].bool()
        right, is_padding = accelerator.gather((right, batch["is_padding"]))
        results.append(right[~is_padding])
    return torch.cat(results)


def main(folder: Path) -> None:
    accelerator = Accelerator()
    with accelerator.main_process_first():
        train_data = hr.dataset(write_shards(folder / "train"), FEATURES)
        held_data = hr.dataset(write_shards(folder / "validation", (200, 101), seed=1), FEATURES)
    # Loaders split the data and move it themselves, so they are not prepared.
    train = hr.Loader(train_data, 32, shuffle=True, to="torch", device=accelerator.device)
    held = hr.Loader(held_data, 32, uneven="pad", to="torch", device=accelerator.device)

    torch.manual_seed(0)
    model = torch.nn.Linear(WIDTH, 1)
    model, optimizer = accelerator.prepare(model, torch.optim.SGD(model.parameters(), lr=0.5))
    progress, checkpoint = Progress(train), folder / "checkpoint"
    accelerator.register_for_checkpointing(progress)
    if checkpoint.exists():
        accelerator.load_state(checkpoint)

    while train.epoch < EPOCHS:
        for group in groups_of(train):
            train_step(accelerator, model, optimizer, group)
            progress.step += 1
            if progress.step % SAVE_EVERY == 0:
                accelerator.save_state(checkpoint)
        right = evaluate(accelerator, model, held)
        accelerator.print(f"validation: {right.sum()} of {len(right)} right")
        accelerator.save_state(checkpoint)
    accelerator.wait_for_everyone()
    accelerator.end_training()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
