"""`.map`, `.pack` and `.holdout`."""

import os
import pickle
import shutil
from collections import Counter
from itertools import islice

import numpy as np
import pytest
from support.wire import ids_of, write_ids

import headrace as hr

LENGTHS = np.random.default_rng(0).integers(0, 40, 600)


@pytest.fixture
def data(tmp_path):
    return hr.dataset(write_ids(tmp_path / "ids", [40, 60]))


@pytest.fixture
def documents(tmp_path):
    """Token t of document d is 1000 * (d + 1) + t."""
    tokens = [list(range(1000 * (index + 1), 1000 * (index + 1) + length)) for index, length in enumerate(LENGTHS)]
    column = hr.Ragged(np.array([each for row in tokens for each in row]), np.cumsum([0, *LENGTHS]))
    hr.write(
        tmp_path / "documents" / "a.parquet",
        {"tokens": column, "weights": hr.Ragged(column.values / 2, column.offsets), "id": np.arange(600)},
    )
    return hr.dataset(tmp_path / "documents"), tokens


def steps_of_episodes(columns):
    return {"id": np.repeat(columns["id"], 50), "step": np.tile(np.arange(50), len(columns["id"]))}


def test_a_map_makes_any_number_of_rows_for_every_reader(data):
    mapped = data.map(lambda columns: {"id": np.repeat(columns["id"], columns["id"] % 3)})
    expected = [id for id in range(100) for _ in range(id % 3)]
    loader = hr.Loader(mapped, 8)
    assert ids_of(loader) == [row["id"] for row in mapped.rows()] == mapped.load()["id"].tolist() == expected
    assert (mapped.count(), data.count()) == (len(expected), 100)
    assert (loader.stats()["records"], loader.stats()["rows"]) == (100, len(expected))
    assert sorted(ids_of(hr.Loader(hr.mix([mapped, data]), 8))) == sorted([*expected, *range(100)])
    with pytest.raises(TypeError, match="steps_per_epoch"):
        len(hr.Loader(mapped, 8, partition="records"))


def test_a_shuffle_spreads_the_rows_of_a_record(data):
    batches = list(hr.Loader(data.map(steps_of_episodes), 50, shuffle=True))
    assert min(len(set(batch["id"].tolist())) for batch in batches) > 25
    assert len({pair for batch in batches for pair in zip(batch["id"], batch["step"], strict=True)}) == 5000


def test_lists_in_a_maps_result_become_columns(data):
    def lists(columns):
        ids = columns["id"].tolist()
        return {
            "lists": [[id] * (id % 3) for id in ids],
            "alike": [[id, id] for id in ids],
            "arrays": [np.full((id % 2, 3), id, "float32") for id in ids],
            "nested": [[[id], []] for id in ids],
            "text": [f"é{id}" for id in ids],
            "number": ids,
        }

    batch = hr.Loader(data.map(lists), 3).peek()
    assert {name: type(column).__name__ for name, column in batch.items()} == {
        **dict.fromkeys(["lists", "alike", "arrays", "nested"], "Ragged"),
        "text": "Bytes",
        "number": "ndarray",
    }
    assert batch["lists"].tolist() == [[], [1], [2, 2]]
    assert batch["arrays"].tolist() == [[], [[1.0] * 3], []]
    assert batch["nested"].tolist()[2] == [[2], []]
    assert batch["text"].decode() == ["é0", "é1", "é2"]


def test_lists_that_are_empty_or_alike_by_chance_still_join():
    lengths = [3] * 1100 + [1, 2] * 600
    stream = hr.stream(lambda _: ({"x": np.ones(length, "float32")} for length in lengths), 1)
    mapped = stream.map(lambda columns: columns | {"y": [[0.5] * (len(row) < 3) for row in columns["x"]]})
    rows = [
        (len(x), y) for batch in hr.Loader(mapped, 500) for x, y in zip(batch["x"], batch["y"].tolist(), strict=True)
    ]
    assert rows == [(length, [0.5] * (length < 3)) for length in lengths]


@pytest.mark.parametrize("processes", [0, 1])
def test_an_error_in_a_map_names_its_records(data, processes):
    with pytest.raises(KeyError, match="absent") as caught:
        list(hr.Loader(data.map(lambda columns: columns["absent"]), 8, processes=processes))
    notes = "".join(caught.value.__notes__)
    assert f"40 of {data.files[0]}, at 0, " in notes
    assert f"60 of {data.files[1]}" in notes


