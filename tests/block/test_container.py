"""The block container: markers inside records, damage, limits, and the guarantees."""

import os
import random
import struct

import pytest
from support.datarecords import IDS, compress, numbered, read_past_damage, stored
from support.guarantees import CHECKS, steps_of
from support.s3 import Bucket, s3_server, s3_url
from thrift_peer import MARKER, block, blocks

import headrace as hr

COMPRESSIONS = ["none", "gzip", "lzop"]


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("check", CHECKS)
def test_guarantees(tmp_path, check, seed):
    def write(sizes, rng):
        compressions = rng.choice([["none"], ["none"], ["none"], ["lzop"], COMPRESSIONS])
        longest, first = rng.choice([0, 600, 6000]), 0
        filler = rng.choice([b"x", MARKER, block([numbered(-1)])])
        for index, size in enumerate(sizes):
            ids, first = range(first, first + size), first + size
            records = [numbered(id, filler * (rng.randint(0, longest) // len(filler))) for id in ids]
            data = blocks(records, rng.choice([1, 7, 100, 1000]))
            stored(tmp_path, compress(data, rng.choice(compressions)), f"part-{index}")
        return hr.dataset(tmp_path, IDS)

    check(write, seed)


@pytest.mark.parametrize("per_block", [1, 100, 5000])
@pytest.mark.parametrize("shuffle", [False, True])
def test_records_that_hold_whole_block_files(tmp_path, per_block, shuffle):
    inner = blocks([numbered(-1)] * 20, 2)
    data = hr.dataset(stored(tmp_path, blocks([numbered(id, inner) for id in range(3000)], per_block)), IDS)
    ranks = [steps_of(hr.Loader(data, 500, shuffle=shuffle, rank=rank, world_size=3)) for rank in range(3)]
    assert sorted(id for steps in ranks for ids in steps for id in ids) == list(range(3000))
    assert all(900 < sum(map(len, steps)) < 1100 for steps in ranks)


@pytest.mark.parametrize("compression", COMPRESSIONS)
def test_resume_deep_inside_a_long_file(tmp_path, compression):
    content = blocks([numbered(id, MARKER * 100) for id in range(3000)])
    data = hr.dataset(stored(tmp_path, compress(content, compression)), IDS)
    loader = hr.Loader(data, 350)
    for done, state in enumerate([loader.state_dict() for _ in loader][:-1], 1):
        resumed = hr.Loader(data, 350)
        resumed.load_state_dict(state)
        assert [id for ids in steps_of(resumed) for id in ids] == list(range(350 * done, 3000))


@pytest.mark.parametrize("compression", COMPRESSIONS)
def test_records_of_every_size(tmp_path, compression):
    rng = random.Random(0)
    records = [rng.randbytes(size) for size in (0, 1, 127, 128, 16383, 16384, 0, 3 << 20, 5)]
    assert list(hr.dataset(stored(tmp_path, compress(blocks(records, 4), compression))).records()) == records


def test_a_cut_anywhere_but_between_blocks_is_reported(tmp_path):
    records = [b"a", b"bb" * 70, b"", b"d"]
    content, seam = blocks(records, 2), len(block(records[:2]))
    sound = stored(tmp_path, block([b"sound"]), "sound")
    for size in range(1, len(content)):
        found, skipped = read_past_damage([sound, stored(tmp_path, content[:size], f"cut-{size}")])
        assert found == [b"sound", *records][: len(found)]
        assert skipped == (size != seam)


def test_a_damaged_block_is_left_by_its_length_and_not_by_a_marker_inside(tmp_path):
    bad = bytearray(block([block([b"embedded"])]))
    bad[21] = 2  # the version
    assert read_past_damage(stored(tmp_path, block([b"a"]) + bad + block([b"b"]))) == ([b"a", b"b"], 1)


@pytest.mark.parametrize("seed", range(40))
def test_ranks_agree_on_what_survives_damage(tmp_path, seed):
    rng = random.Random(seed)
    records = [numbered(id, rng.choice([b"x", MARKER]) * rng.randrange(20)) for id in range(600)]
    content = bytearray(blocks(records, rng.choice([1, 5, 100])))
    for _ in range(rng.randint(1, 6)):
        at = rng.randrange(len(content))
        if rng.random() < 0.6:  # most bytes are payload, so aim at a block's header
            at = content.rfind(MARKER, 0, at + len(MARKER)) % len(content) + rng.randrange(56)
        content[at : at + rng.choice([0, 1, 1, 300])] = rng.randbytes(rng.choice([0, 1, 1, 50]))
    path = stored(tmp_path, content)
    whole, skipped = read_past_damage(path)
    assert skipped or len(whole) == len(records)
    assert read_past_damage(stored(tmp_path, compress(content, "gzip"), "packed")) == (whole, skipped)
    shares = [read_past_damage(path, rank=rank, world_size=5, shuffle=bool(seed % 2)) for rank in range(5)]
    assert sorted(each for found, _ in shares for each in found) == sorted(whole)
    assert sum(count for _, count in shares) == skipped


@pytest.mark.parametrize("compression", ["none", "gzip"])
def test_false_lengths_are_truncation(tmp_path, compression):
    claim = MARKER + struct.pack("<i", 2**31 - 1) + b"\x08\x01\x12\x00\x1a\x80\x80\x80\xf0\x03abc"
    with pytest.raises(hr.CorruptDataError, match=r"byte 24.*truncated"):
        list(hr.dataset(stored(tmp_path, compress(claim, compression))).records())


@pytest.mark.parametrize("compression", ["none", "gzip"])
def test_a_record_over_the_limit_is_never_passed_over(tmp_path, monkeypatch, compression):
    monkeypatch.setenv("HEADRACE_MAX_RECORD_BYTES", "100")
    with pytest.raises(hr.CorruptDataError, match="HEADRACE_MAX_RECORD_BYTES"):
        read_past_damage(stored(tmp_path, compress(block([b"a", b"b" * 101, b"c"]), compression)))


def test_gzip_cut_between_blocks_is_reported(tmp_path):
    with pytest.raises(hr.CorruptDataError, match="truncated"):
        list(hr.dataset(stored(tmp_path, compress(block([b"a"]), "gzip")[:-8])).records())


def test_other_messages_than_datarecords(tmp_path):
    data = hr.dataset(stored(tmp_path, block([b"\x08\x01"] * 3, b"com.example.Proto")))
    assert list(data.records()) == [b"\x08\x01"] * 3
    with pytest.raises(hr.SchemaError, match=r"not DataRecords.*hr.Raw"):
        list(data.rows())


def test_a_file_rewritten_at_the_same_size_is_noticed(tmp_path):
    path = stored(tmp_path, block([b"old"]))
    data = hr.dataset(path, format="block", compression="none")
    path.write_bytes(block([b"new"]))
    os.utime(path, (1, 1))
    with pytest.raises(OSError, match="changed"):
        list(data.records())


def test_hourly_folders_in_a_store_give_the_batches_of_local_ones(tmp_path):
    for hour, compression in enumerate(["none", "lzop", "none", "gzip"]):
        folder = tmp_path / f"2024/05/01/{2 * hour:02d}"
        folder.mkdir(parents=True)
        records = [numbered(id, MARKER * 50) for id in range(2000 * hour, 2000 * hour + 2000)]
        stored(folder, compress(blocks(records), compression))
    with s3_server() as port:
        bucket = Bucket(port)
        bucket.put_folder(tmp_path, "logs/")
        url = s3_url(f"{bucket.name}/logs", port)
        here, there = (
            hr.dataset(hr.hourly_folders(base, "2024-05-01", "2024-05-01T07"), IDS) for base in (tmp_path, url)
        )
        assert len(there.files) == 4
        for options in ({}, {"shuffle": True}, {"shuffle": True, "rank": 2, "world_size": 3}):
            assert steps_of(hr.Loader(there, 500, **options)) == steps_of(hr.Loader(here, 500, **options))
        with pytest.raises(hr.HeadraceError, match="no data files") as caught:
            hr.hourly_folders(url, "2023-01-01T00", "2023-01-01T01")
        assert "dummy" not in str(caught.value)
