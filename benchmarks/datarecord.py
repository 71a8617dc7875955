"""Hashed decoding of DataRecords, beside Apache Thrift's accelerated decoder and our own Example decoder.

The decoders run on one thread, over records in memory, taking turns. Thrift only parses: it hashes nothing and builds
no batch. The loaders then read whole shuffled epochs from files, with all threads.
"""

import shutil
import statistics
import sys
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

import numpy as np
from report import Report
from thrift_peer import DataRecord, blocks, parse_all, serialize
from workloads import CLICKS, SHARDS, WORKLOADS, click_rows, shards

import headrace as hr
from headrace import _native
from headrace._decoders.example import ExampleDecoder
from headrace._decoders.hashed import HashedDecoder

ROOT = Path(tempfile.gettempdir()) / "headrace-workloads"
RECORDS, COPIES, BATCH_SIZE = WORKLOADS["clicks"].distinct, WORKLOADS["clicks"].copies, WORKLOADS["clicks"].batch_size
UNIT = 1024  # records in one call of a decoder: about what a loader gives it
RANKING = {"binary": 60, "continuous": 120, "discrete": 20, "string": 6, "sparse_binary": 4, "sparse_continuous": 4}


def clicks(rng: np.random.Generator, messy: bool = False) -> Iterator[DataRecord]:
    """The rows of the clicks workload. If messy, in a new order in every record, with a tenth of them missing."""
    ids = {name: hr.feature_id(name) for name in CLICKS}
    for row in click_rows(rng, RECORDS):
        names = [name for name in rng.permutation(list(row)).tolist() if rng.random() > 0.1] if messy else row
        yield DataRecord(
            binary=[ids["label"]] if row["label"][0] else None,
            continuous={ids[name]: row[name][0] for name in names if name.startswith("int_")},
            discrete={ids[name]: row[name][0] for name in names if name.startswith("cat_")},
        )


def ranking(rng: np.random.Generator) -> Iterator[DataRecord]:
    """Six kinds of feature, each present in 60% of the records."""
    ids = {kind: [hr.feature_id(f"{kind}_{i}") for i in range(count)] for kind, count in RANKING.items()}

    def words(count: int) -> list[str]:
        return list(dict.fromkeys(f"topic_{number}" for number in (rng.zipf(1.2, count) % 10**6).tolist()))

    for _ in range(RECORDS):
        some = {kind: [id for id in each if rng.random() < 0.6] for kind, each in ids.items()}
        yield DataRecord(
            binary=some["binary"] + [hr.feature_id("label")] * int(rng.integers(2)),
            continuous={id: rng.normal() for id in some["continuous"]},
            discrete={id: int(rng.integers(1000)) for id in some["discrete"]},
            string={id: words(1)[0] for id in some["string"]},
            sparse_binary={id: words(rng.integers(1, 10)) for id in some["sparse_binary"]},
            sparse_continuous={
                id: {word: rng.random() for word in words(rng.integers(1, 10))} for id in some["sparse_continuous"]
            },
        )


def hashed(names: list[str]) -> hr.Hashed:
    return hr.Hashed([name for name in names if name != "label"], labels=["label"], bits=22)


# name -> the records, and how they are read. A model of "ranking" uses four in five of the stored features.
CASES = {
    "clicks": (clicks, hashed(list(CLICKS))),
    "clicks-messy": (lambda rng: clicks(rng, messy=True), hashed(list(CLICKS))),
    "ranking": (ranking, hashed([f"{kind}_{i}" for kind, count in RANKING.items() for i in range(count) if i % 5 < 4])),
}


def block_files(name: str, compression: str = "none") -> list[Path]:
    """Written on first use."""
    folder = ROOT / f"datarecord-{name}-{compression}"
    paths = [folder / f"part-{index}" for index in range(SHARDS if name == "clicks" else 1)]
    if not (folder / "_SUCCESS").exists():
        folder.mkdir(parents=True, exist_ok=True)
        if compression == "none":
            records = list(map(serialize, CASES[name][0](np.random.default_rng(0))))
            paths[0].write_bytes(blocks(records * (COPIES if name == "clicks" else 1)))
        else:
            hr.write(paths[0], hr.dataset(block_files(name)[0]).records(), format="block", compression=compression)
        for path in paths[1:]:
            shutil.copy(paths[0], path)
        (folder / "_SUCCESS").touch()
    return paths