@pytest.mark.parametrize(
    ("function", "words"),
    [(lambda columns: None, "dict of columns"), (lambda columns: {"a": [1], "b": [1, 2]}, "differ in length"),
     (lambda columns: {"a": 3}, "Column 'a'"), (lambda columns: {"a": "text"}, "Column 'a'"),
     (lambda columns: {"a": [[1], 2]}, "Column 'a'")],
)  # fmt: skip
def test_what_is_not_columns_is_refused(data, function, words):
    with pytest.raises(ValueError, match=words):
        list(hr.Loader(data.map(function), 8))


def test_a_map_runs_in_worker_processes_with_the_same_draws(data):
    mapped = data.map(lambda c, rng: c | {"draw": rng.random(len(c["id"])), "pid": [os.getpid()] * len(c["id"])})
    (here,), (away,) = (list(hr.Loader(mapped, 100, shuffle=True, processes=count)) for count in (0, 2))
    assert here["draw"].tolist() == away["draw"].tolist()
    assert os.getpid() in here["pid"]
    assert os.getpid() not in away["pid"]


def test_files_mix_with_a_mapped_stream(data):
    stream = hr.stream(lambda _: ({"id": -id} for id in range(1, 21)), 1)
    assert sorted(ids_of(hr.Loader(hr.mix([data, stream.map(dict)]), 16))) == list(range(-20, 100))
    with pytest.raises(ValueError, match=r"give the Python datasets a \.map"):
        hr.mix([data, stream])


def test_an_edited_loader_pickles_and_refuses_a_state_of_other_edits(data):
    loader = hr.Loader(data.map(steps_of_episodes), 64, shuffle=True)
    batches = iter(loader)
    next(batches)
    state, copy = loader.state_dict(), pickle.loads(pickle.dumps(loader))
    assert ids_of(copy) == ids_of(batches)
    with pytest.raises(hr.StateError, match=r"edits are \['map'\]"):
        hr.Loader(data, 64, shuffle=True).load_state_dict(state)


def segments_in(batches):
    """Each segment's values, having checked how the rows are numbered and padded."""
    found = []
    for batch in batches:
        assert batch["segment_ids"].dtype == batch["positions"].dtype == np.int32
        for tokens, segments, positions in zip(batch["tokens"], batch["segment_ids"], batch["positions"], strict=True):
            own = [tokens[segments == index].tolist() for index in range(1, segments.max() + 1)]
            padding = len(tokens) - sum(map(len, own))
            assert tokens.tolist() == [each for segment in own for each in segment] + [-1] * padding
            assert positions.tolist() == [at for segment in own for at in range(len(segment))] + [0] * padding
            found += own
    return found


@pytest.mark.parametrize("shuffle", [False, True, hr.Shuffle(records=100)])
def test_best_fit_keeps_records_whole_and_fills_rows(documents, shuffle):
    data, tokens = documents
    loader = hr.Loader(data.pack("tokens", 64, pad=-1), 7, shuffle=shuffle)
    batches = list(loader)
    assert set(batches[0]) == {"tokens", "segment_ids", "positions"}
    assert sorted(segments_in(batches)) == [each for each in tokens if each]
    stats = loader.stats()
    assert stats["padding"] == 64 * stats["rows"] - LENGTHS.sum() < 0.04 * LENGTHS.sum()
    assert (stats["records"], stats["empty"]) == (600, (LENGTHS == 0).sum())


def test_best_fit_is_that_of_the_plain_rule():
    from headrace._native import packing

    lengths, rooms, expected = np.random.default_rng(1).integers(1, 51, 400), [], {}
    for record in np.argsort(-lengths, kind="stable"):
        fitting = [(room, row) for row, room in enumerate(rooms) if room >= lengths[record]]
        rooms += [] if fitting else [50]
        expected[record] = row = min(fitting)[1] if fitting else len(rooms) - 1
        rooms[row] -= lengths[record]
    assert packing.best_fit(lengths, 50).tolist() == [expected[record] for record in range(400)]


def test_a_long_record_is_refused_cut_or_split(documents):
    data, tokens = documents
    with pytest.raises(hr.SchemaError, match=r"(?s)39 values in column 'tokens'.*too_long.*a\.parquet"):
        list(hr.Loader(data.pack("tokens", 16), 8))
    cut = hr.Loader(data.pack("tokens", 16, too_long="cut", pad=-1), 8)
    assert sorted(segments_in(cut)) == [each[:16] for each in tokens if each]
    assert cut.stats()["cut"] == np.maximum(LENGTHS - 16, 0).sum()
    split = segments_in(hr.Loader(data.pack("tokens", 16, too_long="split", pad=-1), 8))
    assert sorted(split) == [each[at : at + 16] for each in tokens for at in range(0, len(each), 16)]


