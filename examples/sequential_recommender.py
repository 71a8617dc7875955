"""Predicts a user's next item from those before it: sliding windows, hashed ids, a holdout by user, padded budgets.

torchrun --standalone --nproc-per-node 2 examples/sequential_recommender.py /tmp/histories
"""

import sys
from pathlib import Path

import numpy as np
import torch
import torch.distributed as dist

import headrace as hr

BUCKETS, LONGEST = 512, 20


def write_histories(folder: Path) -> None:
    """One record for each user, who mostly moves on from an item to the next."""
    rng = np.random.default_rng(0)
    walks = [
        np.cumsum(rng.choice([1, 17], length, p=[0.9, 0.1])) + rng.integers(60) for length in rng.integers(3, 40, 800)
    ]
    items = hr.Bytes.from_list(f"item-{item % 60}" for walk in walks for item in walk)
    offsets = np.cumsum([0, *map(len, walks)])
    hr.write(folder / "part.parquet", {"user": np.arange(800), "items": hr.Ragged(items, offsets)}, shards=4)


def prefixes(columns: dict) -> dict:
    """A row for each item but a user's first, with up to LONGEST items before it."""
    histories = [items[max(at - LONGEST, 0) : at] for items in columns["items"] for at in range(1, len(items))]
    return {"history": histories, "target": np.concatenate([items[1:] for items in columns["items"]])}


class NextItem(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.items, self.scores = torch.nn.Embedding(BUCKETS, 32), torch.nn.Linear(32, BUCKETS)
        self.reader = torch.nn.GRU(32, 32, batch_first=True)

    def forward(self, history: hr.Ragged) -> torch.Tensor:
        states = self.reader(self.items(history.to_padded()))[0]
        return self.scores(states[torch.arange(len(history)), history.lengths - 1])


def main(folder: Path) -> None:
    dist.init_process_group("gloo")
    if dist.get_rank() == 0 and not folder.exists():
        write_histories(folder)
    dist.barrier()

    sides = hr.dataset(folder).holdout(0.1, by="user")
    train, held = (side.map(hr.transforms.hash_ids("items", BUCKETS)).map(prefixes) for side in sides)
    budget = hr.Budget({"history": 1024}, padded=True)
    torch.manual_seed(0)
    model = torch.nn.parallel.DistributedDataParallel(NextItem())
    optimizer = torch.optim.Adam(model.parameters(), lr=0.02)

    loader = hr.Loader(train, budget, shuffle=True, to="torch")
    for batch in loader:
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(batch["history"]), batch["target"]).backward()
        optimizer.step()

    score = torch.zeros(2)
    with torch.no_grad():
        for batch in hr.Loader(held, budget, uneven="pad", to="torch"):
            right = model.module(batch["history"]).argmax(1) == batch["target"]
            score += torch.stack([right[~batch["is_padding"]].sum(), (~batch["is_padding"]).sum()])
    dist.all_reduce(score)
    stats = loader.stats()
    sys.stdout.write(
        f"{stats['batches']} steps of {stats['rows']} rows; held out: {score[0]:.0f} of {score[1]:.0f} right\n"
    )
    dist.barrier()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
    dist.destroy_process_group()  # once the model is gone: Gloo can hang if the model outlives its group
