"""JSON Lines, CSV and tar shards, shuffled to batches, beside Polars, Hugging Face, webdataset and datago.

    python other_formats.py [WORKLOAD ...] [--rounds N] [--without PEER ...]

Polars only parses, in order, with the schema given, and the faster of its two ways counts. pyarrow does the same: it is
Headrace's parser, and so its limit. Hugging Face streams with a shuffle buffer, in this process and in a DataLoader; it
is slow, so it reads a part and its start is not timed. datago is used if it is installed. It reads only over HTTP, here
from loopback, and it crops the centre, having no random crop. Exit status 1: a floor was missed.
"""

import argparse
import io
import json
import os
import random
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from report import Report

import headrace as hr

os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1", HF_DATASETS_DISABLE_PROGRESS_BARS="1")

CORES = len(os.sched_getaffinity(0))
ROOT = Path(tempfile.gettempdir()) / "headrace-workloads"
SHARDS, WINDOW, SLOW_SECONDS = 8, 65_536, 1.5
FLOORS = {"Polars": 0.7, "Hugging Face": 3, "webdataset": 2.5, "datago": 1}

Side = Callable[[], float]  # makes a pass, and returns its records a second


def clicks(rng: np.random.Generator, rows: int = 60_000) -> dict:
    dense = {f"int_{i}": rng.lognormal(size=rows).astype("float32") for i in range(13)}
    return dense | {f"cat_{i}": rng.zipf(1.2, rows) % 10**7 for i in range(26)} | {"label": rng.integers(2, size=rows)}


def documents(rng: np.random.Generator, rows: int = 30_000) -> dict:
    """About 2 KB each, with some line ends, quotes and accents."""
    words = ["".join(rng.choice(list("etaoinshrdlucmfw"), rng.integers(2, 9))) for _ in range(3000)]
    words = np.array(words + ["\n"] * 60 + ['"'] * 20 + ["café"] * 20, object)
    texts = [" ".join(words[rng.integers(len(words), size=rng.integers(100, 600))]) for _ in range(rows)]
    return {"id": rng.integers(2**60, size=rows), "text": texts}


TEXT = {"clicks.jsonl": (clicks, 4096), "documents.jsonl": (documents, 256), "clicks.csv": (clicks, 4096)}


def timed(records: int, one_pass: Callable[[], int]) -> float:
    began = time.perf_counter()
    if (seen := one_pass()) != records:
        raise SystemExit(f"A pass read {seen} records, and not {records}")
    return records / (time.perf_counter() - began)


def rows_in(batches) -> int:
    return sum(len(next(iter(batch.values()))) for batch in batches)


def parse_with_pyarrow(file: str, schema):
    import pyarrow as pa
    import pyarrow.csv
    import pyarrow.json

    if file.endswith("csv"):
        return pa.csv.read_csv(file, convert_options=pa.csv.ConvertOptions(column_types=schema))
    return pa.json.read_json(file, parse_options=pa.json.ParseOptions(schema))


def text_sides(name: str) -> dict[str, Side]:
    import polars as pl

    (make, batch_size), folder, kind = TEXT[name], ROOT / name, "csv" if name.endswith("csv") else "ndjson"
    files = [str(folder / f"part-{index}{Path(name).suffix}") for index in range(SHARDS)]
    frame = pl.DataFrame(make(np.random.default_rng(0)))
    if not (folder / "_SUCCESS").exists():
        folder.mkdir(parents=True, exist_ok=True)
        for seed, file in enumerate(files):
            getattr(frame.sample(fraction=1, shuffle=True, seed=seed), f"write_{kind}")(file)
        (folder / "_SUCCESS").touch()
    records, schema = SHARDS * len(frame), frame.schema
    dtypes = {pl.Float32: "float32", pl.Int64: "int64", pl.String: "bytes"}
    features = {column: hr.Fixed(dtypes[dtype]) for column, dtype in schema.items()}
    read, scan = getattr(pl, f"read_{kind}"), getattr(pl, f"scan_{kind}")
    passes = {
        "Headrace": lambda: rows_in(hr.Loader(hr.dataset(files, features), batch_size, shuffle=True)),
        "pyarrow": lambda: sum(len(parse_with_pyarrow(file, frame.head(0).to_arrow().schema)) for file in files),
        "Polars, file by file": lambda: sum(len(read(file, schema=schema)) for file in files),
        "Polars, streaming": lambda: sum(map(len, scan(files, schema=schema).collect_batches())),
    }
    sides = {side: partial(timed, records, one_pass) for side, one_pass in passes.items()}
    streams = partial(hugging_face, "csv" if kind == "csv" else "json", files, batch_size)
    return sides | {"Hugging Face": partial(streams, 0), "Hugging Face, in workers": partial(streams, CORES)}


