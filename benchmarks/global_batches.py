"""What a global batch costs on one rank, beside a plain loader with batches of that size."""

import json
import statistics
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from report import Report, peak_megabytes
from turns import speeds
from workloads import WORKLOADS, shards

import headrace as hr

SIDES = {"plain": None, "default lanes": {}, "64 lanes": {"lanes": 64}}


def epoch(name: str, side: str) -> int:
    """The records that were delivered or dropped."""
    data, size = (
        hr.dataset(shards(name, Path(tempfile.gettempdir()) / "headrace-workloads")),
        WORKLOADS[name].batch_size,
    )
    options = {"batch_size": size} if SIDES[side] is None else {"global_batch_size": size, **SIDES[side]}
    loader = hr.Loader(data, shuffle=True, **options)
    return sum(len(batch["label"]) for batch in loader) + loader.stats()["dropped"]


def peak(name: str, side: str) -> float:
    return json.loads(subprocess.run([sys.executable, __file__, name, side], stdout=subprocess.PIPE, check=True).stdout)


def main() -> int:
    report = Report()
    for name, sides in (("clicks", list(SIDES)), ("clicks-gzip", list(SIDES)[:2])):
        found = speeds({side: partial(epoch, name, side) for side in sides}, WORKLOADS[name].records, rounds=9)
        peaks = {side: statistics.median(peak(name, side) for _ in range(5)) for side in sides}
        for side in sides[1:]:
            rate, memory = found[side].rate / found["plain"].rate, peaks[side] / peaks["plain"]
            if SIDES[side]:
                report.note(f"{name}, {side}: rate over plain", rate, f"; peak memory over plain {memory:.2f}")
            else:
                report.at_least(f"{name}, {side}: rate over plain", rate, 0.7)
                report.at_most(f"{name}, {side}: peak memory over plain", memory, 1.5)
    return report.status


if __name__ == "__main__":
    if not sys.argv[1:]:
        sys.exit(main())
    for _ in range(3):
        epoch(*sys.argv[1:])
    print(peak_megabytes())