def first_records(path: Path | str) -> list[bytes]:
    return list(islice(hr.dataset(path).records(), RECORDS))


def decoding(decoder: object, records: list[bytes]) -> Callable[[], None]:
    column = hr.Bytes.from_list(records)
    chunks = [_native.copy_records(column.values, column.offsets)]
    units = [np.arange(start, min(start + UNIT, len(records))) for start in range(0, len(records), UNIT)]

    def run() -> None:
        for refs in units:
            decoder.decode(chunks, refs, None)

    return run


def check_agreement(records: list[bytes], spec: hr.Hashed) -> None:
    """Both sides must find the same kept features in each record."""
    kept = set(map(hr.feature_id, spec.keep))
    found = hr.decode(records, spec)["ukeys"]
    for ours, theirs in zip(found, parse_all(b"".join(records), len(records)), strict=True):
        if set(ours.tolist()) != kept & {id for field in vars(theirs).values() for id in field}:
            raise SystemExit("the two decoders read different features")


def take_turns(rounds: int, **runs: Callable[[], object]) -> dict[str, float]:
    """The median seconds of each. Every timed run follows an untimed one, which warms the caches."""
    seconds = {name: [] for name in runs}
    for _ in range(rounds):
        for name, run in runs.items():
            run()
            start = time.perf_counter()
            run()
            seconds[name].append(time.perf_counter() - start)
    return {name: statistics.median(each) for name, each in seconds.items()}


def compare_decoders(report: Report, name: str, examples: list[bytes] | None) -> None:
    records, spec = first_records(block_files(name)[0]), CASES[name][1]
    check_agreement(records[:1000], spec)
    joined = b"".join(records)
    runs = {
        "ours": decoding(HashedDecoder(spec), records),
        "thrift": lambda: deque(parse_all(joined, len(records)), maxlen=0),
    }
    if examples:
        runs["example"] = decoding(ExampleDecoder(declared_clicks()), examples)
    seconds = take_turns(11, **runs)
    speed = len(joined) / seconds["ours"]
    report.note(f"{name}: hashed, records/s", RECORDS / seconds["ours"], f" ({speed / 1e6:,.0f} MB/s)")
    report.note(f"{name}: Thrift, records/s", RECORDS / seconds["thrift"])
    report.at_least(f"{name}: hashed over Thrift", seconds["thrift"] / seconds["ours"], 30)
    if examples:
        example_speed = sum(map(len, examples)) / seconds["example"]
        report.note(f"{name}: Examples, MB/s", example_speed / 1e6)
        report.at_least(f"{name}: hashed over Examples, in bytes/s", speed / example_speed, 0.5)


def declared_clicks() -> dict[str, hr.Fixed]:
    return {name: hr.Fixed(dtype, shape) for name, (dtype, shape) in CLICKS.items()}


def epoch(files: list, features: object) -> Callable[[], None]:
    def run() -> None:
        loader = hr.Loader(hr.dataset(files, features), BATCH_SIZE, shuffle=True)
        if sum(len(next(iter(batch.values()))) for batch in loader) != WORKLOADS["clicks"].records:
            raise SystemExit("an epoch had the wrong number of records")

    return run


def compare_loaders(report: Report, tfrecords: list[str]) -> None:
    runs = {
        f"hashed, compression {compression}": epoch(block_files("clicks", compression), CASES["clicks"][1])
        for compression in ("none", "lzop", "gzip")
    }
    runs["specs, compression none"] = epoch(block_files("clicks"), declared_clicks() | {"label": hr.Fixed("bool")})
    runs["the same rows as TFRecord"] = epoch(tfrecords, declared_clicks())
    for name, seconds in take_turns(5, **runs).items():
        report.note(f"clicks loader, {name}, records/s", WORKLOADS["clicks"].records / seconds)


def main() -> int:
    report, tfrecords = Report(), shards("clicks", ROOT)
    for name in CASES:
        compare_decoders(report, name, first_records(tfrecords[0]) if name == "clicks" else None)
    compare_loaders(report, tfrecords)
    return report.status


if __name__ == "__main__":
    sys.exit(main())
