"""Files made by twml, elephant-bird, Hadoop's framing and lzop, against what twml read from them."""

import hashlib
import json
import math
import struct
import zlib

import numpy as np
import pytest
from support.datarecords import compress, read_past_damage, record, stored

import headrace as hr

DETAILED = ["all_kinds", "edge_cases", "multi_block", "stored", "twml_encoded"]


@pytest.fixture
def folder(corpus):
    return corpus / "block"


def expected_of(folder, name):
    return json.loads((folder / f"{name}.expected.json").read_text())


def float32_bits(numbers):
    with np.errstate(over="ignore"):
        return np.array([float(each) for each in numbers]).astype(np.float32).view(np.uint32).tolist()


@pytest.mark.parametrize("name", [*DETAILED, "large", "twml_rejects"])
def test_records(folder, name):
    expected = expected_of(folder, name)
    for file in expected["files"]:
        data = hr.dataset(folder / file)
        digest = hashlib.sha256(b"".join(struct.pack("<I", len(each)) + each for each in data.records()))
        assert (data.count(), digest.hexdigest()) == (expected["num_records"], expected["records_sha256"])


@pytest.mark.parametrize("mode", [0, 1])
@pytest.mark.parametrize("name", DETAILED)
def test_hashed_bit_for_bit(folder, name, mode):
    expected = expected_of(folder, name)
    keep, labels, weights = map(expected["config"].get, ("keep", "labels", "weights"))
    # twml never fills a label that is also kept, and we refuse one.
    columns = [index for index, label in enumerate(labels) if label not in keep]
    spec = hr.Hashed(keep, [labels[index] for index in columns], weights, mode=mode, default_label=math.nan)
    for file in expected["files"]:
        batch = hr.dataset(folder / file, spec).load()
        assert len(batch["keys"]) == len(expected["records"])
        for row, wanted in enumerate(each["hashed"] for each in expected["records"]):
            assert batch["keys"][row].tolist() == wanted[f"keys_mode{mode}"]
            for column in ("ukeys", "codes", "types"):
                assert batch[column][row].tolist() == wanted[column]
            wanted = wanted | {"labels": [wanted["labels"][index] for index in columns]}
            for column in ("values", "labels", "weights"):
                assert batch[column][row].view(np.uint32).tolist() == float32_bits(wanted[column])


def flat_values(values):
    return [each.encode() if isinstance(each, str) else each for each in values]


def as_lists(features):
    """An expected record as lists of values by key, with the dtype of each."""
    for id in features.get("binary", ()):
        yield f"{id}/binary", "bool", [True]
    scalars = {"continuous": ("float64", float), "discrete": ("int64", int), "string": ("bytes", str.encode)}
    for kind, (dtype, convert) in (scalars | {"blob": ("bytes", bytes.fromhex)}).items():
        yield from ((f"{id}/{kind}", dtype, [convert(value)]) for id, value in features.get(kind, {}).items())
    for id, names in features.get("sparse_binary", {}).items():
        yield f"{id}/sparse_binary", "bytes", flat_values(names)
    for id, pairs in features.get("sparse_continuous", {}).items():
        yield f"{id}/sparse_continuous/keys", "bytes", flat_values(pairs)
        yield f"{id}/sparse_continuous/values", "float64", list(map(float, pairs.values()))
    for id, tensor in features.get("tensors", {}).items():
        yield f"{id}/tensor", tensor["dtype"].replace("string", "bytes"), flat_values(tensor["values"])
        yield f"{id}/tensor/shape", "int64", tensor["shape"]
    for id, sparse in features.get("sparse_tensors", {}).items():
        yield f"{id}/sparse_tensor/values", sparse["values"]["dtype"], sparse["values"]["values"]
        yield f"{id}/sparse_tensor/indices", "int64", sparse["indices"]["values"]
        yield f"{id}/sparse_tensor/shape", "int64", sparse["dense_shape"]


@pytest.mark.parametrize("name", DETAILED)
def test_every_feature_through_specs(folder, name):
    expected = expected_of(folder, name)
    records = [list(as_lists(each["datarecord"])) for each in expected["records"]]
    specs = {key: hr.VarLen(dtype) for each in records for key, dtype, _ in each}
    wanted = [{key: [] for key in specs} | {key: values for key, _, values in each} for each in records]
    for file in expected["files"]:
        assert list(hr.dataset(folder / file, specs).rows()) == wanted


@pytest.mark.parametrize("name", DETAILED)
def test_inferred_rows_hold_every_value(folder, name):
    def values_by_id(lists):
        found = {}
        for key, values in lists:
            if values and not key.endswith("/shape"):
                found.setdefault(key.partition("/")[0], []).append(repr(values))
        return {id: sorted(each) for id, each in found.items()}

    def flatten(value):
        return [leaf for each in value for leaf in flatten(each)] if isinstance(value, list) else [value]

    expected = expected_of(folder, name)
    for row, each in zip(hr.dataset(folder / expected["files"][0]).rows(), expected["records"], strict=True):
        found = values_by_id((key, flatten(value)) for key, value in row.items() if value is not False)
        assert found == values_by_id((key, values) for key, _, values in as_lists(each["datarecord"]))


