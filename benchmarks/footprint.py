"""Start-up time, peak memory, and what conveniences cost, on the clicks workload."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import islice
from pathlib import Path

from report import Report, peak_megabytes
from workloads import CLICKS, WORKLOADS, shards

BATCH_SIZE = WORKLOADS["clicks"].batch_size
# In MiB: 128 being read, 64 in windows, 192 decoded and as much behind them, 128 idle, and Python itself.
IN_FLIGHT_MEGABYTES = 800
FIRST_BATCH = """
import sys, time
start = time.perf_counter()
import headrace as hr
next(iter(hr.Loader(hr.dataset(sys.argv[1:]), 4096, shuffle=True)))
print(time.perf_counter() - start)
"""


def in_new_process(*arguments: object) -> object:
    return json.loads(subprocess.run([sys.executable, *map(str, arguments)], stdout=subprocess.PIPE, check=True).stdout)


def seconds_to_first_batch(files: list[str]) -> float:
    """With compiled bytecode, as after pip install. An editable install may have none, so a first run writes it."""
    with tempfile.TemporaryDirectory() as cache:
        command = ("-E", "-X", f"pycache_prefix={cache}", "-c", FIRST_BATCH, *files)
        return statistics.median([in_new_process(*command) for _ in range(10)][1:])


def stream(files: list[str], epochs: int) -> list[tuple[float, float]]:
    """Seconds and peak megabytes so far, after each shuffled epoch."""
    import headrace as hr

    loader, found = hr.Loader(hr.dataset(files), BATCH_SIZE, shuffle=True), []
    for _ in range(epochs):
        start = time.perf_counter()
        if sum(len(batch["label"]) for batch in loader) != WORKLOADS["clicks"].records * len(files) // 8:
            raise SystemExit("an epoch had the wrong number of records")
        found.append((time.perf_counter() - start, peak_megabytes()))
    return found


def skewed_parquet_peak(folder: str) -> object:
    """A row group has 64 rows of one byte, and then 6,000 of 128 KiB that are one entry of its dictionary."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    column = pa.DictionaryArray.from_arrays([0] * 64 + [1] * 6000, [b"a", b"x" * (128 << 10)])
    pq.write_table(pa.table({"text": column}), Path(folder, "skewed.parquet"), store_schema=False)
    return in_new_process(__file__, "--peak", folder)


def peak_in_order(path: str) -> float:
    import headrace as hr

    for _ in hr.Loader(hr.dataset(path), 32, threads=1):
        pass
    return peak_megabytes()


def peak_with_threads(folder: str, threads: int) -> float:
    """For a training step so slow that every queue fills."""
    import headrace as hr

    with hr.Loader(hr.dataset(folder), 32, threads=threads, repeat=True) as loader:
        for _ in islice(loader, 12):
            time.sleep(0.25)
    return peak_megabytes()


def peaks_by_threads() -> dict[int, object]:
    """Of 3.2 GB in records of 500 KB, read in order."""
    import headrace as hr

    with tempfile.TemporaryDirectory() as folder:
        [first] = hr.write(Path(folder, "clips.tfrecord"), {"clip": [os.urandom(500_000) for _ in range(64)]})
        for index in range(99):
            os.link(first, Path(folder, f"copy-{index}.tfrecord"))
        return {threads: in_new_process(__file__, "--threads", folder, threads) for threads in (2, 64)}


def costs(files: list[str]) -> dict[str, float]:
    """Each variant's time over that of declared features to NumPy. They take turns, so that drift hits all alike."""
    import headrace as hr

    declared = {name: hr.Fixed(dtype, shape) for name, (dtype, shape) in CLICKS.items()}

    def seconds(features: dict | None, to: str) -> float:
        start = time.perf_counter()
        for _ in hr.Loader(hr.dataset(files, features), BATCH_SIZE, shuffle=True, to=to):
            pass
        return time.perf_counter() - start

    seconds(declared, "torch")
    rounds = [(seconds(declared, "torch"), seconds(declared, "numpy"), seconds(None, "numpy")) for _ in range(25)]
    return {
        'to="torch"': statistics.median(torch / plain for torch, plain, _ in rounds),
        "an inferred schema": statistics.median(inferred / plain for _, plain, inferred in rounds),
    }


def main() -> int:
    if sys.argv[1:2] == ["--stream"]:
        print(json.dumps(stream(sys.argv[3:], int(sys.argv[2]))))
        return 0
    if sys.argv[1:2] == ["--peak"]:
        print(peak_in_order(sys.argv[2]))
        return 0
    if sys.argv[1:2] == ["--threads"]:
        print(peak_with_threads(sys.argv[2], int(sys.argv[3])))
        return 0
    report, files = Report(), shards("clicks", Path(tempfile.gettempdir()) / "headrace-workloads")
    first_batch = seconds_to_first_batch(files)
    report.at_most("import to first shuffled batch, seconds", first_batch, 0.5)

    seconds, peaks = zip(*in_new_process(__file__, "--stream", 20, *files), strict=True)
    report.at_most("peak MB, one shuffled epoch", peaks[0], 300)
    report.at_most("peak MB, 20 epochs", peaks[-1], 300)
    report.at_most("peak after 20 epochs over that after 2", peaks[-1] / peaks[1], 1.15)
    report.at_most("time of the last 5 epochs over epochs 2 to 6", sum(seconds[-5:]) / sum(seconds[1:6]), 1.25)

    with tempfile.TemporaryDirectory() as folder:
        links = [Path(folder, f"part-{index:03d}") for index in range(10 * len(files))]
        for link, target in zip(links, files * 10, strict=True):
            link.symlink_to(target)
        (_, _), (longer, peak) = in_new_process(__file__, "--stream", 2, *links)
    report.at_most("peak MB, ten times the data and files", peak, 300)
    report.at_most("its time over that of ten epochs", longer / (10 * statistics.median(seconds)), 1.25)

    with tempfile.TemporaryDirectory() as folder:
        report.at_most("peak MB, a Parquet row group whose rows grow", skewed_parquet_peak(folder), 500)

    for threads, peak in peaks_by_threads().items():
        report.at_most(f"peak MB, large records and {threads} threads", peak, IN_FLIGHT_MEGABYTES)

    for name, ratio in costs(files).items():
        report.at_most(f"cost of {name}, percent", 100 * (ratio - 1), 10)
    return report.status


if __name__ == "__main__":
    sys.exit(main())
