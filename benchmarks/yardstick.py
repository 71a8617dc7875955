"""Headrace beside the fastest tf.data layout, on the same files, in one run.

    python yardstick.py [WORKLOAD ...] [--data DIR] [--peer-python PYTHON] [--release-python PYTHON]

Each side runs in its own process: one untimed pass that digests every column (the two must agree). Then they take
turns, since the machine's speed drifts. A turn is a second or more of whole passes, each timed from building the
pipeline to its last batch, and the figure is the median of five turns' ratios. Imports are not timed.
With a Python that has an earlier Headrace, that takes turns too, and our multiple of it is given.
The peer's Python needs tensorflow-cpu, opencv-python-headless and scikit-image. Exit status 1: a floor was missed.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from workloads import FRAMES, IMAGE_SIZE, VIDEO, WORKLOADS, Workload, shards

# workload -> (floor, goal), as multiples of tf.data's records per second
TARGETS = {
    "clicks": (20, 30),
    "clicks-gzip": (8, 12),
    "clicks-messy": (14, 20),
    "histories-gzip": (6, 9),
    "vectors": (9, 14),
    "wide": (18, 30),
    "edges": (35, 60),
    "video": (3.5, 6),
}

TURNS, TURN_SECONDS = 5, 1.0

Pipeline = Callable[[], Iterable[dict]]


def rate(pipeline: Pipeline, workload: Workload) -> float:
    key = "images" if workload.columns is VIDEO else next(iter(workload.columns))
    seen, start = 0, time.perf_counter()
    for batch in pipeline():
        seen += batch[key].shape[0]
        end = time.perf_counter()
    if seen != workload.records:
        raise SystemExit(f"read {seen} records, expected {workload.records}")
    return seen / (end - start)


def digest(pipeline: Pipeline, workload: Workload) -> dict[str, float]:
    """Per column, a sum that ignores row order. Augmented frames differ, so for video it is their mean brightness."""
    if workload.columns is VIDEO:
        return {"images": statistics.fmean(np.asarray(b["images"]).astype("f4").mean() for b in pipeline())}
    sums: Counter[str] = Counter()
    for batch in pipeline():
        for name, (_, shape) in workload.columns.items():
            values = np.asarray(batch[name].values if shape is None else batch[name])
            sums[name] += int(values.view(f"i{values.itemsize}").sum(dtype="i8"))
    return sums


def tfdata_pipeline(workload: Workload, files: list[str]) -> Pipeline:
    from tfdata import layouts

    return max(layouts(workload, files).values(), key=lambda pipeline: rate(pipeline, workload))


def headrace_pipeline(workload: Workload, files: list[str]) -> Pipeline:
    import headrace as hr

    shuffle = hr.Shuffle(records=workload.shuffle_buffer) if workload.shuffle_buffer else False
    if workload.columns is VIDEO:
        from headrace.recipes import video_text

        return lambda: video_text(
            files, workload.batch_size, shuffle=shuffle, training=True, image_size=IMAGE_SIZE, chunks=FRAMES,
            group=4, scale=(1.125, 1.5), methods=["bilinear"], augment_prob=0.8, dtype="bfloat16",
        )  # fmt: skip
    features = {
        name: hr.VarLen(dtype) if shape is None else hr.Fixed(dtype, shape, default=0 if workload.messy else None)
        for name, (dtype, shape) in workload.columns.items()
    }
    return lambda: hr.Loader(hr.dataset(files, features), workload.batch_size, shuffle=shuffle)


def turn(pipeline: Pipeline, workload: Workload) -> float:
    passes, seconds = 0, 0.0
    while seconds < TURN_SECONDS:
        passes, seconds = passes + 1, seconds + workload.records / rate(pipeline, workload)
    return passes * workload.records / seconds


def serve(side: str, workload: Workload, files: list[str]) -> None:
    """Prints the digest, and then one turn's rate for each line of standard input."""
    pipeline = {"tfdata": tfdata_pipeline, "headrace": headrace_pipeline}[side](workload, files)
    print(json.dumps(digest(pipeline, workload)), flush=True)
    for _ in sys.stdin:
        print(turn(pipeline, workload), flush=True)


def ask(side: subprocess.Popen) -> float:
    print(file=side.stdin, flush=True)
    return float(side.stdout.readline())


def agree(ours: dict[str, float], peers: dict[str, float]) -> bool:
    return abs(ours["images"] - peers["images"]) < 0.02 if "images" in peers else ours == peers


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS))
    parser.add_argument("--data", type=Path, default=Path(tempfile.gettempdir()) / "headrace-workloads")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--peer-python", default=sys.executable)
    parser.add_argument("--release-python")
    parser.add_argument("--serve", choices=["tfdata", "headrace"], help=argparse.SUPPRESS)
    args = parser.parse_args()

    if args.serve:
        serve(args.serve, WORKLOADS[args.workloads[0]], shards(args.workloads[0], args.data, args.seed))
        return 0

    def start(python: str, side: str, name: str) -> subprocess.Popen:
        command = [python, __file__, name, "--serve", side, "--data", str(args.data), "--seed", str(args.seed)]
        return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    pythons = {"tf.data": args.peer_python, "ours": sys.executable, "the release": args.release_python}
    ratios = {}
    for name in args.workloads:
        with ExitStack() as stack:
            sides, digests = {}, []
            for side, python in pythons.items():
                if python:
                    role = "tfdata" if side == "tf.data" else "headrace"
                    sides[side] = stack.enter_context(start(python, role, name))
                    digests.append(json.loads(sides[side].stdout.readline()))
            if not all(agree(each, digests[0]) for each in digests[1:]):
                raise SystemExit(f"{name}: the sides read different values")
            ours = sides.pop("ours")
            rates = [(ask(ours), {side: ask(process) for side, process in sides.items()}) for _ in range(TURNS)]
        turns = {side: sorted(own / others[side] for own, others in rates) for side in sides}
        ratios[name] = statistics.median(turns["tf.data"])
        found = [f"{statistics.median(x):.2f}x {side} ({x[0]:.2f} to {x[-1]:.2f})" for side, x in turns.items()]
        print(f"{name}: {', '.join(found)}; floor, goal: {TARGETS[name]}", flush=True)
    print(", ".join(f"{name} {ratio:.1f}x" for name, ratio in ratios.items()))
    return int(any(ratio < TARGETS[name][0] for name, ratio in ratios.items()))


if __name__ == "__main__":
    sys.exit(main())
