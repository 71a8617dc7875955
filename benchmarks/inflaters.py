"""Headrace's inflater beside the libraries', on one core, in megabytes of output a second.

ISA-L and libdeflate take part if the packages `isal` and `deflate` are installed. libdeflate makes all of the output at
once, and the others a megabyte at a time.
"""

import gzip
import importlib
import io
import tempfile
import zlib
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from report import Report
from turns import speeds
from workloads import shards

from headrace import _native
from headrace._storage.compression.addresses import crc32_address

STEP, SIZE, RECORD = 1 << 20, 20 << 20, 700


def drain(readinto: Callable[[bytearray], int]) -> int:
    return sum(iter(partial(readinto, bytearray(STEP)), 0))


def with_headrace(packed: bytes) -> int:
    file = io.BytesIO(packed)
    return drain(_native.GzipReader(lambda _, buffer: file.readinto(buffer), crc32_address()).readinto)


def with_reader(module: str, packed: bytes) -> int:
    """This class writes straight into the buffer, which the public ones do not."""
    return drain(importlib.import_module(module)._GzipReader(io.BytesIO(packed), 512 << 10).readinto)


def with_libdeflate(packed: bytes) -> int:
    return len(importlib.import_module("deflate").gzip_decompress(packed))


def files() -> dict[str, bytes]:
    root = Path(tempfile.gettempdir()) / "headrace-workloads"
    clicks, histories = (Path(shards(name, root)[0]).read_bytes() for name in ("clicks-gzip", "histories-gzip"))
    records, stream = gzip.decompress(clicks), zlib.compressobj(wbits=31)
    flushed = [
        stream.compress(records[at : at + RECORD]) + stream.flush(zlib.Z_SYNC_FLUSH) for at in range(0, SIZE, RECORD)
    ]
    return {
        "clicks": clicks,
        "histories": histories,
        "floats": gzip.compress(np.random.default_rng(0).normal(size=SIZE // 4).astype("f4").tobytes(), 6),
        "Python source": gzip.compress(b"".join(map(Path.read_bytes, Path(np.__file__).parent.rglob("*.py"))), 6),
        "clicks flushed after each record": b"".join(flushed) + stream.flush(),
    }


def main() -> None:
    inflaters = {"Headrace": with_headrace, "zlib-ng": partial(with_reader, "zlib_ng.zlib_ng")}
    inflaters |= {"ISA-L": partial(with_reader, "isal.isal_zlib")} if find_spec("isal") else {}
    inflaters |= {"libdeflate": with_libdeflate} if find_spec("deflate") else {}
    for name, packed in files().items():
        passes = {which: partial(inflater, packed) for which, inflater in inflaters.items()}
        for which, speed in speeds(passes, len(gzip.decompress(packed)), rounds=15).items():
            Report().note(f"{name}, {which}", speed.rate / 1e6)


if __name__ == "__main__":
    main()
