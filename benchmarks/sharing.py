"""What `uneven="share"` loses and reads beside "drop", on 128 gzip shards whose record sizes differ by 30%.

8 ranks are processes in a gloo group. 64 are threads that vote through the same kind of store.
"""

import json
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path
from unittest import mock

import numpy as np
from report import Report
from simulated_ranks import on_ranks

import headrace as hr
from headrace._sources.counts import RecordCounts

SHARDS, SHARD_BYTES, BATCH_SIZE = 128, 1 << 20, 16
MODES = ("drop", "share")
# As a default window is to the share of a rank in a large job.
SHUFFLE = hr.Shuffle(records=512)


def write_shards(folder: Path) -> int:
    """They are of one size, as writers leave them. The mean record size of each is log-normal, with a spread of 30%."""
    rng, first = np.random.default_rng(0), 0
    for index, size in enumerate((200 * rng.lognormal(0, 0.3, SHARDS)).astype(int)):
        count = SHARD_BYTES // size
        noise = hr.Bytes(np.frombuffer(rng.bytes(count * size), np.uint8), np.arange(count + 1) * size)
        hr.write(folder / f"part-{index:03d}.tfrecord.gz", {"id": np.arange(first, first + count), "noise": noise})
        first += count
    return first


def bytes_read() -> int:
    return int(Path("/proc/self/io").read_text().split()[1])


def epoch(data: hr.Dataset, uneven: str) -> tuple[int, list[int]]:
    """This rank's steps and ids."""
    batches = [batch["id"].copy() for batch in hr.Loader(data, BATCH_SIZE, shuffle=SHUFFLE, uneven=uneven, threads=1)]
    return len(batches), np.concatenate(batches).tolist()


def opened(folder: Path) -> hr.Dataset:
    data = hr.dataset(folder, {"id": hr.Fixed("int64")})
    hr.Loader(data, 1, world_size=1).peek()  # the sample that every run takes is not part of the epoch
    return data


def as_process(folder: Path) -> None:
    import torch.distributed as dist

    dist.init_process_group("gloo")
    data, results = opened(folder), {}
    for uneven in MODES:
        before = bytes_read()
        results[uneven] = (*epoch(data, uneven), bytes_read() - before)
    (folder.parent / f"rank-{dist.get_rank()}.json").write_text(json.dumps(results))
    dist.barrier()
    dist.destroy_process_group()


def judge(report: Report, name: str, ranks: list, read: int, folder: Path, total: int) -> None:
    ids = [id for _, own, *_ in ranks for id in own]
    if len({steps for steps, *_ in ranks}) != 1 or len(set(ids)) != len(ids):
        raise SystemExit(f"{name}: the steps differ, or a record came twice")
    lost = 100 * (1 - len(ids) / total)
    report.at_most(f"{name}: percent lost", lost, 0.5) if "share" in name else report.note(
        f"{name}: percent lost", lost
    )
    report.note(f"{name}: bytes read over the data's", read / sum(each.stat().st_size for each in folder.iterdir()))


def main() -> int:
    report = Report()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch) / "data"
        total = write_shards(folder)
        launch = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
        subprocess.run([*launch, "--nproc-per-node=8", __file__, folder], check=True)
        results = [json.loads(path.read_text()) for path in Path(scratch).glob("rank-*.json")]
        data = opened(folder)
        for uneven in MODES:
            ranks = [each[uneven] for each in results]
            judge(report, f"8 processes, {uneven}", ranks, sum(each[2] for each in ranks), folder, total)
            before = bytes_read()
            ranks = on_ranks(64, lambda rank, uneven=uneven: epoch(data, uneven), timeout=600)
            judge(report, f"64 threads, {uneven}", ranks, bytes_read() - before, folder, total)
    return report.status


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with mock.patch.object(RecordCounts, "per_shard", side_effect=AssertionError("the files were counted")):
        sys.exit(as_process(Path(sys.argv[1])) if sys.argv[1:] else main())
