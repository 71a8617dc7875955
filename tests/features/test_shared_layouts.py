"""One odd record among many that are alike. The decoder reads those several at a time, and must still notice it."""

import random

import pytest
from support.columns import lists, specs_for
from support.examples import exactly, mutate, random_examples, typed_feature
from support.layouts import KEY_LENGTHS, alike_examples, lookalike
from support.wire import entry, example, feature, field, ids_of, sequence_example, write_records

import headrace as hr

ROWS = 50


def with_x(id, body):
    return field(1, entry("id", feature(id)) + body + entry("last", feature(0.5)))


# The dtype, the entry of a sound record, that of a bad one, and what the error says. Most have the same size.
FAULTS = {
    "two numbers": ("int64", entry("x", feature(300)), entry("x", feature([1, 2])), "holds 2"),
    "two long numbers": ("int64", entry("x", feature(2**40)), entry("x", feature([2**20, 2**20])), "holds 2"),
    "two numbers in ten bytes": ("int64", entry("x", feature(-1)), entry("x", feature([2**62, 1])), "holds 2"),
    "two floats": ("float32", entry("x", feature(1.0)), entry("x", feature([1.0, 2.0])), "holds 2"),
    "empty run": ("int64", entry("x", feature(1)), entry("x", field(3, field(1, b""))), "holds 0"),
    "empty list": ("float32", entry("x", feature(1.0)), entry("x", typed_feature("float32", [])), "holds 0"),
    "float": ("int64", entry("x", feature(2**24)), entry("x", feature(1.0)), "holds float32"),
    "bytes": ("float32", entry("x", feature(1.0)), entry("x", feature(b"abcd")), "holds bytes"),
    "other key": ("int64", entry("x", feature(1)), entry("y", feature(1)), "is missing"),
    "absent": ("float32", entry("x", feature(1.0)), b"", "is missing"),
    "cut number": ("int64", entry("x", feature(300)), entry("x", field(3, field(1, b"\xac\x82"))), "well-formed"),
    "inexact": ("int8", entry("x", feature(1)), entry("x", feature(128)), "holds 128"),
    "inexact float": ("float32", entry("x", feature(1.0)), entry("x", feature(2**24 + 1)), "holds 16777217"),
    "two strings": ("bytes", entry("x", feature(b"abc")), entry("x", feature([b"a", b""])), "holds 2"),
}


def features_with(spec):
    return {"id": hr.Fixed("int64"), "x": spec, "last": hr.Fixed("float32")}


@pytest.mark.parametrize("name", FAULTS)
def test_a_bad_record_is_named_wherever_it_lies(name):
    dtype, sound, bad, message = FAULTS[name]
    records = [with_x(id, sound) for id in range(ROWS)]
    for row in range(ROWS):
        with pytest.raises(hr.HeadraceError, match=f"Record {row}: feature 'x' .*{message}"):
            hr.decode([*records[:row], with_x(row, bad), *records[row + 1 :]], features_with(hr.Fixed(dtype)))


@pytest.mark.parametrize("name", FAULTS)
def test_skip_loses_only_the_bad_records(tmp_path, name):
    dtype, sound, bad, _ = FAULTS[name]
    bad_ids = {5, 70, 71, 150, 299}
    path = write_records(tmp_path / "data", [with_x(id, bad if id in bad_ids else sound) for id in range(300)])
    loader = hr.Loader(hr.dataset(path, features_with(hr.Fixed(dtype)), on_corrupt="skip"), 300)
    with pytest.warns(match="Passed over"):
        assert ids_of(loader) == [id for id in range(300) if id not in bad_ids]
    assert loader.stats()["skipped"] == len(bad_ids)


@pytest.mark.parametrize("spec", [hr.Fixed("int64", default=-1), hr.Fixed("float32", default=-1)], ids=repr)
@pytest.mark.parametrize("length", KEY_LENGTHS[:-1])
def test_every_byte_of_a_key_counts(length, spec):
    key, value = "k" * length, 7 if spec.dtype == "int64" else 7.0
    usual = example({key: value})
    for at in range(length):
        row = 1 + at % 32
        records = [*[usual] * row, example({lookalike(key, at): value}), *[usual] * (ROWS - row - 1)]
        assert hr.decode(records, {key: spec})[key].tolist() == [-1 if each == row else 7 for each in range(ROWS)]


def test_numbers_of_every_length_side_by_side():
    numbers = [sign * 2**bits + step for bits in range(63) for sign in (1, -1) for step in (-1, 0)]
    numbers += [2**63 - 1, -(2**63)]
    features = {"x": hr.Fixed("int64"), "joined": hr.Concat(["y", "z"], "int64")}
    found = hr.decode([example({"x": each, "y": ~each, "z": each}) for each in numbers], features)
    assert lists(found) == {"x": numbers, "joined": [[~each, each] for each in numbers]}


