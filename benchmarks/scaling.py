"""Headrace on 1 to 16 cores, beside tf.data on the yardstick's workloads and Polars on those of the Parquet race.

    python scaling.py [WORKLOAD ...] [--cores N ...] [--alone]

Each side runs in its own process, which may use only so many cores, and chooses its threads from that. The files are
linked in once for each two cores, so that a pass keeps its length. The sides take three turns of whole passes, each
timed from building the pipeline, and the medians count. With --alone there is no peer.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import parquet_race
import workloads
import yardstick

ROOT = Path(tempfile.gettempdir()) / "headrace-workloads"
PARQUET = {"parquet": False, "parquet-shuffled": True}  # clicks, and whether they are shuffled
TURNS, TURN_SECONDS = 3, 0.7

Pass = Callable[[], Iterable]  # yields one column of each batch


def originals(name: str) -> tuple[list[str], int]:
    """A workload's files, and the records in them."""
    if name in PARQUET:
        return parquet_race.shards("clicks", ROOT, 0), parquet_race.SHARDS * parquet_race.WORKLOADS["clicks"][1]
    return workloads.shards(name, ROOT), workloads.WORKLOADS[name].records


def ways(side: str, name: str, files: list[str]) -> list[Pass]:
    if name in PARQUET and side == "ours":
        return [partial(parquet_race.headrace_ids, files, PARQUET[name])]
    if name in PARQUET:
        shuffled = [partial(parquet_race.polars_shuffled, files, each) for each in (False, True)]
        return shuffled if PARQUET[name] else [partial(parquet_race.polars_in_order, files)]
    workload = workloads.WORKLOADS[name]
    if side == "ours":
        pipelines = [yardstick.headrace_pipeline(workload, files)]
    else:
        from tfdata import layouts

        pipelines = list(layouts(workload, files).values())
    key = "images" if name == "video" else next(iter(workload.columns))
    return [lambda pipeline=pipeline: (batch[key] for batch in pipeline()) for pipeline in pipelines]


def rate(one_pass: Pass, records: int) -> float:
    began, passes = time.perf_counter(), 0
    while time.perf_counter() - began < TURN_SECONDS:
        if (seen := sum(column.shape[0] for column in one_pass())) != records:
            raise SystemExit(f"read {seen} records, expected {records}")
        passes += 1
    return passes * records / (time.perf_counter() - began)


def serve(side: str, name: str, records: str, *files: str) -> None:
    """Chooses the fastest way, and then prints its rate for each line of standard input."""
    fastest = max(ways(side, name, list(files)), key=lambda way: rate(way, int(records)))
    print(flush=True)
    for _ in sys.stdin:
        print(rate(fastest, int(records)), flush=True)


def measure(name: str, cores: int, sides: list[str]) -> list[float]:
    (files, records), copies = originals(name), -(-cores // 2)
    pin = partial(os.sched_setaffinity, 0, sorted(os.sched_getaffinity(0))[:cores])
    with tempfile.TemporaryDirectory(dir=ROOT) as folder, ExitStack() as stack:
        links = {f"{folder}/{copy}-{Path(file).name}": file for copy in range(copies) for file in files}
        for link, file in links.items():
            os.link(file, link)
        servers = []
        for side in sides:
            command = [sys.executable, __file__, "--serve", side, name, str(copies * records), *links]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            servers.append(stack.enter_context(subprocess.Popen(command, preexec_fn=pin, **pipes)))
            servers[-1].stdout.readline()
        turns = [list(map(yardstick.ask, servers)) for _ in range(TURNS)]
    return list(map(statistics.median, zip(*turns, strict=True)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("workloads", nargs="*", default=["clicks", "clicks-gzip", "video", *PARQUET])
    parser.add_argument("--cores", nargs="+", type=int, default=[1, 2, 4, 8, 16])
    parser.add_argument("--alone", action="store_true")
    args = parser.parse_args()
    for name in args.workloads:
        for cores in (each for each in args.cores if each <= len(os.sched_getaffinity(0))):
            ours, *peer = measure(name, cores, ["ours"] if args.alone else ["ours", "peer"])
            beside = "".join(f", {ours / each:.2f} times the peer's {each:,.0f}" for each in peer)
            print(f"{name} on {cores}: {ours:,.0f} records a second{beside}", flush=True)


if __name__ == "__main__":
    serve(*sys.argv[2:]) if sys.argv[1:2] == ["--serve"] else main()
