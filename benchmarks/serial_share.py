"""What more cores cannot speed up, on shuffled clicks: time that holds the GIL, and the busiest serial stage.

Both are shares of the process's CPU time in a steady stream. py-spy samples the GIL, so it must be allowed to attach.
With --parquet, the clicks are those of the Parquet race.
"""

import os
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

from report import Report
from workloads import WORKLOADS, shards

import headrace as hr

SECONDS, SAMPLES_A_SECOND, WORKERS = 10, 200, 2


def seconds_by_thread() -> dict[int, float]:
    clocks = {thread.ident: time.pthread_getcpuclockid(thread.ident) for thread in threading.enumerate()}
    return {ident: time.clock_gettime(clock) for ident, clock in clocks.items()}


def main() -> int:
    report, files = Report(), shards("clicks", Path(tempfile.gettempdir()) / "headrace-workloads")
    if sys.argv[1:] == ["--parquet"]:
        import parquet_race

        files = parquet_race.shards("clicks", Path(tempfile.gettempdir()) / "headrace-workloads", 0)
    loader = hr.Loader(hr.dataset(files), WORKLOADS["clicks"].batch_size, shuffle=True, repeat=True, threads=WORKERS)
    batches = iter(loader)

    def stream(seconds: float) -> None:
        end = time.perf_counter() + seconds
        while time.perf_counter() < end:
            next(batches)

    stream(1)
    before = seconds_by_thread()
    stream(SECONDS)
    used = sorted((seconds - before[ident] for ident, seconds in seconds_by_thread().items()), reverse=True)
    report.at_most("busiest thread but the workers, percent of CPU time", 100 * used[WORKERS] / sum(used), 5)

    with tempfile.NamedTemporaryFile("r") as stacks:
        options = ["--gil", "--nonblocking", "--format=raw", f"--rate={SAMPLES_A_SECOND}", f"--duration={SECONDS}"]
        command = [Path(sys.executable).with_name("py-spy"), "record", *options, f"--pid={os.getpid()}"]
        wall, cpu = time.perf_counter(), time.process_time()
        spy = subprocess.Popen([*command, f"--output={stacks.name}"], stdout=subprocess.PIPE, text=True)
        while spy.poll() is None:
            stream(0.1)
        cores = (time.process_time() - cpu) / (time.perf_counter() - wall)
        if spy.returncode:
            raise SystemExit("py-spy failed")
        # A sample that py-spy could not read counts as held.
        failed = int(spy.communicate()[0].partition("Errors:")[2].split()[0])
        held = failed + sum(int(line.rpartition(" ")[2]) for line in stacks)
    report.at_most("holding the GIL, percent of CPU time", 100 * held / (SECONDS * SAMPLES_A_SECOND * cores), 5)
    return report.status


if __name__ == "__main__":
    sys.exit(main())