def test_a_key_that_every_record_repeats_does_not_stand_in_for_a_missing_one(tmp_path):
    twice = field(1, entry("x", feature(1)) + entry("x", feature(2)))
    path = write_records(tmp_path / "data", [twice] * ROWS)
    assert list(hr.dataset(path, {"x": hr.Fixed("int64")}).rows()) == [{"x": 2}] * ROWS
    with pytest.raises(hr.SchemaError, match="'y' is missing"):
        list(hr.dataset(path, dict.fromkeys("xy", hr.Fixed("int64")), on_corrupt="skip").rows())


def test_one_record_with_feature_lists():
    features = {"id": hr.Fixed("int64"), "x": hr.Steps(hr.Fixed("int64"))}
    for row in range(ROWS):
        records = [sequence_example({"id": id}, {"x": [1]}) if id == row else example({"id": id}) for id in range(ROWS)]
        assert hr.decode(records, features)["x"].tolist() == [[1] * (id == row) for id in range(ROWS)]


def outcome(records, specs, row):
    try:
        return exactly([column[row : row + 1].tolist() for column in hr.decode(records, specs).values()])
    except (hr.SchemaError, hr.CorruptDataError) as error:
        return type(error), str(error).removeprefix(f"Record {row}")


def wide_record(id, width):
    """Floats in runs of 2, 3 and `width`, which are compared as one pattern."""
    keys = ["a", "b", "id", "c", "d", "e", "n", *(f"f{index}" for index in range(width))]
    return {key: id if key in ("id", "n") else id + at / 64 for at, key in enumerate(keys)}


@pytest.mark.parametrize("width", [15, 16, 17, 19, 300])
def test_runs_of_floats(width):
    records = [wide_record(id, width) for id in range(ROWS)]
    encoded, keys = list(map(example, records)), list(records[0])
    assert lists(hr.decode(encoded)) == {key: [record[key] for record in records] for key in keys}
    joined = hr.decode(encoded, {"x": hr.Concat(keys[::-1], "float32")})["x"]
    assert joined.tolist() == [list(record.values())[::-1] for record in records]


@pytest.mark.parametrize("width", [15, 16, 48, 128])
def test_vectors_that_fill_cache_lines(width):
    vectors = [[id + at / 256 for at in range(width)] for id in range(ROWS)]
    encoded = [example({"v": vector, "pad": b"x" * (id % 7)}) for id, vector in enumerate(vectors)]
    specs = {"v": hr.Fixed("float32", (width,))}
    assert hr.decode(encoded, specs)["v"].tolist() == vectors
    encoded[20] = example({"v": [*vectors[20], 0.0], "pad": b""})
    with pytest.raises(hr.SchemaError, match=f"Record 20: feature 'v' .*holds {width + 1}"):
        hr.decode(encoded, specs)


def test_every_byte_in_a_run_of_floats_counts():
    record = wide_record(1, 17)
    sound, parts = example(record), dict.fromkeys(record, hr.Fixed("float32", default=-1))
    specs = {"x": hr.Concat(parts, "float32")}
    for at in range(len(sound)):
        row, changed = 1 + at % 16, sound[:at] + bytes([sound[at] ^ 0x40]) + sound[at + 1 :]
        assert outcome([*[sound] * row, changed, *[sound] * 16], specs, row) == outcome([changed], specs, 0), at


@pytest.mark.parametrize("generate", [random_examples, alike_examples])
def test_a_mutated_record_reads_the_same_alone_as_among_its_like(generate):
    rng, refused = random.Random(0), 0
    for _ in range(25):
        schema, _, encoded = generate(rng)
        specs = specs_for(schema)
        for _ in range(24):
            sound, row = rng.choice(encoded), rng.randrange(1, 33)
            mutant = mutate(rng, sound)
            alone = outcome([mutant], specs, 0)
            assert outcome([*[sound] * row, mutant, *[sound] * 16], specs, row) == alone, (sound, mutant, specs)
            refused += isinstance(alone, tuple)
    assert 50 < refused < 550


@pytest.mark.parametrize("stretch", [1, 20, 300])
def test_defaults_fill_in_for_stretches_of_records_that_lack_the_same_keys(stretch):
    specs = {
        "n": hr.Fixed("int64", default=-1),
        "x": hr.Fixed("float32", default=-2),
        "small": hr.Fixed("int8", default=-3),
        "vector": hr.Fixed("float32", (9,), default=-4),
    }
    defaults, rng = {"n": -1, "x": -2, "small": -3, "vector": [-4] * 9}, random.Random(stretch)
    kept = [keys for _ in range(12) for keys in [rng.sample(list(specs), rng.randrange(5))] * stretch]
    values = [{"n": id, "x": id / 2, "small": id % 100, "vector": [id / 4] * 9} for id in range(len(kept))]
    rows = [{key: row[key] for key in keys} for row, keys in zip(values, kept, strict=True)]
    found = lists(hr.decode(list(map(example, rows)), specs))
    assert found == {key: [row.get(key, default) for row in rows] for key, default in defaults.items()}
