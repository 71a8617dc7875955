"""Packing beside Grain and Zephon, the padding under a budget, and the time to resume a packed epoch.

    python packing.py --peer-python PYTHON

The peers' Python needs grain, zephon and pyarrow. Headrace and Zephon read the same Parquet files and shuffle them.
Grain's packer is given the documents in memory, which favours it. The sides take turns, each in a process of its own.
A turn is two seconds or more of whole passes. Its first, which follows a long pause and so takes fresh memory, is also
given by itself.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from report import Report

DOCUMENTS, SHARDS, LENGTH, BATCH_SIZE, TURNS, TURN_SECONDS = 60_000, 8, 4096, 8, 3, 2


def write_documents(folder: Path) -> None:
    """Lengths are log-normal, with a median of 400 tokens, up to a row's. No token is 0, which is the padding."""
    rng = np.random.default_rng(0)
    for shard in range(SHARDS):
        offsets = np.cumsum([0, *rng.lognormal(6, 1, DOCUMENTS // SHARDS).astype(int).clip(1, LENGTH)])
        tokens = pa.ListArray.from_arrays(offsets, rng.zipf(1.2, offsets[-1]).clip(1, 50_000).astype(np.int32))
        pq.write_table(pa.table({"tokens": tokens}), folder / f"part-{shard}.parquet", row_group_size=1000)


def headrace_side(folder: Path) -> Callable[[], Iterator[np.ndarray]]:
    import headrace as hr

    return lambda: (b["tokens"] for b in hr.Loader(hr.dataset(folder).pack("tokens", LENGTH), BATCH_SIZE, shuffle=True))


def grain_side(folder: Path, kind: str, bins: int) -> Callable[[], Iterator[np.ndarray]]:
    import grain

    documents = [{"tokens": each} for each in pq.read_table(folder)["tokens"].to_numpy(zero_copy_only=False)]
    source = grain.MapDataset.source(documents).to_iter_dataset(grain.ReadOptions(0, 0))
    packer = getattr(grain.experimental, f"{kind}FitPackIterDataset")
    return lambda: (row["tokens"] for row in packer(source, length_struct={"tokens": LENGTH}, num_packing_bins=bins))


def zephon_side(folder: Path, bins: int) -> Callable[[], Iterator[np.ndarray]]:
    import zephon

    def rows() -> Iterator[np.ndarray]:
        data = zephon.Dataset.from_path("documents", str(folder), fmt="parquet")
        pipeline = zephon.Pipeline(
            zephon.StaticMixtureWorkSource([data], {"documents": 1}, 7500, shuffle_within_shard=True)
        )
        packed = pipeline.pack_flat(LENGTH, num_bins=bins, algorithm="best_fit", tokens_field="tokens", pad_token_id=0)
        return (np.asarray(row.payload["tokens"]) for row in packed)

    return rows


SIDES = {
    "Headrace": headrace_side,
    "Grain, best fit, 64 bins": lambda folder: grain_side(folder, "Best", 64),
    "Grain, best fit, 1,024 bins": lambda folder: grain_side(folder, "Best", 1024),
    "Grain, first fit, 64 bins": lambda folder: grain_side(folder, "First", 64),
    "Zephon, best fit, 64 bins": lambda folder: zephon_side(folder, 64),
}


def serve(side: str, folder: Path) -> None:
    """Answers the first line with a pass's tokens and places, and each other with the seconds of a turn's passes."""
    rows = SIDES[side](folder)
    sys.stdin.readline()
    print(np.sum([(np.count_nonzero(each), each.size) for each in rows()], axis=0).tolist(), flush=True)
    for _ in sys.stdin:
        passes: list[float] = []
        while sum(passes) < TURN_SECONDS:
            start = time.perf_counter()
            deque(rows(), maxlen=0)
            passes.append(time.perf_counter() - start)
        print(passes, flush=True)


def race(report: Report, folder: Path, peer_python: str) -> None:
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    servers = {
        side: subprocess.Popen(
            [sys.executable if side == "Headrace" else peer_python, __file__, "--serve", side, folder], **pipes
        )
        for side in SIDES
    }
    turns: dict[str, list] = {side: [] for side in SIDES}
    for _ in range(1 + TURNS):
        for side, server in servers.items():
            print(file=server.stdin, flush=True)
            turns[side].append(json.loads(server.stdout.readline()))
    rates = {}
    for side, ((tokens, places), *timed) in turns.items():
        servers[side].communicate()
        rates[side] = tokens / statistics.median(map(statistics.mean, timed))
        report.note(f"{side}: million tokens a second", rates[side] / 1e6, f"; rows {tokens / places:.2%} full")
    (tokens, places), *timed = turns["Headrace"]
    grain = max(rate for side, rate in rates.items() if "Grain" in side)
    report.at_least("Headrace: percent of a row filled", 100 * tokens / places, 99)
    report.at_least("times Grain's fastest", rates["Headrace"] / grain, 20)
    report.note("the same in a turn's first pass", tokens / statistics.median(each[0] for each in timed) / grain)
    report.note("times Zephon", rates["Headrace"] / rates["Zephon, best fit, 64 bins"])


def budgets(report: Report, folder: Path) -> None:
    import headrace as hr

    budget, ranks = hr.Budget({"tokens": 32_768}, padded=True), []
    for rank in range(4):
        loader = hr.Loader(hr.dataset(folder), budget, shuffle=True, steps_per_epoch=1000, rank=rank, world_size=4)
        ranks.append([(len(each), each.max(), each.sum()) for each in (batch["tokens"].lengths for batch in loader)])
    rows, longest, tokens = np.moveaxis(ranks, 2, 0)
    report.at_most("padded budget: percent of padding", 100 * (1 - tokens.sum() / (rows * longest).sum()), 3)
    for name, lengths in (
        ("at one step", longest),
        ("at random steps", np.random.default_rng(0).permuted(longest, axis=1)),
    ):
        report.note(f"4 ranks' longest over shortest length {name}, median", np.median(lengths.max(0) / lengths.min(0)))


def resuming(report: Report, folder: Path) -> None:
    import headrace as hr

    def make() -> hr.Loader:  # the files many times over, so that the epoch has many windows
        data = hr.dataset(sorted(folder.iterdir()) * 16).pack("tokens", LENGTH)
        return hr.Loader(data, global_batch_size=512, shuffle=True, uneven="allow")

    def seconds(state: dict) -> float:
        start = time.perf_counter()
        with make() as resumed:
            resumed.load_state_dict(state)
            resumed.peek()
            return time.perf_counter() - start

    loader = make()
    states = [loader.state_dict() for _ in loader]
    times = [[seconds(states[int(share * len(states)) + turn - 3]) for share in (0.05, 0.95)] for turn in range(7)]
    early, late = np.median(times, axis=0)
    report.note("seconds to the first batch, resumed at 5%", early)
    report.at_most("resumed at 95%, over that", late / early, 1.2)
    lanes = json.loads(states[0]["rank0"])["options"]["lanes"]
    report.at_most(
        f"bytes in the state of one rank with all {lanes} lanes", max(len(json.dumps(s)) for s in states), 16_384
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-python", default=sys.executable)
    parser.add_argument("--serve", nargs=2, help=argparse.SUPPRESS)
    args, report = parser.parse_args(), Report()
    if args.serve:
        serve(args.serve[0], Path(args.serve[1]))
        return 0
    with tempfile.TemporaryDirectory() as scratch:
        write_documents(Path(scratch))
        budgets(report, Path(scratch))
        resuming(report, Path(scratch))
        race(report, Path(scratch), args.peer_python)
    return report.status


if __name__ == "__main__":
    sys.exit(main())
