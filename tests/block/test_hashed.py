"""hr.Hashed and hr.feature_id, against a plain Python model, on records written by Apache Thrift."""

import math
import os
import pickle
import random
import subprocess
import sys

import numpy as np
import pytest
from support.datarecords import record, stored
from thrift_peer import blocks

import headrace as hr

LETTERS = 'abcxyz019_."$' * 4 + "#é東😀\0\x7f"


def signed(number, bits=64):
    return (number + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)


def mix_string(id, text):
    return id ^ signed(sum(byte * 31**place for place, byte in enumerate(reversed(text.encode()))), 32)


def entries_of(fields, mode):
    """(id, type, key, value) for each entry, in stored order."""
    yield from ((id, 1, id, 1) for id in fields["binary"])
    yield from ((id, 2, id, value) for id, value in fields["continuous"].items())
    yield from ((id, 3, id ^ signed((value + 17) * 2654435761), 1) for id, value in fields["discrete"].items())
    yield from ((id, 4, mix_string(id, text), 1) for id, text in fields["string"].items())
    for id, names in fields["sparse_binary"].items():
        yield from ((id, 5, mix_string(id, name), 1) for name in names)
    for id, pairs in fields["sparse_continuous"].items():
        for name, value in pairs.items():
            yield id, 6, mix_string(id, name) if mode else hr.feature_id(name), value


def random_fields(rng, ids):
    def some(most):
        return rng.sample(ids, min(rng.choice([0, 1, 3, 4, 5, rng.randint(0, most), most]), len(ids)))

    def number():
        return rng.choice([math.nan, math.inf, -0.0, 1e300, 1e-320, *[rng.gauss(0, 9)] * 9])

    def texts(count):
        return ["".join(rng.choices(LETTERS[: rng.choice([52, 99])], k=rng.randrange(36))) for _ in range(count)]

    return {
        "binary": some(130),
        "continuous": {id: number() for id in some(65)},
        "discrete": {id: signed(rng.getrandbits(rng.choice([8, 33, 64]))) for id in some(64)},
        "string": {id: texts(1)[0] for id in some(5)},
        "sparse_binary": {id: texts(rng.choice([0, 1, 40])) for id in some(3)},
        "sparse_continuous": {id: {name: number() for name in texts(rng.randrange(9))} for id in some(5)},
        "blob": dict.fromkeys(some(2), b"\xff"),
    }


def as_float32(numbers):
    with np.errstate(over="ignore"):
        return np.array(numbers, np.float64).astype(np.float32)


def repeating_fields(rng, ids):
    """Rows that list the same ids in the same order, but for a rare change that may last."""
    orders = [rng.sample(ids[:70], min(rng.choice([1, 4, 6, 13, 69]), len(ids) - 1)) for _ in range(2)]
    for _ in range(400):
        order, change = rng.choice(orders), rng.randrange(100)
        place, unused = rng.randrange(len(order)), next(id for id in ids if id not in order)
        if change == 0:
            order[place] = unused
        elif change == 1:
            order.insert(rng.randrange(len(order)), order.pop(place))
        row = {kind: {} for kind in ("binary", "string", "sparse_binary", "sparse_continuous")}
        row["continuous"] = {id: rng.gauss(0, 9) for id in orders[0]}
        row["discrete"] = {id: signed(rng.getrandbits(64)) for id in orders[1][: -1 if change == 2 else None]}
        if change == 3:
            row["continuous"][rng.choice(orders[0])] = math.nan
        yield row


@pytest.mark.parametrize("repeating", [False, True])
@pytest.mark.parametrize("seed", range(12))
def test_against_the_model(seed, repeating):
    rng = random.Random(seed)
    count, shift = rng.choice([6, 40, 300, 5000]), rng.choice([None, None, 0, 51])
    ids = [signed(rng.getrandbits(64) if shift is None else index << shift) for index in range(count)]
    rng.shuffle(ids)
    labels, weights, mode, bits = ids[:2], ids[2:4], seed % 2, rng.choice([None, 1, 22, 31, 32, 63])
    keep = {id: rng.choice([0, 7, -(2**63), 1 - 2**63, id]) for id in ids[4:] if rng.random() < 0.8}
    varied = (random_fields(rng, rng.choice([ids, ids[:70]])) for _ in range(40))
    rows = list(repeating_fields(rng, ids) if repeating else varied)
    batch = hr.decode([record(**row) for row in rows], hr.Hashed(keep, labels, weights, bits, mode, default_label=-3))

    for index, row in enumerate(rows):
        kept = [entry for entry in entries_of(row, mode) if entry[0] in keep and not math.isnan(entry[3])]
        ukeys, types, keys, values = map(list, zip(*kept, strict=True)) if kept else ([], [], [], [])
        assert batch["keys"][index].tolist() == (keys if bits is None else [key % 2**bits for key in keys])
        assert (batch["ukeys"][index].tolist(), batch["types"][index].tolist()) == (ukeys, types)
        assert batch["codes"][index].tolist() == [keep[id] for id in ukeys]
        assert batch["values"][index].tobytes() == as_float32(values).tobytes()
        found = [row["continuous"].get(id, 1 if id in row["binary"] else math.nan) for id in labels]
        assert batch["labels"][index].tobytes() == as_float32([-3 if math.isnan(x) else x for x in found]).tobytes()
        assert (
            batch["weights"][index].tobytes() == as_float32([row["continuous"].get(id, 0) for id in weights]).tobytes()
        )


