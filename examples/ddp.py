"""Data-parallel training that survives being killed, even if it comes back with another number of ranks.

    torchrun --standalone --nproc-per-node 3 examples/ddp.py /tmp/job --die-at 20
    torchrun --standalone --nproc-per-node 2 examples/ddp.py /tmp/job

The second command goes on from the last checkpoint, and reports that every record was trained on once an epoch.
"""

import argparse
import os
import signal
from collections import Counter
from pathlib import Path

import torch
import torch.distributed as dist
from sample_data import FEATURES, WIDTH, write_shards

import headrace as hr


def save(path: Path, model: torch.nn.Module, optimizer: torch.optim.Optimizer, loader: hr.Loader, seen: list) -> None:
    states = loader.state_dict(all_ranks=True)
    all_seen = [None] * dist.get_world_size()
    dist.all_gather_object(all_seen, seen)
    if dist.get_rank() == 0:
        parts = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "data": states}
        torch.save(parts | {"seen": [id for ids in all_seen for id in ids]}, path.with_suffix(".draft"))
        path.with_suffix(".draft").replace(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--die-at", type=int, help="kill the last rank after this many steps")
    args = parser.parse_args()

    dist.init_process_group("gloo")
    if dist.get_rank() == 0:
        write_shards(args.folder / "data")
    dist.barrier()

    # The ranks come from the process group. "pad" keeps their steps equal without leaving a record out.
    loader = hr.Loader(
        hr.dataset(args.folder / "data", FEATURES), 32, shuffle=hr.Shuffle(records=512), uneven="pad", to="torch"
    )
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(WIDTH, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.2)
    path, seen, steps = args.folder / "checkpoint.pt", [], 0
    if path.exists():
        checkpoint = torch.load(path, weights_only=True)
        model.load_state_dict(checkpoint["model"])
        optimizer.load_state_dict(checkpoint["optimizer"])
        loader.load_state_dict(checkpoint["data"])
        seen = checkpoint["seen"] if dist.get_rank() == 0 else []

    while loader.epoch < args.epochs:
        for batch in loader:
            real = ~batch["is_padding"]
            losses = torch.nn.functional.binary_cross_entropy_with_logits(
                model(batch["x"])[:, 0], batch["label"], reduction="none"
            )
            optimizer.zero_grad()
            (losses * real).mean().backward()
            optimizer.step()
            seen += batch["id"][real].tolist()
            steps += 1
            if steps % 8 == 0:
                save(path, model, optimizer, loader, seen)
            if steps == args.die_at and dist.get_rank() == dist.get_world_size() - 1:
                os.kill(os.getpid(), signal.SIGKILL)
    save(path, model, optimizer, loader, seen)

    if dist.get_rank() == 0:
        times = Counter(Counter(torch.load(path, weights_only=True)["seen"]).values())
        print(
            f"{steps} steps here; " + ", ".join(f"{count} records seen {each} times" for each, count in times.items())
        )
    dist.barrier()


if __name__ == "__main__":
    main()
    dist.destroy_process_group()  # once the model is gone: Gloo can hang if the model outlives its group
