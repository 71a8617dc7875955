"""Shuffled epochs of clicks through `hr.Cache`, as shares of the rate on plain local files.

The sides take turns, with the page cache warm. The store is shut down before the later epochs, so a request fails them.
"""

import os
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from latency import CLICKS, ROOT, server
from report import Report
from turns import speeds
from workloads import shards

import headrace as hr

FEATURES = {name: hr.Fixed(dtype) for name, (dtype, _) in CLICKS.columns.items()}
ROUNDS, FLOOR = 7, 0.7


def epoch(data: hr.Dataset) -> int:
    loader = hr.Loader(data, CLICKS.batch_size, shuffle=hr.Shuffle(records=CLICKS.shuffle_buffer))
    return sum(len(batch["label"]) for batch in loader)


def first_epoch(files: list[str]) -> int:
    with tempfile.TemporaryDirectory() as folder:
        return epoch(hr.dataset(files, FEATURES, cache=hr.Cache(folder)))


def main() -> int:
    report, files = Report(), {"plain": shards("clicks", ROOT), "gzip": shards("clicks-gzip", ROOT)}
    with tempfile.TemporaryDirectory() as root:
        cache = hr.Cache(Path(root, "cache"))
        later = {"gzip, later epoch": hr.dataset(files["gzip"], FEATURES, cache=cache)}
        with server(root, 0) as port:
            for kind, paths in files.items():
                (folder := Path(root, "bucket", kind)).mkdir(parents=True)
                for path in map(Path, paths):
                    (folder / path.name).symlink_to(path)
                url = f"s3://dummy:dummy@bucket/{kind}?region=us-east-1&scheme=http&endpoint_override=127.0.0.1:{port}"
                later[f"{kind} on S3, later epoch"] = hr.dataset(url, FEATURES, cache=cache, retry=hr.Retry(deadline=0))
            for data in later.values():
                epoch(data)
        os.sync()  # or writing the cache back would slow all sides
        passes: dict[str, Callable[[], int]] = {
            "plain": partial(epoch, hr.dataset(files["plain"], FEATURES)),
            "gzip, no cache": partial(epoch, hr.dataset(files["gzip"], FEATURES)),
            "gzip, first epoch": partial(first_epoch, files["gzip"]),
            **{name: partial(epoch, data) for name, data in later.items()},
        }
        rates = {name: speed.rate for name, speed in speeds(passes, CLICKS.records, ROUNDS).items()}
    report.note("plain: records per second", plain := rates.pop("plain"))
    for name, rate in rates.items():
        if name == "gzip, later epoch":
            report.at_least(name, rate / plain, FLOOR)
        else:
            report.note(name, rate / plain)
    return report.status


if __name__ == "__main__":
    sys.exit(main())
