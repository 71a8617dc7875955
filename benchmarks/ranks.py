"""The size of a state, the time to resume and to plan, what "drop" loses, and how well sorted data is mixed."""

import json
import os
import statistics
import sys
import tempfile
import time
import warnings
from collections.abc import Iterable
from itertools import islice, product
from pathlib import Path

import numpy as np
from report import Report
from workloads import WORKLOADS, shards

import headrace as hr
from headrace._order.options import OrderOptions
from headrace._order.plan import Counted, Plan
from headrace._records.source import Extent, Profile, ShardTable
from headrace._sources.counts import RecordCounts


def state_size(report: Report, folder: Path) -> None:
    for compression in ("none", "gzip"):
        seed, many = folder / f"seed-{compression}", folder / compression
        hr.write(seed, [{"id": np.arange(2000)}], compression=compression)
        many.mkdir()
        for index in range(10_000):
            os.link(seed, many / f"part-{index:05d}-of-10000")
        loader = hr.Loader(hr.dataset(many), 4096, shuffle=True, rank=5, world_size=8)
        largest = max(len(json.dumps(loader.state_dict())) for _ in islice(loader, 100))
        report.at_most(f"state bytes, 10,000 files, compression {compression}", largest, 8192)


def resume_time(report: Report) -> None:
    for name in ("clicks", "clicks-gzip"):
        files = shards(name, Path(tempfile.gettempdir()) / "headrace-workloads")
        # A small window, so that the data left at 95% still fills a whole one, as it would in a real job.
        options = {"batch_size": WORKLOADS[name].batch_size, "shuffle": hr.Shuffle(records=16_384)}
        loader = hr.Loader(hr.dataset(files), **options)
        states = [loader.state_dict() for _ in loader]

        def seconds(share: float, files: list[str] = files, states: list = states, options: dict = options) -> float:
            start = time.perf_counter()
            with hr.Loader(hr.dataset(files), **options) as resumed:
                resumed.load_state_dict(states[int(share * len(states))])
                resumed.peek()
                return time.perf_counter() - start

        early, late = map(statistics.median, zip(*[(seconds(0.05), seconds(0.95)) for _ in range(9)], strict=True))
        report.note(f"{name}: seconds to the first batch, resumed at 5%", early)
        report.note(f"{name}: seconds to the first batch, resumed at 95%", late)
        if name == "clicks":
            report.at_most("clicks: late over early", late / early, 1.2)


class ListedFiles:
    """Only the listing of 100,000 plain files of about 1 GB, which is all that planning looks at."""

    def __init__(self) -> None:
        sizes = np.random.default_rng(0).integers(900 << 20, 1100 << 20, 100_000)
        self._table = ShardTable([f"part-{index}" for index in range(len(sizes))], sizes)

    def shards(self) -> ShardTable:
        return self._table

    def profile(self) -> Profile:
        return Profile(record_weight=750)

    def extents(self, shards: list[int]) -> list[list[Extent]]:
        return [[Extent(0, int(self._table.weights[shard]), True)] for shard in shards]


def planning_time(report: Report) -> None:
    source, start = ListedFiles(), time.perf_counter()
    plan = Plan(Counted(source, RecordCounts(source)), OrderOptions(4096, hr.Shuffle()), 0, 0)
    next(plan.share(517, 1024).reads(plan.start(517, 1024).unopened[0], lambda shards, _: source.extents(shards)))
    report.at_most("seconds to one rank's first read, 100,000 files, 1,024 ranks", time.perf_counter() - start, 1)
    start = time.perf_counter()
    covered = sum(plan.share(rank, 1024).weight for rank in range(1024))
    report.at_most("seconds to the shares of all 1,024 ranks", time.perf_counter() - start, 1)
    if covered != source.shards().weights.sum():
        raise SystemExit("the shares do not cover the files")


def dropped_share(report: Report, folder: Path) -> None:
    """64 files whose sizes spread log-normally, with lists of 5 to 99 items, on 8 ranks."""
    rng = np.random.default_rng(0)
    for index, rows in enumerate((rng.lognormal(0, 0.5, 64) * 8000).astype(int)):
        offsets = np.concatenate([[0], np.cumsum(rng.integers(5, 100, rows))])
        hr.write(folder / f"part-{index}", [{"items": hr.Ragged(rng.integers(10**6, size=offsets[-1]), offsets)}])
    data = hr.dataset(folder)
    for partition in ("bytes", "records", "files"):
        dropped = 0
        for rank in range(8):
            loader = hr.Loader(data, 256, shuffle=True, rank=rank, world_size=8, partition=partition, uneven="drop")
            with warnings.catch_warnings(action="ignore"):
                for _ in loader:
                    pass
            dropped += loader.stats()["dropped"]
        report.note(f'percent lost by uneven="drop", partition="{partition}"', 100 * dropped / data.count())


def distinct_labels(folder: Path, window: int, label_records: int) -> tuple[float, float]:
    """In a batch of 1,024: ours, and tf.data's best. The data is 64 windows long, and sorted over 32 shards.

    A loader holds two windows, so tf.data's buffer is twice as long as one.
    """
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    import tensorflow as tf

    size, steps = 1024, 512
    for index, labels in enumerate(np.array_split(np.arange(64 * window) // label_records, 32)):
        hr.write(folder / f"part-{index:02d}", [{"label": labels, "x": np.zeros((len(labels), 128), "float32")}])
    data = hr.dataset(folder, ["label"])

    def mean(batches: Iterable[dict]) -> float:
        return statistics.fmean(len(np.unique(batch["label"])) for batch in islice(batches, steps))

    def peer(cycle: int) -> float:
        paths = tf.data.Dataset.from_tensor_slices(data.files).shuffle(32, seed=0)
        records = paths.interleave(tf.data.TFRecordDataset, cycle).shuffle(2 * window, seed=0).batch(size)
        spec = {"label": tf.io.FixedLenFeature((), tf.int64)}
        return mean(records.map(lambda batch: tf.io.parse_example(batch, spec)))

    return mean(hr.Loader(data, size, shuffle=hr.Shuffle(records=window))), max(peer(16), peer(32))


def mixing(report: Report, folder: Path) -> None:
    for window, labels_a_window in product((8192, 65_536), (1, 4, 16)):
        label_records = window // labels_a_window
        with tempfile.TemporaryDirectory(dir=folder) as own:
            ours, theirs = distinct_labels(Path(own), window, label_records)
        name = f"distinct labels a batch, window of {window:,}, {label_records:,} records a label"
        report.at_least(name, ours, round(theirs, 1))


def main() -> int:
    report = Report()
    planning_time(report)
    resume_time(report)
    for measure in (state_size, dropped_share, mixing):
        with tempfile.TemporaryDirectory() as folder:
            measure(report, Path(folder))
    return report.status


if __name__ == "__main__":
    sys.exit(main())