def test_concat_cuts_at_the_ends_of_rows_and_loses_nothing(documents):
    data, tokens = documents
    batches = list(hr.Loader(data.pack(["tokens", "weights"], 16, method="concat", pad=-1), 8))
    segments, flat = segments_in(batches), np.concatenate([batch["tokens"] for batch in batches]).ravel()
    assert flat[: LENGTHS.sum()].tolist() == [each for row in tokens for each in row]
    assert len(flat) - LENGTHS.sum() < 16
    assert all(len({each // 1000 for each in segment}) == 1 for segment in segments)
    assert (batches[0]["weights"] == batches[0]["tokens"] / 2).all()


@pytest.mark.parametrize(
    ("arguments", "options", "words"),
    [(("absent", 64), {}, "only"), (("id", 64), {}, "list of numbers"), (("tokens", 0), {}, "length"),
     (("tokens", 64), {"pad": 0.5}, "cannot hold"), (("tokens", 64), {"method": "first"}, "method"),
     (("positions", 64), {}, "that it adds"), ((["tokens", "short"], 64), {}, "equal lengths")],
)  # fmt: skip
def test_what_cannot_be_packed_is_named(documents, arguments, options, words):
    data = documents[0].map(lambda columns: columns | {"short": [[1]] * len(columns["id"])})
    with pytest.raises(hr.HeadraceError, match=words):
        list(hr.Loader(data.pack(*arguments, **options), 8))


def test_a_holdout_by_value_is_the_same_in_any_format_and_order(tmp_path):
    users = np.arange(3000) % 500
    held = []
    for name in ("a.tfrecord", "a.parquet"):
        data = hr.dataset(hr.write(tmp_path / name / name, {"id": users}, shards=3))
        rest, own = data.holdout(0.2, by="id", seed=1)
        assert Counter(ids_of(hr.Loader(rest, 64))) + Counter(ids_of(hr.Loader(own, 64, shuffle=True))) == Counter(
            users
        )
        held += [set(own.load()["id"].tolist()), set(data.map(dict).holdout(0.2, by="id", seed=1)[1].load()["id"])]
        assert not held[-1] & set(rest.load()["id"].tolist())
    stream = hr.stream(lambda _: ({"id": int(user)} for user in users), 1)
    held.append(set(ids_of(hr.Loader(stream.holdout(0.2, by="id", seed=1)[1], 64))))
    assert all(each == held[0] for each in held)
    assert 75 < len(held[0]) < 125
    assert held[0] != set(data.holdout(0.2, by="id")[1].load()["id"].tolist())


def test_the_sides_of_a_holdout_never_change(data):
    assert [row["id"] for row in islice(data.holdout(0.1, by="id")[1].rows(), 5)] == [2, 26, 32, 35, 43]
    assert [row["id"] for row in islice(data.holdout(0.1)[1].rows(), 5)] == [9, 10, 11, 28, 29]


def test_a_holdout_by_place_survives_moves_shuffles_and_added_files(tmp_path, data):
    held = data.holdout(0.3)[1].load()["id"].tolist()
    moved = shutil.copytree(tmp_path / "ids", tmp_path / "moved")
    hr.write(moved / "added", {"id": np.arange(-50, 0)})
    loader = hr.Loader(hr.dataset(moved).holdout(0.3)[1], 8, shuffle=True)
    for _ in range(2):
        assert sorted(id for id in ids_of(loader) if id >= 0) == held
    indexed = hr.Loader(hr.mix([[{"id": id} for id in range(100)]]).holdout(0.3)[1], 8, shuffle=True)
    assert sorted(ids_of(indexed)) == sorted(ids_of(indexed)) != []


def test_a_holdout_names_the_column_that_it_lacks(data):
    with pytest.raises(hr.SchemaError, match="by='user'"):
        list(hr.Loader(data.holdout(0.1, by="user")[0], 8))
    with pytest.raises(ValueError, match="fraction"):
        data.holdout(10)


def test_padding_by_the_batch_is_never_packed_or_mapped(documents):
    data, tokens = documents
    padded = hr.dataset(data.files, {"tokens": hr.Padded("int64")})
    assert sorted(segments_in(hr.Loader(padded.pack("tokens", 64, pad=-1), 8))) == [each for each in tokens if each]
    with pytest.raises(hr.SchemaError, match=r"\.map comes before batching"):
        list(hr.Loader(padded.map(dict), 8))


@pytest.mark.parametrize("size", [{"batch_size": 64}, {"global_batch_size": 64, "lanes": 2}])
def test_filler_joins_rows_of_a_map_whose_strings_are_wider(data, size):
    named = data.map(lambda columns: {"name": columns["id"].astype(f"U{len(str(columns['id'].max()))}")})
    batches = list(hr.Loader(named, **size, shuffle=hr.Shuffle(files=False, records=8), uneven="pad"))
    assert sorted(int(name) for batch in batches for name in batch["name"][~batch["is_padding"]]) == list(range(100))
