"""Lightning on two ranks, with validation, that is killed and resumes.

    python examples/lightning_ddp.py /tmp/job --die-at 30
    python examples/lightning_ddp.py /tmp/job

Lightning puts the training loader's state into its own checkpoints. It keeps only rank 0's, from which the other
ranks find the same step.
"""

import argparse
import gc
import os
import signal
from collections import Counter
from pathlib import Path

import lightning
import torch
import torch.distributed as dist
from lightning.pytorch.callbacks import ModelCheckpoint
from sample_data import FEATURES, WIDTH, write_shards

import headrace as hr


class Model(lightning.LightningModule):
    def __init__(self, folder: Path, die_at: int | None) -> None:
        super().__init__()
        self.folder, self.die_at = folder, die_at
        self.linear = torch.nn.Linear(WIDTH, 1)
        self.seen: list[int] = []
        self.scores = torch.zeros(2)

    def prepare_data(self) -> None:
        write_shards(self.folder / "train")
        write_shards(self.folder / "validation", (200, 101), seed=1)

    def loader(self, name: str, **options: object) -> hr.Loader:
        data = hr.dataset(self.folder / name, FEATURES)
        return hr.Loader(data, 32, uneven="pad", to="torch", **options)

    def train_dataloader(self) -> hr.Loader:
        return self.loader("train", shuffle=True)

    def val_dataloader(self) -> hr.Loader:
        return self.loader("validation")

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), lr=0.2)

    def training_step(self, batch: dict, index: int) -> torch.Tensor:
        if self.global_step == self.die_at:
            os.kill(os.getpid(), signal.SIGKILL)
        real = ~batch["is_padding"]
        self.seen += batch["id"][real].tolist()
        losses = torch.nn.functional.binary_cross_entropy_with_logits(
            self.linear(batch["x"])[:, 0], batch["label"], reduction="none"
        )
        return (losses * real).mean()

    def validation_step(self, batch: dict, index: int) -> None:
        right = ((self.linear(batch["x"])[:, 0] > 0) == batch["label"].bool())[~batch["is_padding"]]
        self.scores += torch.tensor([right.sum(), len(right)])

    def on_validation_epoch_end(self) -> None:
        dist.all_reduce(self.scores)
        self.print(f"validation: {self.scores[0]:.0f} of {self.scores[1]:.0f} right")
        self.scores = torch.zeros(2)

    def all_seen(self) -> list[int]:
        gathered = [None] * self.trainer.world_size
        dist.all_gather_object(gathered, self.seen)
        return [id for ids in gathered for id in ids]

    def on_save_checkpoint(self, checkpoint: dict) -> None:
        checkpoint["seen"] = self.all_seen()

    def on_load_checkpoint(self, checkpoint: dict) -> None:
        self.seen = checkpoint["seen"] if self.global_rank == 0 else []

    def on_train_end(self) -> None:
        times = Counter(Counter(self.all_seen()).values())
        self.print(", ".join(f"{count} records seen {each} times" for each, count in times.items()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--die-at", type=int, help="kill the job at this step")
    args = parser.parse_args()

    saver = ModelCheckpoint(args.folder, filename="latest", every_n_train_steps=8, enable_version_counter=False)
    trainer = lightning.Trainer(
        accelerator="cpu",
        devices=2,
        strategy="ddp",
        max_epochs=2,
        callbacks=[saver],
        logger=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    latest = args.folder / "latest.ckpt"
    trainer.fit(Model(args.folder, args.die_at), ckpt_path=latest if latest.exists() else None)


if __name__ == "__main__":
    main()
    gc.collect()  # Gloo can hang if the model outlives its group
    dist.destroy_process_group()  # Lightning leaves Gloo running, whose threads can abort Python's exit
