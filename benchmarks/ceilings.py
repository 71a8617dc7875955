"""Each yardstick workload beside the work that no reader can avoid, on all cores, with CPU seconds for each record.

For plain files that is reading and checksumming; for gzip, inflating. video.py does the same for JPEG decoding.
"""

import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from inflaters import drain
from report import Report
from turns import speeds
from workloads import VIDEO, WORKLOADS, Workload, shards
from yardstick import Pipeline, headrace_pipeline

from headrace import _native
from headrace._storage.compression.addresses import crc32_address

CORES = len(os.sched_getaffinity(0))
STEP = 1 << 20


def read_and_checksum(path: str) -> int:
    """With Headrace's own framing kernel, in steps that stay in the cache."""
    status, start, count = os.stat(path), 0, 0
    while start < status.st_size:
        ranges = [((path, status.st_mtime_ns), status.st_size, 0, start, start + STEP, start)]
        records, _, _, _, start, _ = _native.tfrecord.read_ranges(ranges, 0, 4096, False, 1 << 30, 1 << 30)
        count += len(records)
    return count


def inflate(path: str, records: int) -> int:
    """With Headrace's own inflater."""
    with open(path, "rb", buffering=0) as file:
        drain(_native.GzipReader(lambda _, buffer: file.readinto(buffer), crc32_address()).readinto)
    return records


def unavoidable(workload: Workload, files: list[str]) -> int:
    work = partial(inflate, records=workload.records // len(files)) if workload.gzip else read_and_checksum
    with ThreadPoolExecutor(CORES) as pool:
        return sum(pool.map(work, files))


def records_in(pipeline: Pipeline, key: str) -> int:
    return sum(len(batch[key]) for batch in pipeline())


def main() -> None:
    report = Report()
    for name, workload in WORKLOADS.items():
        if workload.columns is VIDEO:
            continue
        files = shards(name, Path(tempfile.gettempdir()) / "headrace-workloads")
        passes = {
            "Headrace": partial(records_in, headrace_pipeline(workload, files), next(iter(workload.columns))),
            "inflating alone" if workload.gzip else "read and checksum alone": partial(unavoidable, workload, files),
        }
        for what, (rate, cpu) in speeds(passes, workload.records, rounds=7).items():
            report.note(f"{name}, {what}, records a second", rate, f" ({cpu * 1e6:.3f} CPU microseconds each)")


if __name__ == "__main__":
    main()
