"""Run by torchrun on two nodes. One worker is killed once, and the other is restarted with it."""

import os
import signal
import sys
import time
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist

import headrace as hr

folder = Path(sys.argv[1])
store, rank, world_size = next(dist.rendezvous("env://"))
dist.init_process_group("gloo", store=store, rank=rank, world_size=world_size)
restarted = (folder / "killed").exists()
dist.barrier()
store.set_timeout(timedelta(seconds=30))
for steps, _ in enumerate(hr.Loader(hr.dataset(folder / "data"), 50, shuffle=True, partition="records"), 1):
    dist.all_reduce(torch.ones(1))
    if steps == 5 and not restarted:
        if rank == 1:
            (folder / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        time.sleep(120)  # a long step, during which the launcher ends this worker
dist.barrier()
print(f"restarts {os.environ['TORCHELASTIC_RESTART_COUNT']}, steps {steps}")
dist.destroy_process_group()
