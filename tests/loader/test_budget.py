import json
from itertools import pairwise

import numpy as np
import pytest
from simulated_ranks import on_ranks
from support.wire import ids_of

import headrace as hr
from headrace._order.rules import Rules

COUNT = 20_000
NODES = np.random.default_rng(0).lognormal(2.5, 0.7, COUNT).astype(int).clip(1, 200)


def ragged(lengths):
    return hr.Ragged(np.ones(lengths.sum(), np.int64), np.cumsum([0, *lengths]))


@pytest.fixture(scope="module")
def graphs(tmp_path_factory):
    columns = {"id": np.arange(COUNT), "nodes": ragged(NODES), "edges": ragged(NODES * (np.arange(COUNT) % 4))}
    return hr.dataset(hr.write(tmp_path_factory.mktemp("graphs") / "a.parquet", columns, shards=4))


@pytest.mark.parametrize("shuffle", [False, True])
def test_each_batch_has_as_many_rows_as_fit(graphs, shuffle):
    limits = {"nodes": 400, "edges": 700}
    batches = list(hr.Loader(graphs, hr.Budget(limits, max_records=30), shuffle=shuffle))
    assert (sorted if shuffle else list)(ids_of(batches)) == list(range(COUNT))
    for batch, following in pairwise(batches):
        assert len(batch["id"]) <= 30
        assert all(len(batch[name].values) <= limit for name, limit in limits.items())
        over = [len(batch[name].values) + following[name].lengths[0] > limit for name, limit in limits.items()]
        assert any(over) or len(batch["id"]) == 30


@pytest.mark.full
def test_a_padded_budget_batches_like_lengths_at_the_same_step_on_all_ranks(graphs):
    def run(rank):
        loader = hr.Loader(graphs, hr.Budget({"nodes": 1000}, padded=True), shuffle=True, uneven="pad")
        batches = [batch for batch in loader if not batch["is_padding"].any()]
        return [batch["nodes"].lengths for batch in batches], ids_of(batches), loader.stats()["padding"]

    lengths, ids, padding = zip(*on_ranks(2, run), strict=True)
    assert sorted(ids[0] + ids[1]) == list(range(COUNT))
    costs = [len(each) * each.max() for rank in lengths for each in rank]
    assert max(costs) <= 1000
    assert sum(costs) - NODES.sum() == sum(padding) < 0.03 * NODES.sum()
    first, second = ([np.log(each.max()) for each in rank[:100]] for rank in lengths)
    assert np.corrcoef(first, second)[0, 1] > 0.95
    assert first != sorted(first)


def test_a_row_that_is_too_big_is_refused_alone_or_skipped(graphs):
    def loader(too_big):
        return hr.Loader(graphs, hr.Budget({"nodes": 100}, too_big=too_big))

    with pytest.raises(hr.SchemaError, match=r"values in column 'nodes'.*too_big"):
        list(loader("error"))
    alone = list(loader("alone"))
    assert ids_of(alone) == list(range(COUNT))
    assert {len(batch["id"]) for batch in alone if len(batch["nodes"].values) > 100} == {1}
    skipping = loader("skip")
    assert ids_of(skipping) == np.flatnonzero(NODES <= 100).tolist()
    assert skipping.stats()["skipped"] == (NODES > 100).sum() > 0


def test_python_examples_become_ragged_columns():
    examples = [{"id": id, "tokens": [id] * (1 + id % 3)} for id in range(6)]
    batches = [batch["tokens"].tolist() for batch in hr.Loader(examples, hr.Budget({"tokens": 4}))]
    assert batches == [[[0], [1, 1]], [[2, 2, 2], [3]], [[4, 4]], [[5, 5, 5]]]


@pytest.mark.parametrize(
    ("make", "words"),
    [(lambda data: hr.Budget({}), "limits"), (lambda data: hr.Budget({"nodes": 0}), "limit of 'nodes'"),
     (lambda data: list(hr.Loader(data, hr.Budget({"id": 9}))), "single value"),
     (lambda data: list(hr.Loader(data, hr.Budget({"node": 9}))), "not among"),
     (lambda data: hr.Loader(data, hr.Budget({"nodes": 9}), global_batch_size=8), r"use \.pack"),
     (lambda data: hr.Loader(data, hr.Budget({"nodes": 9}), drop_last=True), "drop_last"),
     (lambda data: hr.Loader(data, hr.Budget({"nodes": 9}), coordinator="sqlite:///unused.db"), "transform=")],
)  # fmt: skip
def test_a_budget_that_cannot_work_says_why(graphs, make, words):
    with pytest.raises(hr.HeadraceError, match=words):
        make(graphs)


def test_repeating_rows_that_are_all_skipped_is_an_error(graphs):
    large = graphs.map(lambda columns: {"nodes": columns["nodes"][columns["nodes"].lengths > 1]})
    with pytest.raises(hr.SchemaError, match="skips every row"):
        next(iter(hr.Loader(large, hr.Budget({"nodes": 1}, too_big="skip"), repeat=True)))


def test_a_pool_of_huge_rows_holds_only_a_few(tmp_path, monkeypatch):
    monkeypatch.setattr(Rules, "POOL_FILLED", [(1000, 4)])
    monkeypatch.setattr(Rules, "UNIT_BYTES", 1000)
    data = hr.dataset(hr.write(tmp_path / "a", {"id": np.arange(300), "nodes": ragged(np.full(300, 1000))}))
    loader = hr.Loader(data, hr.Budget({"nodes": 1000}, padded=True))
    batches = iter(loader)
    first = next(batches)
    (pool,) = json.loads(loader.state_dict()["rank0"])["lanes"]["0"]["unfinished"]
    assert pool["batches"] == [1, 4]
    assert sorted(ids_of([first, *batches])) == list(range(300))
