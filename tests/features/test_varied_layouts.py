"""Records whose keys come in any order, or are missing, and vectors. The decoder reads those several at a time too."""

import random

import pytest
from support.columns import lists
from support.examples import exactly, mutate
from support.wire import entry, example, feature, field, write_records

import headrace as hr

ROWS = 50
SPECS = {
    "id": hr.Fixed("int64"),
    **{f"count_{default}": hr.Fixed("int64", default=default) for default in (0, -1, 300, 2**40)},
    **{"f" * length: hr.Fixed("float32", default=length) for length in (1, 9, 38, 39)},
    "small": hr.Fixed("int8", default=3),
    "pair": hr.Fixed("float32", (2,), default=0.5),
    "items": hr.VarLen("int64"),
}
DEFAULTS = {key: getattr(spec, "default", None) for key, spec in SPECS.items()} | {"pair": [0.5] * 2, "items": []}


def random_record(rng, id):
    record = {key: rng.choice([0, 200, 2**27, 2**28, -5]) for key in SPECS if key.startswith("count")}
    record |= {key: rng.randrange(99) / 4 for key in SPECS if key.startswith("f")}
    record |= {"small": id % 100, "pair": [1.0, id / 2], "items": [id] * rng.randrange(1, 200), f"other_{id % 7}": id}
    kept = [("id", id), *(each for each in record.items() if rng.random() < 0.8)]
    return dict(rng.sample(kept, len(kept)))


def test_keys_in_any_order_or_missing():
    rng = random.Random(0)
    records = [random_record(rng, id) for id in range(1500)]
    expected = {key: [record.get(key, DEFAULTS[key]) for record in records] for key in SPECS}
    assert lists(hr.decode(list(map(example, records)), SPECS)) == expected


def outcome(records, specs, row):
    try:
        return exactly([column[row : row + 1].tolist() for column in hr.decode(records, specs).values()])
    except (hr.SchemaError, hr.CorruptDataError) as error:
        return type(error), str(error).removeprefix(f"Record {row}")


def test_an_odd_record_reads_the_same_alone_as_among_varied_ones():
    rng, refused = random.Random(0), 0
    sound = [example(random_record(rng, id)) for id in range(ROWS)]
    odd = [mutate(rng, rng.choice(sound)) for _ in range(400)]
    odd += [field(1, entry("id", feature(first)) + entry("id", feature(2))) for first in (1, 1.0, b"x")]
    odd += [example({"count_0": 1}), example({"id": 1, "f": 2}), example({"id": 1, "pair": 1.0})]
    for record in odd:
        row, alone = rng.randrange(1, 17), outcome([record], SPECS, 0)
        assert outcome([*sound[:row], record, *sound[row:]], SPECS, row) == alone, record
        refused += isinstance(alone, tuple)
    assert 40 < refused < 380


def test_a_key_that_inference_missed_is_noticed_among_varied_records(tmp_path):
    usual = [{"a": 1, "b": 2, "filler": b"x" * 2000}, {"b": 2, "a": 1, "filler": b"x" * 2000}] * 1500
    path = write_records(tmp_path / "data", [*usual, usual[0] | {"rare": 1}, *usual[:ROWS]])
    with pytest.warns(match="'rare' was in none"):
        assert len(hr.dataset(path).load()["a"]) == len(usual) + 1 + ROWS


@pytest.mark.parametrize("length", [7, 8, 9, 16, 17, 24, 25, 128])
def test_every_byte_of_a_vector_counts(length):
    values = [index + 0.5 for index in range(length)]
    sound = example({"id": 1, "x": values, "last": 2})
    specs = {"x": hr.Fixed("float32", (length,), default=-1), "last": hr.Fixed("int64")}
    assert hr.decode([sound] * ROWS, specs)["x"].tolist() == [values] * ROWS
    for at in range(len(sound)):
        row, changed = 1 + at % 16, sound[:at] + bytes([sound[at] ^ 0x04]) + sound[at + 1 :]
        assert outcome([*[sound] * row, changed, *[sound] * 16], specs, row) == outcome([changed], specs, 0), at
