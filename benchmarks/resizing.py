"""The size of a rank's state after a change of world size, and the time to load the list of all ranks' states."""

import json
import os
import sys
import tempfile
import time
import warnings
from itertools import islice
from pathlib import Path

import numpy as np
from report import Report

import headrace as hr


def measure(report: Report, data: hr.Dataset, name: str, world: int) -> None:
    def loader(rank: int, size: int) -> hr.Loader:
        return hr.Loader(
            data, 8, shuffle=hr.Shuffle(records=64), steps_per_epoch=9, rank=rank, world_size=size, threads=1
        )

    def state_after_a_step(each: hr.Loader) -> dict:
        with each:
            list(islice(each, 2))
            return each.state_dict()

    states = [state_after_a_step(loader(rank, world)) for rank in range(world)]
    sizes, seconds = [], []
    for rank in (0, world // 2, world - 9):
        resumed, start = loader(rank, world - 8), time.perf_counter()
        resumed.load_state_dict(states)
        seconds.append(time.perf_counter() - start)
        sizes += [len(json.dumps(resumed.state_dict())), len(json.dumps(state_after_a_step(resumed)))]
    report.at_most(f"{name}, {world:,} ranks to {world - 8:,}: bytes in a rank's state", max(sizes), 8192)
    report.at_most(f"{name}, {world:,} ranks to {world - 8:,}: seconds to load the list", sorted(seconds)[1], 2)


def main() -> int:
    report = Report()
    for compression, files in (("none", 64), ("gzip", 50_000)):
        with tempfile.TemporaryDirectory() as scratch:
            seed, folder = Path(scratch) / "seed", Path(scratch) / "data"
            hr.write(seed, [{"id": np.arange(4_000_000 // files)}], compression=compression)
            folder.mkdir()
            for index in range(files):
                os.link(seed, folder / f"part-{index:05d}")
            for world in (1024, 4096):
                measure(report, hr.dataset(folder), f"{files:,} files, compression {compression}", world)
    return report.status


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    sys.exit(main())
