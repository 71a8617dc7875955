"""Python datasets through hr.Loader and through PyTorch's DataLoader, with equal numbers of workers.

Both keep their workers between epochs and deliver tensors. After one untimed epoch they take turns, so that drift hits
both alike, and the median epoch counts. The DataLoader gets the best of two prefetch factors and, for small samples, of
a collate to NumPy, whose pickles cost less than tensors in shared memory. Large arrays have a floor only with workers.

Arguments choose cases by words of their names: `python_datasets.py small streamed` runs those that have both.
"""

import contextlib
import os
import re
import signal
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from report import Report

import headrace as hr

CASES = (("indexed", 0), ("indexed", 1), ("indexed", 2), ("streamed", 0), ("streamed", 2))


class Small:
    """A few numbers and a short vector."""

    batch_size, epochs = 64, 25  # an epoch is short, so its time varies much

    def __init__(self) -> None:
        self.vectors = np.random.default_rng(0).normal(size=(19_200, 16)).astype("float32")

    def __len__(self) -> int:
        return len(self.vectors)

    def __getitem__(self, index: int) -> dict:
        return {"id": index, "x": self.vectors[index] * 2, "weight": index / 7}


class Large:
    """A 3 x 224 x 224 float32 array of 602 KB."""

    batch_size, epochs = 32, 7

    def __init__(self) -> None:
        self.pictures = np.random.default_rng(0).random((16, 3, 224, 224), "float32")

    def __len__(self) -> int:
        return 960

    def __getitem__(self, index: int) -> dict:
        return {"id": index, "x": self.pictures[index % 16] * 2}


def as_streams(data, workers: int) -> tuple[object, object]:
    """The same examples as one shard for each worker: ours, and the DataLoader's."""
    from torch.utils.data import IterableDataset, get_worker_info

    shards = max(workers, 1)

    def open_shard(shard: int):
        return (data[index] for index in range(shard, len(data), shards))

    class Shards(IterableDataset):
        def __iter__(self):
            return open_shard(get_worker_info().id if workers else 0)

    return hr.stream(open_shard, shards), Shards()


def to_numpy(examples: list[dict]) -> dict:
    return {name: np.array([example[name] for example in examples]) for name in examples[0]}


def seconds(loader, count: int) -> float:
    """The consumer reads one value of each page, so that no side gains by leaving pages unmapped."""
    import torch

    ids, start = [], time.perf_counter()
    for batch in loader:
        ids.append(torch.as_tensor(batch["id"]).numpy().copy())
        torch.as_tensor(batch["x"]).numpy().reshape(-1)[::1024].sum()
    elapsed = time.perf_counter() - start
    if not np.array_equal(np.sort(np.concatenate(ids)), np.arange(count)):
        raise SystemExit("an epoch did not hold each id once")
    return elapsed


def rates(data, workers: int, streamed: bool) -> tuple[float, float]:
    """Examples per second: ours, and the DataLoader's best."""
    from torch.utils.data import DataLoader

    our_data, their_data = as_streams(data, workers) if streamed else (data, data)
    shuffle = hr.Shuffle(files=False, records=0, interleave=max(workers, 1)) if streamed else True
    settings = [{"persistent_workers": True, "prefetch_factor": each} for each in (2, 8)] if workers else [{}]
    if isinstance(data, Small):
        settings.append(settings[-1] | {"collate_fn": to_numpy})
    peers = [DataLoader(their_data, data.batch_size, not streamed, num_workers=workers, **each) for each in settings]
    for peer in peers:
        seconds(peer, len(data))
    with hr.Loader(our_data, data.batch_size, shuffle=shuffle, processes=workers, to="torch") as loader:
        seconds(loader, len(data))
        epochs = [[seconds(each, len(data)) for each in (loader, *peers)] for _ in range(data.epochs)]
    ours, *theirs = (len(data) / statistics.median(each) for each in zip(*epochs, strict=True))
    return ours, max(theirs)


def seconds_to_notice(number: int, whom: str) -> float:
    """From a signal to the worker or to this process, until its exception reaches a consumer that was waiting."""

    def stall(examples: list) -> None:
        sent.write_text(str(time.time()))
        os.kill(os.getpid() if whom == "worker" else os.getppid(), number)
        time.sleep(60)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    with tempfile.TemporaryDirectory() as folder:
        sent = Path(folder, "sent")
        with contextlib.suppress(hr.WorkerError, KeyboardInterrupt):
            list(hr.Loader([0], 1, collate=stall, processes=2))
        return time.time() - float(sent.read_text())


def memory_growth() -> float:
    """Memory of this process and its workers after the 20th shuffled epoch, over that after the second."""
    data, pids, sizes = Large(), {os.getpid()}, []
    with hr.Loader(data, 8, shuffle=True, transform=lambda batch: (os.getpid(), batch), processes=2) as loader:
        for _ in range(20):
            pids.update(pid for pid, _ in loader)
            rollups = [Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in pids]
            sizes.append(sum(int(re.search(r"Pss: +(\d+)", each)[1]) for each in rollups))
    return sizes[-1] / sizes[1]


def main(words: list[str]) -> int:
    def chosen(name: str) -> bool:
        return all(word in name for word in words)

    report = Report()
    for name, measure, most in (
        ("seconds from a worker's death to the error", lambda: seconds_to_notice(signal.SIGKILL, "worker"), 5),
        ("seconds from Ctrl-C to KeyboardInterrupt", lambda: seconds_to_notice(signal.SIGINT, "parent"), 2),
        ("memory after 20 epochs over that after 2", memory_growth, 1.2),
    ):
        if chosen(name):
            report.at_most(name, measure(), most)
    for samples, data, floors in (("small samples", Small(), (0.9, 1.0)), ("600 KB arrays", Large(), (None, 1.3))):
        for kind, workers in CASES:
            if not chosen(name := f"{samples}, {kind}, {workers} workers"):
                continue
            ours, theirs = rates(data, workers, kind == "streamed")
            report.note(f"{name}, examples/s", ours, f" (DataLoader: {theirs:,.0f})")
            if (floor := floors[workers > 0]) is not None:
                report.at_least(f"{name}, times DataLoader", ours / theirs, floor)
            else:
                report.note(f"{name}, times DataLoader", ours / theirs)
    return report.status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
