"""Zstandard, bzip2, xz, LZ4 and snappy around a streamed format."""

import bz2
import lzma
import random
import struct
from functools import partial

import pyarrow as pa
import pytest
from support.scripts import evaluate
from support.wire import frame

import headrace as hr

pytestmark = pytest.mark.filterwarnings("ignore:.*Passed over")

PAYLOADS = [bytes([65 + index]) * (index * 7 % 40) for index in range(12)]
FRAMED = b"".join(map(frame, PAYLOADS))


def as_hadoop(codec, data, chunk=218_422):
    """One block, in chunks of the size that Hadoop's default buffer gives."""
    chunks = [pa.compress(data[at : at + chunk], codec, asbytes=True) for at in range(0, len(data), chunk)]
    return struct.pack(">I", len(data)) + b"".join(struct.pack(">I", len(each)) + each for each in chunks)


CODECS = {
    "zstd": partial(pa.compress, codec="zstd", asbytes=True),
    "bzip2": bz2.compress,
    "xz": partial(lzma.compress, preset=0),
    "lz4": partial(pa.compress, codec="lz4", asbytes=True),
    "lz4 hadoop": partial(as_hadoop, "lz4_raw"),
    "snappy hadoop": partial(as_hadoop, "snappy"),
}
each_codec = pytest.mark.parametrize("codec", CODECS)


def read(path, content, **options):
    path.write_bytes(content)
    return list(hr.dataset(path, **options).records())


@each_codec
def test_all_frames_are_read_wherever_they_divide(tmp_path, codec):
    for at in range(1, len(FRAMED) + 1, 37):
        content = b"".join(map(CODECS[codec], (FRAMED[:at], b"", FRAMED[at:])))
        assert read(tmp_path / "part", content) == PAYLOADS
    assert read(tmp_path / "part", content, compression=codec.split()[0]) == PAYLOADS


@each_codec
def test_long_frames(tmp_path, codec):
    rng = random.Random(0)
    payloads = [rng.randbytes(size) * times for size, times in [(70_000, 1), (10, 1), (3, 500_000), (50_000, 9)] * 2]
    content = b"".join(CODECS[codec](frame(payload)) for payload in payloads[::-1])
    assert read(tmp_path / "part", content) == payloads[::-1]


@each_codec
def test_an_empty_shard_holds_no_records(tmp_path, codec):
    assert read(tmp_path / f"part.{codec.split()[0]}", CODECS[codec](b"")) == []


@each_codec
def test_a_cut_never_passes_for_the_end(tmp_path, codec):
    first, second = CODECS[codec](FRAMED), CODECS[codec](FRAMED)
    for at in (*range(1, len(second), 11), len(second) - 1):
        with pytest.raises(hr.CorruptDataError, match=f"truncated: its {codec.split()[0]} stream"):
            read(tmp_path / "part", first + second[:at])
        kept = read(tmp_path / "part", first + second[:at], on_corrupt="skip")
        assert len(kept) >= len(PAYLOADS)
        assert kept == (PAYLOADS * 2)[: len(kept)]


@each_codec
def test_bytes_after_the_last_frame_are_damage(tmp_path, codec):
    with pytest.raises(hr.CorruptDataError, match=rf"record {len(PAYLOADS)} .*stream is (damaged|cut short)"):
        read(tmp_path / "part", CODECS[codec](FRAMED) + b"garbage that is longer than a header")


def test_what_the_formats_allow_between_frames_is_passed(tmp_path):
    skippable = b"\x50\x2a\x4d\x18" + struct.pack("<I", 3) + b"abc"
    assert read(tmp_path / "part", (skippable + CODECS["zstd"](FRAMED)) * 2) == PAYLOADS * 2
    assert read(tmp_path / "part", (CODECS["xz"](FRAMED) + bytes(8)) * 2) == PAYLOADS * 2


def with_window(codec):
    if codec == "xz":
        return lzma.compress(FRAMED, filters=[{"id": lzma.FILTER_LZMA2, "preset": 0, "dict_size": 8 << 20}])
    # A header that asks for a window of 8 MiB, and one block that is stored as it is.
    return b"\x28\xb5\x2f\xfd\x00" + bytes([13 << 3]) + (len(FRAMED) << 3 | 1).to_bytes(3, "little") + FRAMED


@pytest.mark.parametrize(
    ("variable", "codec", "enough", "too_little"),
    [
        *(("HEADRACE_MAX_WINDOW_BYTES", each, 8 << 20, 4 << 20) for each in ("zstd", "xz")),
        *(("HEADRACE_MAX_HADOOP_CHUNK_BYTES", each, len(FRAMED), len(FRAMED) - 1) for each in CODECS if " " in each),
        *(("HEADRACE_MAX_INFLATED_BYTES", each, len(FRAMED), len(FRAMED) - 1) for each in CODECS),
    ],
)
def test_a_limit_is_named_and_never_passed_over(tmp_path, monkeypatch, variable, codec, enough, too_little):
    content = with_window(codec) if "WINDOW" in variable else CODECS[codec](FRAMED)
    monkeypatch.setenv(variable, str(enough))
    assert read(tmp_path / "part", content) == PAYLOADS
    monkeypatch.setenv(variable, str(too_little))
    with pytest.raises(hr.CorruptDataError, match=f"The limit is {too_little:,}; set {variable}"):
        read(tmp_path / "part", content, on_corrupt="skip")


def test_bombs_are_streamed_in_little_memory(tmp_path):
    """Each file is one frame of 64 MiB."""
    paths = [tmp_path / name for name in ("zstd", "lz4", "snappy hadoop")]
    for path in paths:
        path.write_bytes(CODECS[path.name](frame(bytes((1 << 16) - 16)) * 1024))
    script = """
import re, pyarrow
def peak():
    return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) << 10
before = peak()
print(json.dumps([[hr.dataset(path).count() for path in sys.argv[1:]], peak() - before]))
"""
    counts, growth = evaluate(script, *paths)
    assert counts == [1024] * 3
    assert growth < 48 << 20


@each_codec
def test_a_shuffled_epoch_resumes_inside_a_file(tmp_path, codec):
    for shard in range(3):
        records = (frame(b"%d" % id) for id in range(100 * shard, 100 * shard + 100))
        (tmp_path / f"part-{shard}").write_bytes(CODECS[codec](b"".join(records)))
    loader, resumed = (hr.Loader(hr.dataset(tmp_path, hr.Raw()), 10, shuffle=hr.Shuffle(records=50)) for _ in range(2))
    steps = [(list(batch["record"]), loader.state_dict()) for batch in loader]
    assert sorted(int(id) for ids, _ in steps for id in ids) == list(range(300))
    resumed.load_state_dict(steps[12][1])
    assert [list(batch["record"]) for batch in resumed] == [ids for ids, _ in steps[13:]]
