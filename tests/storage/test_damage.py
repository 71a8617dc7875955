"""Compression that nothing announces, and files with cuts and flipped bits."""

import gzip
import random
import struct
import zlib
from itertools import accumulate

import pytest
from support.wire import compress, example, frame, ids_of, masked_crc, write_ids, write_records

import headrace as hr

COMPRESSIONS = ["none", "gzip", "zlib"]
PAYLOADS = [b"first", b"", bytes(range(40)), b"last"]
FRAMED = b"".join(map(frame, PAYLOADS))
STARTS = list(accumulate((len(frame(payload)) for payload in PAYLOADS), initial=0))

pytestmark = pytest.mark.filterwarnings("ignore:.*Passed over")


def flipped(data, at, bit):
    return data[:at] + bytes([data[at] ^ 1 << bit]) + data[at + 1 :]


def read(path, content, **options):
    """The records that arrive, how many were skipped, and the error that ends the reading, if any."""
    path.write_bytes(content)
    paths = [path]
    if options.get("on_corrupt") == "skip":  # which is an error if it leaves nothing
        paths.append(path.with_name("sound"))
        paths[1].write_bytes(frame(b"sound"))
    records, loader = [], hr.Loader(hr.dataset(paths, hr.Raw(), **options), 1, threads=1)
    try:
        records.extend(batch["record"][0] for batch in loader)
    except hr.CorruptDataError as error:
        assert error.path == str(path) and str(error).startswith(str(path))
        return records, loader.stats()["skipped"], error
    return records[: len(records) + 1 - len(paths)], loader.stats()["skipped"], None


def record_at(position):
    return sum(start <= position for start in STARTS) - 1


def test_each_file_is_detected_by_its_content_whatever_its_name_says(tmp_path):
    names = {"a.gz": "none", "b.tfrecord": "gzip", "c": "zlib", "d.gz": "zlib", "e.zz": "gzip"}
    for id, (name, compression) in enumerate(names.items()):
        write_records(tmp_path / name, [{"id": id}], compression)
    assert ids_of(hr.Loader(hr.dataset(tmp_path), 2)) == list(range(5))


@pytest.mark.parametrize("magic", [b"\x1f\x8b", b"\x1f\x8b\x08", b"\x78\x9c", b"\x78\x01"])
def test_a_plain_file_may_start_like_a_compressed_one(tmp_path, magic):
    payload = bytes(int.from_bytes(magic, "little"))
    assert read(tmp_path / "part", frame(payload)) == ([payload], 0, None)


@pytest.mark.parametrize("window_bits", [9, 12, 15])
@pytest.mark.parametrize("level", [0, 1, 9])
def test_zlib_is_detected_at_any_setting(tmp_path, level, window_bits):
    assert read(tmp_path / "part", zlib.compress(FRAMED, level, window_bits)) == (PAYLOADS, 0, None)


@pytest.mark.parametrize(("stored", "claimed"), [("gzip", "none"), ("none", "gzip"), ("zlib", "gzip")])
def test_a_wrong_compression_setting_is_pointed_out(tmp_path, stored, claimed):
    records, _, error = read(tmp_path / "part", compress(FRAMED, stored), compression=claimed)
    assert records == []
    assert "compression=" in str(error)


@pytest.mark.parametrize("compression", ["gzip", "zlib"])
def test_all_members_are_read_wherever_they_divide(tmp_path, compression):
    for at in range(0, len(FRAMED) + 1, 5):
        members = [compress(part, compression) for part in (FRAMED[:at], b"", FRAMED[at:])]
        assert read(tmp_path / "part", b"".join(members)) == (PAYLOADS, 0, None)


@pytest.mark.parametrize("compression", ["gzip", "zlib"])
def test_many_long_members(tmp_path, compression):
    rng = random.Random(0)
    payloads = [rng.randbytes(rng.choice([10, 70_000])) * rng.choice([1, 20]) for _ in range(12)]
    content = b"".join(compress(frame(payload), compression) for payload in payloads)
    assert read(tmp_path / "part", content) == (payloads, 0, None)


def test_a_gzip_header_may_hold_a_name(tmp_path):
    with gzip.open(tmp_path / "named.gz", "wb") as file:
        file.write(FRAMED)
    assert list(hr.dataset(tmp_path).records()) == PAYLOADS


@pytest.mark.parametrize("shuffle", [False, True])
def test_empty_shards_hold_no_records(tmp_path, shuffle):
    for index in range(45):
        write_records(tmp_path / f"part-{index:02d}", [], COMPRESSIONS[index % 3])
    assert list(hr.Loader(hr.dataset(tmp_path, hr.Raw()), 2, shuffle=shuffle)) == []
    write_records(tmp_path / "part-03-more", [{"id": 7}], "gzip")
    data = hr.dataset(tmp_path)
    assert (ids_of(hr.Loader(data, 2, shuffle=shuffle)), data.count()) == ([7], 1)


@pytest.mark.parametrize("compression", COMPRESSIONS)
@pytest.mark.parametrize("options", [{}, {"shuffle": True, "threads": 4}, {"transform": dict, "processes": 1}])
def test_a_flipped_bit_in_the_seventh_shard_is_located(tmp_path, compression, options):
    write_ids(tmp_path, [20] * 10, compression)
    frames = [frame(example({"id": id})) for id in range(120, 140)]
    path, offset = tmp_path / "part-00006", sum(map(len, frames[:13]))
    path.write_bytes(compress(flipped(b"".join(frames), offset + 15, 2), compression))
    with pytest.raises(hr.CorruptDataError, match=rf"part-00006, record 13 \(byte {offset}\b.*on_corrupt") as raised:
        list(hr.Loader(hr.dataset(tmp_path), 8, **options))
    assert (raised.value.path, raised.value.offset) == (str(path), offset)


