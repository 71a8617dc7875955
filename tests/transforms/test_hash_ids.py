import random

import numpy as np
import pytest
import torch
import xxhash

import headrace as hr
from headrace._columns.hashing import hash_column
from headrace.transforms import hash_ids


def hashed(column, buckets=1000):
    return hash_ids("x", buckets)({"x": column})["x"]


def hexadecimal(column):
    return [f"{each:016x}" for each in hash_column("x", column)]


def test_the_hash_never_changes():
    strings = hr.Bytes.from_list(["", "a", "user-42", "Zürich", "0123456789" * 5])
    assert hexadecimal(strings) == [
        "ef46db3751d8e999",
        "d24ec4f1a98c6e5b",
        "397e9d3a76af7c81",
        "85f1debcbb1a8279",
        "4f7ca65914623935",
    ]
    assert hexadecimal(np.array([0, 1, -1, 2**62])) == [
        "34c96acdcadb1bbb",
        "9f29cb17a2a49995",
        "85d136adb773c6c9",
        "88804a4927a4014b",
    ]
    assert hashed(strings, 2**20).tolist() == [584089, 814683, 1014913, 688761, 145717]


@pytest.mark.parametrize("seed", [0, 7, 2**64 - 1])
def test_it_is_xxh64(seed):
    rng = random.Random(0)
    strings, numbers = [rng.randbytes(size) for size in range(140)], [rng.getrandbits(64) for _ in range(50)]
    expected = [xxhash.xxh64_intdigest(each, seed) for each in strings + [n.to_bytes(8, "little") for n in numbers]]
    columns = hr.Bytes.from_list(strings), np.array(numbers, np.uint64)
    assert [each for column in columns for each in hash_column("x", column, seed).tolist()] == expected


def test_an_id_has_one_bucket_however_it_is_held():
    numbers = [0, 1, 5, 127]
    dtypes = ["int8", "uint8", "int16", "uint32", "uint64", ">i4"]
    forms = [numbers, torch.tensor(numbers), np.repeat(numbers, 2)[::2], *(np.array(numbers, each) for each in dtypes)]
    assert len({tuple(hashed(form).tolist()) for form in forms}) == 1
    assert hashed(np.int8([-3])) == hashed(np.int64([-3]))
    words = ["né", "", "b"]
    encoded = [word.encode() for word in words]
    forms = [words, encoded, np.array(words), np.array(encoded, object), hr.Bytes.from_list(["x", *words])[1:]]
    assert len({tuple(hashed(form).tolist()) for form in forms}) == 1


def test_columns_keep_their_shape_and_each_has_its_buckets():
    batch = {
        "grid": np.arange(600).reshape(2, 300),
        "tags": hr.Ragged(["a", "b", "a"], [0, 0, 3]),
        "lists": [[], ["a", "b", "a"]],
        "label": np.zeros(2),
    }
    found = hash_ids(["grid", "tags", "lists"], {"grid": 7, "tags": 1000, "lists": 1000})(batch)
    assert (found["grid"].shape, found["grid"].dtype, set(found["grid"].flat)) == ((2, 300), np.int64, set(range(7)))
    assert found["tags"].tolist() == found["lists"].tolist() == [[], hashed(["a", "b", "a"]).tolist()]
    assert found["label"] is batch["label"]
    assert hashed(hr.Ragged(np.zeros(0, np.int32), np.zeros(1, np.int64))).tolist() == []


@pytest.mark.parametrize(
    ("call", "problem"),
    [
        (lambda: hashed(np.array([1.0, np.nan])), "column 'x' is float64"),
        (lambda: hashed(["a", None]), "Only integers and strings"),
        (lambda: hash_ids("x", 0), "buckets must be at least 1"),
        (lambda: hash_ids("x", 2**63 + 1), "fit int64"),
        (lambda: hash_ids(["x", "y"], [5]), "1 entries for 2 columns"),
        (lambda: hash_ids(["x"], {"y": 5}), "an entry for each of"),
        (lambda: hash_ids(["x", "x"], 5), "different names"),
    ],
)
def test_mistakes(call, problem):
    with pytest.raises(hr.HeadraceError, match=problem):
        call()
