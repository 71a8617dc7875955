"""Maps, packing, budgets, holdouts and global batches at the sizes of a large job, under a cap on memory.

    python stress.py [WORD ...]

Each case runs in its own process: an epoch, or on many ranks a few steps, and then a resume from its middle, which must
give the same next batch. Words choose the cases whose names have them all. Exit status 1: one failed or took too much.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from itertools import islice, product
from pathlib import Path

import numpy as np
from report import Report, peak_megabytes

import headrace as hr

CAP_MEGABYTES, LENGTH = 4096, 4096
# name -> files, records in each, tokens in a record, suffix
SIZES = {
    "50,000 files": (50_000, 16, 100, ".tfrecord.gz"),
    "50,000 Parquet files": (50_000, 16, 100, ".parquet"),
    "50,000 JSON files": (50_000, 16, 100, ".jsonl"),
    "100 MB records": (64, 1, 25_000_000, ".tfrecord"),
    "usual data": (8, 20_000, 500, ".tfrecord"),
    "ten times the data": (80, 20_000, 500, ".tfrecord"),
}


def shifted(columns: dict) -> dict:
    return {"tokens": hr.Ragged(columns["tokens"].values + 1, columns["tokens"].offsets)}


def stages(data: hr.Dataset, tokens: int, **options: object) -> dict[str, Callable[[], hr.Loader]]:
    rows, packed = 1 if tokens > LENGTH else 512, data.map(shifted).pack("tokens", LENGTH, too_long="split")
    world, budget = options.get("world_size", 1), hr.Budget({"tokens": 2 * max(tokens, LENGTH)}, padded=True)
    return {
        "holdout": lambda: hr.Loader(data.holdout(0.1)[0], rows, shuffle=True, **options),
        "map and pack": lambda: hr.Loader(packed, 8, shuffle=True, **options),
        "budget": lambda: hr.Loader(data, budget, shuffle=True, **options),
        "global batch": lambda: hr.Loader(data, global_batch_size=max(2 * rows, 2 * world), shuffle=True, **options),
        "packed global batch": lambda: hr.Loader(packed, global_batch_size=max(512, world), shuffle=True, **options),
    }


def write(folder: Path, files: int, records: int, tokens: int, suffix: str) -> None:
    """All are links to one file. Its values take four bytes each."""
    values, seed = np.random.default_rng(0).random((records, tokens), "float32"), folder / f"_seed{suffix}"
    if suffix == ".jsonl":
        seed.write_text("".join(json.dumps({"tokens": row}) + "\n" for row in values.tolist()))
    else:
        hr.write(seed, {"tokens": hr.Ragged(values.reshape(-1), np.arange(records + 1) * tokens)})
    for index in range(files):
        os.link(seed, folder / f"part-{index:05d}{suffix}")


def run(folder: str, tokens: str, stage: str, world: str) -> list[float]:
    resource.setrlimit(resource.RLIMIT_DATA, (CAP_MEGABYTES << 20,) * 2)
    began, ranks = time.perf_counter(), {"rank": int(world) - 1, "world_size": int(world), "steps_per_epoch": 20}
    data = hr.dataset(folder, {"tokens": hr.VarLen("float32")})
    make = stages(data, int(tokens), **(ranks if world != "1" else {}))[stage]

    def digest(batch: dict) -> float:
        return float(np.sum(getattr(batch["tokens"], "values", batch["tokens"])[:1000]))

    loader, saved = make(), {}
    for step, batch in enumerate(loader):
        if step.bit_count() <= 1 or (step - 1).bit_count() <= 1:
            saved[step] = loader.state_dict(), digest(batch)
    loader.close()
    middle = max(each for each in saved if each + 1 in saved)
    with make() as resumed:
        resumed.load_state_dict(saved[middle][0])
        if list(map(digest, islice(resumed, 1))) != [saved[middle + 1][1]]:
            raise SystemExit("the resumed loader gave another batch")
    return [time.perf_counter() - began, peak_megabytes(), len(json.dumps(saved[middle][0]))]


def main(words: list[str]) -> int:
    report, names = Report(), ["holdout", "map and pack", "budget", "global batch", "packed global batch"]
    for size, shape in SIZES.items():
        worlds = (1, 4096) if size in ("50,000 files", "ten times the data") else (1,)
        cases = {f"{size}, {stage}, {world:,} ranks": (stage, world) for world, stage in product(worlds, names)}
        if not (cases := {name: case for name, case in cases.items() if all(word in name for word in words)}):
            continue
        with tempfile.TemporaryDirectory() as folder:
            write(Path(folder), *shape)
            for name, case in cases.items():
                command = [sys.executable, __file__, "--run", folder, shape[2], *case]
                done = subprocess.run(list(map(str, command)), stdout=subprocess.PIPE)
                seconds, peak, state = [float("inf")] * 3 if done.returncode else json.loads(done.stdout)
                report.at_most(f"{name}: {seconds:.1f} s, state of {state:,} bytes, peak MB", peak, CAP_MEGABYTES)
    return report.status


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    sys.exit(print(json.dumps(run(*sys.argv[2:]))) if sys.argv[1:2] == ["--run"] else main(sys.argv[1:]))
