"""Shuffled clicks beside the `tfrecord` package and tfx-bsl's decoder, each in one process for every core.

    python other_peers.py TFX_PYTHON

tfx-bsl pins an older TensorFlow, so it gets an environment of its own, and this needs less than all of it:

    pip install numpy pyarrow tensorflow-metadata && pip install --no-deps tfx-bsl

Both peers are spared some work. `tfrecord` neither shuffles, batches nor verifies checksums. tfx-bsl only decodes
records that are in memory already.
"""

import multiprocessing
import os
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from itertools import islice
from pathlib import Path

from report import Report
from workloads import CLICKS, WORKLOADS, shards

CORES = len(os.sched_getaffinity(0))
WORKLOAD = WORKLOADS["clicks"]


def tfrecord_package(path: str) -> float:
    from tfrecord.reader import tfrecord_loader

    description = {name: "float" if dtype == "float32" else "int" for name, (dtype, _) in CLICKS.items()}
    start = time.perf_counter()
    count = sum(1 for _ in islice(tfrecord_loader(path, None, description), 20_000))
    return count / (time.perf_counter() - start)


def tfx_decoder(path: str) -> float:
    from tensorflow_metadata.proto.v0 import schema_pb2
    from tfx_bsl.coders.example_coder import ExamplesToRecordBatchDecoder

    schema = schema_pb2.Schema()
    for name, (dtype, _) in CLICKS.items():
        schema.feature.add(name=name, type=schema_pb2.FLOAT if dtype == "float32" else schema_pb2.INT)
    data, records, at = Path(path).read_bytes(), [], 0
    while at < len(data):
        (length,) = struct.unpack_from("<Q", data, at)
        records.append(data[at + 12 : at + 12 + length])
        at += length + 16

    def rate(decoder: ExamplesToRecordBatchDecoder, size: int) -> float:
        start = time.perf_counter()
        count = sum(len(decoder.DecodeBatch(records[first : first + size])) for first in range(0, len(records), size))
        return count / (time.perf_counter() - start)

    decoder = ExamplesToRecordBatchDecoder(schema.SerializeToString())
    return max(rate(decoder, size) for size in (256, 1024, WORKLOAD.batch_size))


def on_all_cores(peer: Callable[[str], float], files: list[str]) -> float:
    with multiprocessing.get_context("spawn").Pool(CORES) as pool:
        return sum(pool.map(peer, (files * CORES)[:CORES], chunksize=1))


def main() -> None:
    if len(sys.argv) != 2:
        raise SystemExit(__doc__)
    report, files = Report(), shards("clicks", Path(tempfile.gettempdir()) / "headrace-workloads")
    if sys.argv[1] == "--as-tfx":
        print(on_all_cores(tfx_decoder, files))
        return
    from yardstick import headrace_pipeline, turn

    ours = [turn(headrace_pipeline(WORKLOAD, files), WORKLOAD) for _ in range(2)][-1]  # the first warms up
    report.note("Headrace, records a second", ours)
    tfx = float(subprocess.run([sys.argv[1], __file__, "--as-tfx"], stdout=subprocess.PIPE, check=True).stdout)
    for name, theirs in (("tfrecord", on_all_cores(tfrecord_package, files)), ("tfx-bsl", tfx)):
        report.note(f"{name}, records a second", theirs, f" (Headrace is {ours / theirs:.1f} times that)")


if __name__ == "__main__":
    main()
