"""Runs the jobs of test_two_ranks.py: Lightning's, and those of the Accelerate example."""

import os
import signal
import sys
from pathlib import Path

import accelerate_loop
import lightning
import torch
import torch._dynamo  # the optimizer imports it, which would otherwise happen in each fork
import torch.distributed as dist
from lightning.pytorch.callbacks import ModelCheckpoint
from support.forks import die, launch, note

import headrace as hr

FOLDER = Path(sys.argv[1])


def die_together():
    dist.barrier()
    die()


class Module(lightning.LightningModule):
    def __init__(self, notes, die_at):
        super().__init__()
        self.layer, self.notes, self.die_at = torch.nn.Linear(1, 1, bias=False), notes, die_at

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)

    def train_dataloader(self):
        return hr.Loader(hr.dataset(FOLDER / "train"), 4, shuffle=True, filter=lambda batch: batch["id"] % 5 > 0)

    def val_dataloader(self):
        return hr.Loader(hr.dataset(FOLDER / "held"), 4, uneven="pad")

    def training_step(self, batch, index):
        if (self.current_epoch, index) == self.die_at:
            die_together()
        note(self.notes, "batches", [self.current_epoch, batch["id"].tolist()])
        return self.layer.weight.sum()

    def validation_step(self, batch, index):
        if not self.trainer.sanity_checking:
            note(self.notes, "scored", [self.current_epoch, batch["id"][~batch["is_padding"]].tolist()])


def fit(name, notes, save_every=None, die_at=None):
    saver = ModelCheckpoint(FOLDER / name, "latest", every_n_train_steps=save_every, enable_version_counter=False)
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    trainer = lightning.Trainer(accelerator="cpu", devices=2, strategy="ddp", max_epochs=3, callbacks=[saver], **quiet)
    latest = FOLDER / name / "latest.ckpt"
    trainer.fit(Module(FOLDER / name / notes, die_at), ckpt_path=latest if latest.exists() else None)


def accelerate(name, notes, die_at=None):
    train_step, evaluate, steps = accelerate_loop.train_step, accelerate_loop.evaluate, []

    def noted_step(accelerator, model, optimizer, group):
        if len(steps) == die_at:
            die_together()
        steps.append(group)
        train_step(accelerator, model, optimizer, group)
        ids = [id for batch in group for id in batch["id"].tolist()]
        note(FOLDER / name / notes, "steps", [ids, next(model.parameters()).tolist()])

    def noted_evaluation(*arguments):
        right = evaluate(*arguments)
        note(FOLDER / name / notes, "scores", [int(right.sum()), len(right)])
        return right

    os.environ["ACCELERATE_USE_CPU"] = "true"
    accelerate_loop.train_step, accelerate_loop.evaluate = noted_step, noted_evaluation
    accelerate_loop.main(FOLDER / name)


if __name__ == "__main__":
    assert launch(2, fit, "lightning", "whole") == 0
    for name, save_every, die_at in (("lightning-within", 4, (1, 3)), ("lightning-end", None, (2, 0))):
        assert launch(2, fit, name, "killed", save_every, die_at) == -signal.SIGKILL
        assert launch(2, fit, name, "resumed", save_every) == 0

    assert launch(2, accelerate, "accelerate", "whole") == 0
    for name, die_at, world in (("accelerate-within", 22, 2), ("accelerate-end", 32, 2), ("accelerate-alone", 22, 1)):
        assert launch(2, accelerate, name, "killed", die_at) == -signal.SIGKILL
        assert launch(world, accelerate, name, "resumed") == 0
