"""Real files from many writers, against pyarrow's own reading."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import headrace as hr


@pytest.fixture
def files(corpus):
    expected = json.loads((corpus / "parquet/expected.json").read_text())
    assert len(expected) == len(list(corpus.glob("parquet/**/*.parquet"))) > 0
    return [(corpus / "parquet" / name, facts) for name, facts in expected.items()]


def texts(rows):
    """So that NaN equals itself."""
    return list(map(repr, rows))


def test_rows_and_tables_match(files):
    for path, facts in files:
        data, theirs = hr.dataset(path), pq.ParquetFile(path).read()
        table = data.load(to="arrow")
        assert data.count() == len(table) == facts["rows"], path
        assert table.schema.names == list(facts["columns"]), path
        assert table.schema.types == theirs.schema.types, path
        assert texts(data.rows()) == texts(table.to_pylist()) == texts(theirs.to_pylist()), path


@pytest.mark.filterwarnings("ignore:.*cannot be cut")
def test_shuffled_arrow_batches_on_two_ranks_hold_every_row(files):
    for path, facts in files:
        size = max(facts["rows"] // 7, 1)
        loaders = [hr.Loader(hr.dataset(path), size, shuffle=True, to="arrow", rank=r, world_size=2) for r in (0, 1)]
        rows = [row for loader in loaders for batch in loader for row in batch.to_pylist()]
        assert sorted(texts(rows)) == sorted(texts(pq.ParquetFile(path).read().to_pylist())), path


def leaves(value):
    if isinstance(value, list):
        return [leaf for each in value for leaf in leaves(each)]
    return [value.encode() if isinstance(value, str) else value]


def test_each_inferred_column_matches(files):
    matched = 0
    for path, _ in files:
        for name in hr.dataset(path).features:
            stored = [leaves(row[name]) for row in hr.dataset(path, [name]).rows()]
            column = hr.dataset(path, [name]).load()[name]
            type = hr.dataset(path, [name]).load(to="arrow")[name].type
            if pa.types.is_timestamp(type):
                stored = [[row[0].value] for row in stored]
            elif pa.types.is_decimal(type):
                stored = [[float(row[0])] for row in stored]
            ours = [[leaf for leaf in leaves(row) if leaf == leaf] for row in column.tolist()]  # a null float is NaN
            assert ours == [[leaf for leaf in row if leaf is not None and leaf == leaf] for row in stored], (path, name)
            matched += 1
    assert matched > 40


def test_a_partition_folder_is_a_column(corpus):
    folder = corpus / "parquet/uber_petastorm"
    assert texts(hr.dataset(folder).rows()) == texts(pq.read_table(folder).to_pylist())


def test_defaults_fill_the_taxi_tables_nulls(corpus):
    path = corpus / "parquet/tensorflow_tfx/data.parquet"
    features = {"dropoff_latitude": hr.Fixed("float64", default=-1), "company": hr.Fixed("bytes", default="?")}
    ours, theirs = hr.dataset(path, features).load(), pq.read_table(path)
    assert theirs["dropoff_latitude"].null_count
    assert ours["dropoff_latitude"].tolist() == theirs["dropoff_latitude"].fill_null(-1).to_pylist()
    assert ours["company"].tolist() == theirs["company"].fill_null("?").cast("binary").to_pylist()