@pytest.mark.parametrize("compression", ["none", "gzip"])
def test_a_flipped_bit_anywhere_stops_at_its_record_or_costs_only_that(tmp_path, compression):
    for at in range(len(FRAMED)):
        content, index = compress(flipped(FRAMED, at, at % 8), compression), record_at(at)
        records, _, error = read(tmp_path / "part", content)
        assert (records, error.offset) == (PAYLOADS[:index], STARTS[index])
        assert read(tmp_path / "part", content, on_corrupt="skip") == (
            PAYLOADS[:index] + PAYLOADS[index + 1 :],
            1,
            None,
        )


@pytest.mark.parametrize("compression", ["none", "zlib"])
def test_a_cut_inside_any_record_never_passes_for_the_end(tmp_path, compression):
    for at in set(range(len(FRAMED))) - set(STARTS):
        content, index = compress(FRAMED[:at], compression), record_at(at)
        records, _, error = read(tmp_path / "part", content)
        assert (records, error.offset) == (PAYLOADS[:index], STARTS[index])
        assert "truncated" in str(error)
        assert read(tmp_path / "part", content, on_corrupt="skip") == (PAYLOADS[:index], 1, None)


@pytest.mark.parametrize("compression", ["gzip", "zlib"])
def test_a_cut_anywhere_in_a_compressed_stream_never_passes_for_the_end(tmp_path, compression):
    whole = compress(FRAMED, compression)
    for at in range(1, len(whole)):
        records, _, error = read(tmp_path / "part", whole[:at])
        assert "truncated" in str(error)
        inflated = zlib.decompressobj(47).decompress(whole[:at])
        assert records == PAYLOADS[: record_at(len(inflated))]
        assert read(tmp_path / "part", whole[:at], on_corrupt="skip") == (records, 1, None)


@pytest.mark.parametrize("compression", ["gzip", "zlib"])
def test_a_flipped_bit_anywhere_in_a_compressed_stream_gives_no_wrong_record(tmp_path, compression):
    whole = compress(FRAMED, compression)
    for at in range(len(whole)):
        content = flipped(whole, at, at % 8)
        try:
            harmless = zlib.decompress(content, 47) == FRAMED  # such as one in gzip's time stamp
        except zlib.error:
            harmless = False
        records, _, error = read(tmp_path / "part", content)
        assert records == PAYLOADS[: len(records)]
        assert (error is None) == harmless
        records, skipped, error = read(tmp_path / "part", content, on_corrupt="skip")
        assert (skipped == 0, error) == (harmless, None)
        assert set(records) <= set(PAYLOADS)


@pytest.mark.parametrize("compression", COMPRESSIONS)
@pytest.mark.parametrize("tail", [b"?", bytes(512), b"garbage that is longer than a header"])
def test_bytes_after_the_last_record_are_damage(tmp_path, compression, tail):
    content = compress(FRAMED, compression) + tail
    records, _, error = read(tmp_path / "part", content)
    assert (records, error.offset) == (PAYLOADS, len(FRAMED))
    assert read(tmp_path / "part", content, on_corrupt="skip") == (PAYLOADS, 1, None)


@pytest.mark.parametrize("compression", COMPRESSIONS)
@pytest.mark.parametrize("length", [1000, 2**31, 2**40, 2**63 - 1, 2**63, 2**64 - 1])
def test_a_nonsense_length_with_a_good_checksum_is_an_error(tmp_path, compression, length):
    header = struct.pack("<Q", length)
    records, _, error = read(tmp_path / "part", compress(FRAMED + header + masked_crc(header) + b"x", compression))
    assert (records, error.offset) == (PAYLOADS, len(FRAMED))


def test_lost_bytes_cost_only_the_record_that_held_them(tmp_path):
    content = FRAMED[: STARTS[2] + 20] + FRAMED[STARTS[2] + 23 :]
    assert read(tmp_path / "part", content, on_corrupt="skip") == ([*PAYLOADS[:2], PAYLOADS[3]], 1, None)


@pytest.mark.parametrize("world", [1, 3])
@pytest.mark.parametrize("shuffle", [False, True])
def test_skipping_warns_of_each_loss_and_counts_it_once_over_all_ranks(tmp_path, world, shuffle):
    frames = [frame(example({"id": id})) for id in range(300)]
    frames[10], frames[150] = flipped(frames[10], 2, 0), flipped(frames[150], 14, 0)
    frames[170], frames[299] = frame(b"\xff not an Example"), frames[299][:-1]
    (tmp_path / "a").write_bytes(b"".join(frames[:100]))
    (tmp_path / "b").write_bytes(compress(b"".join(frames[100:200]), "gzip"))
    (tmp_path / "c").write_bytes(b"".join(frames[200:]))
    data = hr.dataset(tmp_path, on_corrupt="skip")
    loaders = [hr.Loader(data, 16, shuffle=shuffle, rank=rank, world_size=world) for rank in range(world)]
    with pytest.warns(UserWarning, match="Passed over") as caught:
        ids = [id for loader in loaders for id in ids_of(loader)]
    assert sorted(ids) == sorted(set(range(300)) - {10, 150, 170, 299})
    assert sum(loader.stats()["skipped"] for loader in loaders) == 4
    named = [str(each.message).partition(",")[0] for each in caught if "Passed over" in str(each.message)]
    assert sorted(named) == [str(tmp_path / name) for name in "abbc"]