def test_without_vector_instructions():
    script = (
        "import runpy, sys; list(map(runpy.run_path(sys.argv[1])['test_against_the_model'], range(4), [0, 0, 0, 1]))"
    )
    environment = os.environ | {"HEADRACE_PORTABLE": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, "-c", script, __file__], env=environment, check=True)


def test_feature_id():
    known = {"": 0, "user.age": 1589670941332718913, "😀": -3649230758951754398, "a#b#c": 3625896783932951138}
    assert {name: hr.feature_id(name) for name in known} == known
    assert hr.feature_id("a#" + "b" * 5000) != hr.feature_id("a#" + "b" * 5001)
    with pytest.raises(TypeError, match="must be text"):
        hr.feature_id(b"a")
    with pytest.raises(hr.HeadraceError, match="not valid Unicode"):
        hr.feature_id("\ud800")


def test_batches_from_a_loader(tmp_path):
    age, click = hr.feature_id("user.age"), hr.feature_id("click")
    path = stored(tmp_path, blocks([record(binary=[click] * (n % 2), continuous={age: n}) for n in range(500)]))
    spec = pickle.loads(pickle.dumps(hr.Hashed(["other", "user.age"], labels=["click"], bits=22)))
    batches = list(hr.Loader(hr.dataset(path, spec), 64, shuffle=True))
    assert sorted(value for batch in batches for value in batch["values"].values) == list(range(500))
    for batch in batches:
        assert (set(batch["keys"].values), set(batch["codes"].values)) == ({2475329}, {1})
        assert (batch["labels"][:, 0] == batch["values"].values % 2).all()
        assert batch["weights"].shape == (len(batch["keys"]), 0)
    dtypes = {name: str(getattr(column, "values", column).dtype) for name, column in batches[0].items()}
    integers, floats = dict.fromkeys(["keys", "ukeys", "codes"], "int64"), ["values", "labels", "weights"]
    assert dtypes == integers | dict.fromkeys(floats, "float32") | {"types": "int8"}


def test_no_records():
    batch = hr.decode([], hr.Hashed(["a"], labels=["b"]))
    assert (len(batch["keys"]), batch["labels"].shape) == (0, (0, 1))


@pytest.mark.parametrize("name", [b"\xff\xff\xff", b"\xe0\x80\xaf", b"\xed\xa0\x80", b"ab\xc3"])
def test_a_name_that_is_not_utf8_has_no_id(name):
    bad = record(sparse_continuous={5: {"xyz": 1.0}}).replace(b"xyz", name)
    with pytest.raises(hr.CorruptDataError, match=r"feature '5'.*not UTF-8"):
        hr.decode([bad], hr.Hashed([5]))
    assert hr.decode([bad], hr.Hashed([5], mode=1))["values"].tolist() == [[1.0]]


def test_bad_records_are_located_or_passed_over(tmp_path):
    records = [record(continuous={1: n}) for n in range(100)]
    records[40] = records[40][:-1]
    path, spec = stored(tmp_path, blocks(records)), hr.Hashed([1])
    with pytest.raises(hr.CorruptDataError, match=r"data, record 40 \(byte \d+\)"):
        hr.dataset(path, spec).load()
    loader = hr.Loader(hr.dataset(path, spec, on_corrupt="skip"), 100)
    with pytest.warns(match="not a valid DataRecord"):
        (batch,) = loader
    assert (batch["values"].values.tolist(), loader.stats()["skipped"]) == ([*range(40), *range(41, 100)], 1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"keep": ["a"], "labels": ["a"]}, "named twice"),
        ({"keep": [], "labels": ["a", hr.feature_id("a")]}, "named twice"),
        ({"keep": "a"}, "must be a list"),
        ({"keep": {"a", "b"}}, "not a set"),
        ({"keep": [2**63]}, "64-bit"),
        ({"keep": {"a": 1.5}}, "must be an integer"),
        ({"keep": [], "bits": 0}, "bits"),
        ({"keep": [], "bits": 64}, "at most 63"),
        ({"keep": [], "mode": 2}, "mode"),
        ({"keep": [], "default_label": "0"}, "must be a number"),
    ],
)
def test_bad_settings(arguments, message):
    with pytest.raises((TypeError, hr.HeadraceError), match=message):
        hr.Hashed(**arguments)


@pytest.mark.parametrize(("role", "value"), [("labels", 1), ("weights", True)])
def test_a_label_or_weight_of_the_wrong_kind_warns(tmp_path, role, value):
    hr.write(tmp_path / "data.block", [{"y": value}])
    with pytest.warns(UserWarning, match="'y' is stored as (discrete|binary), not"):
        assert hr.dataset(tmp_path, hr.Hashed([], **{role: ["y"]})).load()[role].tolist() == [[0]]


@pytest.mark.parametrize("role", ["keep", "labels"])
def test_a_name_with_a_kind_warns(tmp_path, role):
    hr.write(tmp_path / "data.block", [{"y": 1.5}])
    with pytest.warns(UserWarning, match="'y/continuous' matches nothing. Name it 'y'"):
        hr.dataset(tmp_path, hr.Hashed(**{"keep": [], role: ["y/continuous"]})).load()