def hugging_face(kind: str, files: list[str], batch_size: int, workers: int) -> float:
    import datasets
    import torch

    data = datasets.load_dataset(kind, data_files=files, split="train", streaming=True)
    data = data.with_format("arrow").shuffle(seed=0, buffer_size=WINDOW // max(workers, 1))
    batches = data.batch(batch_size).with_format("numpy") if workers else data.with_format("numpy").iter(batch_size)
    batches = iter(torch.utils.data.DataLoader(batches, None, num_workers=workers) if workers else batches)
    for _ in range(max(workers, 1)):
        next(batches)
    began, seen = time.perf_counter(), 0
    for batch in batches:
        seen += rows_in([batch])
        if time.perf_counter() - began > SLOW_SECONDS:
            break
    return seen / (time.perf_counter() - began)


def tar_shards() -> list[str]:
    """The JPEGs of imagenet.py."""
    import imagenet

    folder = ROOT / "imagenet.tar"
    files = [str(folder / f"train-{index}.tar") for index in range(imagenet.SHARDS)]
    if not (folder / "_SUCCESS").exists():
        folder.mkdir(parents=True, exist_ok=True)
        for file, source in zip(files, imagenet.shards(), strict=True):
            with tarfile.open(file, "w", format=tarfile.USTAR_FORMAT) as archive:
                for key, row in enumerate(hr.dataset(source).rows()):
                    for field, data in {"cls": b"%d" % row["image/class/label"], "jpg": row["image/encoded"]}.items():
                        member = tarfile.TarInfo(f"{Path(file).stem}-{key:06d}.{field}")
                        member.size = len(data)
                        archive.addfile(member, io.BytesIO(data))
        (folder / "_SUCCESS").touch()
    return files


def crop_with_pillow(sample: dict) -> dict:
    import imagenet
    from PIL import Image

    image = Image.open(io.BytesIO(sample["jpg"]))
    image = image.resize((imagenet.SIZE,) * 2, Image.Resampling.BILINEAR, imagenet.random_box(*image.size))
    image = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if random.random() < 0.5 else image
    return {"image": np.array(image), "label": int(sample["cls"])}


@contextmanager
def served(folder: Path) -> Iterator[str]:
    command = [sys.executable, "-u", "-m", "http.server", "0", "--bind", "127.0.0.1", "--directory", folder]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            yield server.stdout.readline().partition("(")[2].partition(")")[0]
        finally:
            server.terminate()


def datago_rate(files: list[str], records: int, size: int) -> float:
    from datago import DatagoClient

    os.environ["NO_PROXY"] = os.environ["no_proxy"] = "127.0.0.1"
    with served(Path(files[0]).parent) as url:
        source = {
            "url": f"{url}train-{{0..{len(files) - 1}}}.tar",
            "random_sampling": True,
            "concurrent_downloads": CORES,
        }
        image = {"default_image_size": size, "downsampling_ratio": 32, "min_aspect_ratio": 1.0, "max_aspect_ratio": 1.0}
        config = {"source_type": "webdataset", "source_config": source | {"rank": 0, "world_size": 1}, "limit": records}
        config |= {
            "image_config": image | {"crop_and_resize": True, "pre_encode_images": False},
            "samples_buffer_size": 256,
        }
        client = DatagoClient(json.dumps(config))
        began = time.perf_counter()
        return sum(1 for _ in iter(client.get_sample, None)) / (time.perf_counter() - began)


def tar_sides() -> dict[str, Side]:
    import imagenet
    import torch
    import webdataset

    files, records, batch_size = tar_shards(), imagenet.RECORDS, imagenet.BATCH_SIZE
    features = {"image": hr.Image(imagenet.SIZE, crop="random_resized", flip=True, key="jpg"), "cls": hr.Fixed("int64")}
    shuffle = hr.Shuffle(records=imagenet.SHUFFLED)
    samples = (
        webdataset.WebDataset(files, shardshuffle=len(files)).shuffle(imagenet.SHUFFLED // CORES).map(crop_with_pillow)
    )
    loader = torch.utils.data.DataLoader(samples, batch_size, num_workers=CORES, persistent_workers=True)
    sides = {
        "webdataset": partial(timed, records, lambda: rows_in(loader)),
        "Headrace": partial(
            timed, records, lambda: rows_in(hr.Loader(hr.dataset(files, features), batch_size, shuffle=shuffle))
        ),
    }
    return sides | ({"datago": partial(datago_rate, files, records, imagenet.SIZE)} if find_spec("datago") else {})


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workloads", nargs="*", default=[*TEXT, "images.tar"])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--without", nargs="*", default=[])
    arguments, report = parser.parse_args(), Report()
    for workload in arguments.workloads:
        sides = text_sides(workload) if workload in TEXT else tar_sides()
        sides = {name: side for name, side in sides.items() if not name.startswith(tuple(arguments.without))}
        rounds = [{name: side() for name, side in sides.items()} for _ in range(1 + arguments.rounds)][1:]
        rates = {name: statistics.median(each[name] for each in rounds) for name in sides}
        for name, rate in rates.items():
            report.note(f"{workload}, {name}, records a second", rate)
        for peer, floor in FLOORS.items():
            if theirs := [rate for name, rate in rates.items() if name.startswith(peer)]:
                report.at_least(f"{workload}, over {peer}", rates["Headrace"] / max(theirs), floor)
    return report.status


if __name__ == "__main__":
    sys.exit(main())
