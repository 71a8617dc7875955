"""lzop files, with the lzop program as the peer."""

import random
import struct
import zlib

import numpy as np
import pytest
from support.datarecords import lzop, read_past_damage, stored
from thrift_peer import block, blocks

import headrace as hr
from headrace._native.block import lzo_compress, lzo_decompress

HEADER = 38  # of a file without a name


def varied_records(seed, count=120):
    """Literals and matches of every length and distance that LZO1X codes differently."""
    rng, seen = random.Random(seed), bytearray(b"start")
    records = []
    for _ in range(count):
        start = len(seen)
        for _ in range(rng.randrange(30)):
            size = rng.choice([1, 2, 3, 4, 8, 9, 10, 18, 19, 33, 34, 238, 239, 264, 265, 600, 3000])
            distance = min(rng.choice([1, 2, 15, 16, 2048, 2049, 3072, 16384, 16385, 32768, 49151, 49152]), len(seen))
            seen += rng.randbytes(size) if rng.random() < 0.4 else (seen[-distance:][:size] * size)[:size]
        records.append(bytes(seen[start:]))
    return records


def read(folder, data):
    return list(hr.dataset(stored(folder, data), format="block").records())


def with_chunk(size, data):
    """An lzop file without checksums, as Hadoop writes them."""
    return lzop(b"", "-F")[:HEADER] + struct.pack(">II", size, len(data)) + data + bytes(4)


@pytest.mark.parametrize("options", [[], ["-1"], ["-7"], ["-9"], ["--crc32"], ["-F"], ["-CC"], ["-CC", "--crc32"]])
def test_we_read_what_lzop_writes(tmp_path, options):
    records = varied_records(len(" ".join(options)), 300)
    assert read(tmp_path, lzop(blocks(records), *options)) == records


@pytest.mark.parametrize(
    "records",
    [[], [b""], [bytes(1 << 20)], [random.Random(0).randbytes(600_000)], varied_records(1), varied_records(2)],
    ids=["none", "empty", "zeros", "noise", "varied", "varied again"],
)
def test_lzop_reads_what_we_write(tmp_path, records):
    hr.write(tmp_path / "ours.lzo", records)
    assert lzop((tmp_path / "ours.lzo").read_bytes(), "-d") == blocks(records)
    assert list(hr.dataset(tmp_path / "ours.lzo").records()) == records


def test_we_compress_about_as_well_as_lzop(tmp_path):
    records = varied_records(3)
    hr.write(tmp_path / "ours.lzo", records)
    assert (tmp_path / "ours.lzo").stat().st_size < 1.1 * len(lzop(blocks(records)))


def test_files_joined_end_to_end(tmp_path):
    assert read(tmp_path, lzop(block([b"a"])) + lzop(b"") + lzop(block([b"b"]), "--crc32")) == [b"a", b"b"]


def test_an_extra_field_in_the_header(tmp_path):
    plain = lzop(block([b"a"]))
    header = bytearray(plain[9:34])
    header[11] |= 0x40
    extra = struct.pack(">I", 3) + b"abc"
    head = plain[:9] + b"".join(part + struct.pack(">I", zlib.adler32(part)) for part in (header, extra))
    assert read(tmp_path, head + plain[HEADER:]) == [b"a"]


def test_a_filter_is_refused_with_advice(tmp_path):
    with pytest.raises(hr.CorruptDataError, match="lzop -d"):
        read(tmp_path, lzop(block([b"a" * 100]), "--filter=1"))


def test_any_cut_or_changed_byte_is_reported(tmp_path):
    records = [b"abc" * 20, b"d"]
    whole = lzop(block(records))
    for at in range(1, len(whole)):
        changed = whole[:at] + bytes([whole[at] ^ 0x20]) + whole[at + 1 :]
        for name, content in (("cut", whole[:at]), ("changed", changed)):
            with pytest.raises(hr.CorruptDataError, match=name):
                list(hr.dataset(stored(tmp_path, content, name), format="block", compression="lzop").records())


def test_chunks_before_the_damage_are_kept(tmp_path):
    records = varied_records(4, 300)
    content = bytearray(lzop(blocks(records)))
    content[-100] ^= 1
    found, skipped = read_past_damage(stored(tmp_path, content))
    assert (found, skipped) == (records[: len(found)], 1)
    assert len(records) / 2 < len(found) < len(records)


@pytest.mark.parametrize("change", [-5000, -1, 1, 5000])
def test_a_chunk_must_have_the_size_that_it_states(tmp_path, change):
    raw = block([b"ab" * 5000])
    packed = bytes(lzo_compress(raw))
    assert read(tmp_path, with_chunk(len(raw), packed)) == [b"ab" * 5000]
    with pytest.raises(hr.CorruptDataError, match=f"chunk at byte {HEADER} of the file is damaged"):
        read(tmp_path, with_chunk(len(raw) + change, packed))


def test_nothing_is_written_outside_the_stated_size():
    raw = b"".join(varied_records(5, 4))
    packed, rng = lzo_compress(raw), random.Random(0)
    for size in [*range(40), *range(len(raw) - 40, len(raw) + 1), *rng.sample(range(len(raw)), 200)]:
        memory = np.full(len(raw) + 128, 0xA5, np.uint8)
        assert lzo_decompress(packed, memory[64 : 64 + size]) == (size == len(raw))
        assert (memory[:64] == 0xA5).all()
        assert (memory[64 + size :] == 0xA5).all()


def test_a_few_bytes_cannot_ask_for_much_memory(tmp_path):
    with pytest.raises(hr.CorruptDataError, match="impossible sizes"):
        read(tmp_path, with_chunk(2**32 - 1, bytes(100)))


def test_a_chunk_over_the_limit_is_never_passed_over(tmp_path, monkeypatch):
    monkeypatch.setenv("HEADRACE_MAX_LZOP_CHUNK_BYTES", "1000")
    with pytest.raises(hr.CorruptDataError, match="HEADRACE_MAX_LZOP_CHUNK_BYTES"):
        read_past_damage(stored(tmp_path, lzop(block([bytes(2000)]))))
