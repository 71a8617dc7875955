"""The requests to S3 for each GB of a shuffled epoch of plain TFRecord files. Arguments: numbers of files."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from report import Report
from workloads import SHARDS, WORKLOADS, shards

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"

import headrace as hr


def requests_per_gigabyte(files: int) -> dict[str, float]:
    originals = shards("clicks", Path(tempfile.gettempdir()) / "headrace-workloads")
    with tempfile.TemporaryDirectory() as root:
        (folder := Path(root, "bucket", "clicks")).mkdir(parents=True)
        for index in range(files):
            (folder / f"part-{index:04d}").symlink_to(originals[index % SHARDS])
        gigabytes = sum(path.stat().st_size for path in folder.iterdir()) / 1e9
        command = [sys.executable, Path(__file__).with_name("bare_s3.py"), root, "0.03"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
            address = f"127.0.0.1:{int(server.stdout.readline())}"
            data = hr.dataset(
                f"s3://dummy:dummy@bucket/clicks?region=us-east-1&scheme=http&endpoint_override={address}"
            )
            records = sum(len(batch["label"]) for batch in hr.Loader(data, 4096, shuffle=True))
            if records != WORKLOADS["clicks"].records // SHARDS * files:
                raise SystemExit("the epoch had the wrong number of records")
            print(file=server.stdin, flush=True)
            return {method: count / gigabytes for method, count in json.loads(server.stdout.readline()).items()}


if __name__ == "__main__":
    for files in map(int, sys.argv[1:] or (16, 128)):
        for method, count in sorted(requests_per_gigabyte(files).items()):
            Report().note(f"{files} files: {method} requests for each GB", count)
