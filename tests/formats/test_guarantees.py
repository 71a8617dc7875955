import random

import numpy as np
import pyarrow as pa
import pytest
from support.containers import WRITERS, write_shards
from support.guarantees import CHECKS
from support.s3 import Bucket, s3_server, s3_url
from support.tfds import write_split

import headrace as hr

IDS = {"id": hr.Fixed("int64")}


@pytest.mark.parametrize("check", CHECKS)
@pytest.mark.parametrize("suffix", WRITERS)
def test_local_files(tmp_path, suffix, check):
    seed = 2 * list(WRITERS).index(suffix)
    check(lambda sizes, rng: hr.dataset(write_shards(tmp_path, suffix, sizes, rng), IDS), seed)


@pytest.mark.parametrize("check", CHECKS)
def test_a_table_in_memory(check):
    def write(sizes, rng):
        return hr.dataset(pa.table({"id": pa.chunked_array(np.split(np.arange(sum(sizes)), np.cumsum(sizes)))}))

    check(write, 0)


def sliced(folder, sizes):
    """A split that has five other records before the ids, and three after."""
    write_split(folder, "train", [sizes[0] + 5, *sizes[1:], 3], first=-5)
    return {"split": "train[5:-3]"}


@pytest.mark.parametrize("check", CHECKS)
def test_a_slice_of_a_tfds_split(tmp_path, check):
    check(lambda sizes, rng: hr.dataset(tmp_path, **sliced(tmp_path, sizes)), 0)


@pytest.fixture(scope="module")
def s3_port():
    with s3_server() as port:
        yield port


@pytest.mark.parametrize("check", CHECKS)
@pytest.mark.parametrize("suffix", [*WRITERS, "tfds"])
def test_s3(tmp_path, s3_port, suffix, check, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def write(sizes, rng):
        options = sliced(tmp_path, sizes) if suffix == "tfds" else {}
        (bucket := Bucket(s3_port)).put_folder(
            tmp_path if options else write_shards(tmp_path, suffix, sizes, rng), "data/"
        )
        return hr.dataset(s3_url(f"{bucket.name}/data/", s3_port), IDS, **options)

    check(write, 1)


@pytest.mark.parametrize("suffix", ["jsonl", "csv", "tar"])
@pytest.mark.parametrize("seed", range(3))
def test_one_plain_file_is_cut_between_many_ranks(tmp_path, suffix, seed, recwarn):
    write_shards(tmp_path, suffix, [700], random.Random(seed), longest=1000, compress=False)
    shares = [hr.dataset(tmp_path, IDS).load(rank=rank, world_size=23)["id"].tolist() for rank in range(23)]
    assert [id for share in shares for id in share] == list(range(700))
    assert not recwarn.list
