"""The native inflater alone, since a loader hides its refusals: zlib-ng then reads the file again."""

import base64
import gzip
import random
import zlib
from functools import partial

import numpy as np
import pyarrow as pa
import pytest
from support.wire import frame
from zlib_ng import gzip_ng

import headrace as hr
from headrace import _native
from headrace._storage.compression import deflate
from headrace._storage.compression.addresses import crc32_address

rng, numbers = random.Random(0), np.random.default_rng(0)
WORDS = [rng.randbytes(rng.randint(1, 9)) for _ in range(3000)]
DATA = {
    "nothing": b"",
    "words": b" ".join(rng.choices(WORDS, k=200_000)),
    "floats": numbers.normal(size=200_000).astype("f4").tobytes(),
    "noise": rng.randbytes(700_000),
    "codes of one length": base64.b64encode(rng.randbytes(300_000)),
    "long codes": numbers.geometric(0.45, 400_000).astype("u1").tobytes(),
    "near repeats": b"".join(rng.randbytes(period) * (900 // period) for period in range(1, 300)),
    "far repeats": rng.randbytes(32_500) * 9,
}


def with_zlib(data, level=6, memory=8, strategy=zlib.Z_DEFAULT_STRATEGY, flush=zlib.Z_NO_FLUSH):
    stream = zlib.compressobj(level, zlib.DEFLATED, 31, memory, strategy)
    pieces = [stream.compress(data[at : at + 700]) + stream.flush(flush) for at in range(0, len(data), 700)]
    return b"".join(pieces) + stream.flush()


WRITERS = {
    "zlib": with_zlib,
    "long blocks": partial(with_zlib, level=1, memory=9),
    "short blocks": partial(with_zlib, memory=1),
    "stored": partial(with_zlib, level=0),
    "fixed codes": partial(with_zlib, strategy=zlib.Z_FIXED),
    "no matches": partial(with_zlib, strategy=zlib.Z_HUFFMAN_ONLY),
    "flushed": partial(with_zlib, flush=zlib.Z_SYNC_FLUSH),
    "zlib-ng": partial(gzip_ng.compress, compresslevel=1),
    "pyarrow": partial(pa.compress, codec="gzip", asbytes=True),
}


def inflated(packed, step=1 << 20):
    """None if it is refused."""

    def read_into(offset, buffer):
        piece = packed[offset : offset + len(buffer)]
        buffer[: len(piece)] = piece
        return len(piece)

    reader, buffer, data = _native.GzipReader(read_into, crc32_address()), bytearray(step), bytearray()
    while got := reader.readinto(buffer):
        data += buffer[:got]
    return None if got is None else data


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize("kind", DATA)
def test_it_undoes_every_writer(kind, writer):
    assert inflated(WRITERS[writer](DATA[kind])) == DATA[kind]


@pytest.mark.parametrize("step", [7, 4096, 65_537])
def test_members_with_zeros_between_them_are_read_in_steps_of_any_size(step):
    assert inflated(bytes(100).join(map(with_zlib, DATA.values())), step) == b"".join(DATA.values())


def test_a_header_may_have_every_field():
    plain = gzip.compress(b"data")
    header = plain[:3] + b"\x1f" + plain[4:10] + b"\x06\0BC\x02\0\0\0" + b"name\0" + b"comment\0"
    assert inflated(header + zlib.crc32(header).to_bytes(4, "little")[:2] + plain[10:]) == b"data"


def test_a_match_never_reaches_into_the_member_before():
    data = DATA["words"][:1000]
    stream = zlib.compressobj(wbits=-15, zdict=data)
    member = gzip.compress(data)
    assert inflated(member + member[:10] + stream.compress(data) + stream.flush() + member[-8:]) is None


def test_every_cut_and_every_wrong_sum_is_refused():
    packed = with_zlib(DATA["words"][:40_000])
    for at in (*range(0, len(packed), 97), *range(len(packed) - 12, len(packed))):
        assert inflated(packed[:at]) is None
    for at in range(len(packed) - 8, len(packed)):
        assert inflated(packed[:at] + bytes([packed[at] ^ 1]) + packed[at + 1 :]) is None


def test_a_loader_reads_what_the_inflater_refuses(tmp_path):
    plain = gzip.compress(b"".join(map(frame, WORDS)))
    long_name = plain[:3] + b"\x08" + plain[4:10] + b"n" * 100_000 + b"\0" + plain[10:]
    (tmp_path / "part").write_bytes(plain + long_name)
    assert inflated(plain + long_name) is None
    assert list(hr.dataset(tmp_path / "part").records()) == WORDS * 2


def test_a_loader_does_without_it_where_no_library_exports_crc32(tmp_path, monkeypatch):
    monkeypatch.setattr(deflate, "crc32_address", lambda: 0)
    (tmp_path / "part").write_bytes(gzip.compress(b"".join(map(frame, WORDS))))
    assert list(hr.dataset(tmp_path / "part").records()) == WORDS