@pytest.mark.parametrize("name", [*DETAILED, "twml_rejects"])
def test_what_is_read_can_be_written_and_read_again(folder, tmp_path, name):
    data = hr.dataset(folder / expected_of(folder, name)["files"][0])
    hr.write(tmp_path / "copy.block", hr.Loader(data, 7))
    assert list(hr.dataset(tmp_path / "copy.block").rows()) == list(data.rows())


def test_our_container_is_twmls_byte_for_byte(folder, tmp_path):
    hr.write(tmp_path / "copy.block", hr.dataset(folder / "multi_block").records())
    assert (tmp_path / "copy.block").read_bytes() == (folder / "multi_block").read_bytes()


def test_valid_records_that_twml_refuses(folder):
    binary, byte, flag = "1181155678298751877", "-2927197951915275499", "9221945272812018507"
    assert list(hr.dataset(folder / "twml_rejects").rows()) == [
        {binary: [b"\x71\x41\x1e", b""], byte: [], flag: False},
        {binary: [], byte: [1, 2, 78], flag: False},
        {binary: [], byte: [], flag: True},
    ]


def test_hash_vectors(folder):
    vectors = json.loads((folder / "hash_vectors.json").read_text())
    assert [hr.feature_id(each["name"]) for each in vectors["feature_id"]] == [
        each["id"] for each in vectors["feature_id"]
    ]
    for kind in ("discrete", "string"):
        for each in vectors[f"mix_{kind}"]:
            batch = hr.decode([record(**{kind: {each["id"]: each["value"]}})], hr.Hashed([each["id"]]))
            assert batch["keys"].tolist() == [[each["key"]]]


def test_a_hadoop_index_is_not_data(folder, tmp_path):
    for name in ("large_hadoop.lzo", "large_hadoop.lzo.index"):
        (tmp_path / name).symlink_to(folder / name)
    assert hr.dataset(tmp_path).count() == 1100


SECOND_BLOCK, FOURTH_RECORD, FIFTH_RECORD, THIRD_BLOCK = 636, 689, 945, 1483
ALL, OUTER = list(range(9)), [0, 1, 2, 6, 7, 8]
# The offset of the first damage, the records that survive, and how often damage is counted.
DAMAGED = {
    "intact": (None, ALL, 0),
    "empty_file": (None, [], 0),
    "zero_length": (None, ALL, 0),
    "header_only_block": (None, ALL, 0),
    "empty_record": (None, [0, 1, 2, "empty", 3, 4, 5, 6, 7, 8], 0),
    "no_marker": (0, [], 1),
    "junk_between": (0, ALL, 3),
    "bad_marker": (SECOND_BLOCK, OUTER, 1),
    "negative_length": (SECOND_BLOCK, OUTER, 1),
    "version_2": (SECOND_BLOCK, OUTER, 1),
    "short_length": (FOURTH_RECORD, OUTER, 1),
    "long_length": (THIRD_BLOCK, ALL, 1),
    "cut_in_marker": (SECOND_BLOCK, [0, 1, 2], 1),
    "cut_in_length": (SECOND_BLOCK, [0, 1, 2], 1),
    "cut_in_header": (SECOND_BLOCK, [0, 1, 2], 1),
    "cut_between_records": (FIFTH_RECORD, [0, 1, 2, 3], 1),
    "cut_in_record": (FIFTH_RECORD, [0, 1, 2, 3], 1),
}


def test_every_damaged_case_is_listed(folder):
    assert {path.name for path in (folder / "damaged").iterdir()} == set(DAMAGED)


@pytest.mark.parametrize("compression", ["none", "gzip"])
@pytest.mark.parametrize("name", DAMAGED)
def test_damage_is_an_error_or_is_counted(folder, tmp_path, name, compression):
    offset, survivors, count = DAMAGED[name]
    path = stored(tmp_path, compress((folder / "damaged" / name).read_bytes(), compression), name)
    places = {crc: row for row, crc in enumerate(expected_of(folder, "damaged")["intact_record_crc32"])} | {0: "empty"}
    if survivors or not count:
        records, skipped = read_past_damage(path)
        assert ([places[zlib.crc32(each)] for each in records], skipped) == (survivors, count)
    else:
        with pytest.raises(hr.CorruptDataError, match="nothing is left"):
            read_past_damage(path)
    if offset is None:
        assert list(hr.dataset(path, format="block").records()) == records
        return
    with pytest.raises(hr.CorruptDataError, match=f"{name}.*byte {offset}") as caught:
        list(hr.dataset(path).records())
    assert (caught.value.path, caught.value.offset) == (str(path), offset)


def test_a_record_of_no_bytes_is_not_a_datarecord(folder):
    with pytest.raises(hr.CorruptDataError, match=rf"record 3 \(byte {FOURTH_RECORD}\).*not a valid DataRecord"):
        list(hr.dataset(folder / "damaged" / "empty_record").rows())
