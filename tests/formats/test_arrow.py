import gzip
import pickle
import random

import datasets
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from support.containers import ipc, saved

import headrace as hr

TABLE = pa.table(
    {
        "id": np.arange(6),
        "price": [1.5, None] * 3,
        "city": pa.array(["a", "b"] * 3).dictionary_encode(),
        "user": [{"tags": ["x"] * id} for id in range(6)],
    }
)
WAYS = {
    "file": lambda table: ipc(table, 4),
    "zstd file": lambda table: ipc(table, compression="zstd"),
    "stream": lambda table: ipc(table, 4, stream=True),
    "gzip stream": lambda table: gzip.compress(ipc(table, 4, stream=True)),
}


@pytest.fixture(params=[*WAYS, "memory"])
def source(request, tmp_path):
    return lambda table: table if request.param == "memory" else saved(tmp_path / "data", WAYS[request.param](table))


@pytest.mark.filterwarnings("error")
def test_columns_keep_their_types_or_follow_specs(source):
    data = hr.dataset(source(TABLE))
    assert list(data.rows()) == TABLE.to_pylist() and data.count() == 6
    assert np.isnan(data.load()["price"]).tolist() == [False, True] * 3
    features = {"n": hr.Fixed("int8", key="id"), "user.tags": hr.Padded("bytes", 1), "at": hr.Origin()}
    found = hr.dataset(source(TABLE), features).load()
    assert (found["n"].dtype, found["at"][:, 1].tolist(), found["user.tags"].tolist()[1]) == (
        "int8",
        list(range(6)),
        [b"x"],
    )


def test_a_type_that_cannot_be_read_is_named_and_can_be_left_out(source):
    path = source(pa.table({"id": [1], "gap": pa.array([(1, 2, 3)], pa.month_day_nano_interval())}))
    with pytest.raises(hr.SchemaError, match="'gap' has the type month_day_nano_interval"):
        hr.dataset(path).load()
    assert hr.dataset(path, ["id"]).load()["id"].tolist() == [1]


@pytest.mark.parametrize(
    "name", ["apache_arrow/data-arrow_2.0.0_zstd.feather", "pola-rs_nodejs-polars/lineitem.feather"]
)
def test_corpus_files_match_pyarrow(corpus, name):
    expected = pa.ipc.open_file(corpus / "arrow" / name).read_all()
    assert list(hr.dataset(corpus / "arrow" / name).rows()) == expected.to_pylist()
    assert {len(column) for column in hr.dataset(corpus / "arrow" / name).load().values()} == {len(expected)}


@pytest.mark.filterwarnings("error")
def test_a_corpus_folder_matches_pyarrow(corpus):
    folder = corpus / "arrow/stochasticai_xTuring"
    expected = pa.ipc.open_stream(folder / "data-00000-of-00001.arrow").read_all()
    assert list(hr.dataset(folder).rows()) == expected.to_pylist()


def test_ranks_read_their_own_batches_of_a_large_file(tmp_path, recwarn):
    table = pa.table({"id": np.arange(4000), "pad": ["x" * 5000] * 4000})
    data = hr.dataset(saved(tmp_path / "a.feather", ipc(table, 300)), {"at": hr.Origin()})
    assert [
        row for rank in range(4) for row in sorted(data.load(rank=rank, world_size=4, partition="records")["at"][:, 1])
    ] == list(range(4000))
    assert not recwarn.list


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.filterwarnings("ignore:.*Passed over")
def test_a_cut_file_is_an_error_or_is_skipped(tmp_path, way):
    saved(tmp_path / "a", WAYS[way](TABLE)[:-20])
    saved(tmp_path / "b", WAYS[way](TABLE))
    with pytest.raises(hr.CorruptDataError, match="/a, row"):
        hr.dataset(tmp_path).load()
    assert hr.dataset(tmp_path, on_corrupt="skip").load()["id"].tolist()[-6:] == list(range(6))


def test_a_stream_without_its_end_marker_warns(tmp_path):
    with pytest.warns(UserWarning, match="may be cut short"):
        assert hr.dataset(saved(tmp_path / "a", ipc(TABLE, stream=True)[:-8])).count() == 6


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("way", ["file", "stream"])
def test_any_changed_byte_gives_rows_or_our_error(tmp_path, way):
    content, rng, refused = WAYS[way](TABLE), random.Random(0), 0
    for at in range(0, len(content), 13):
        path = saved(
            tmp_path / str(at), content[:at] + bytes([content[at] ^ rng.choice([1, 128, 255])]) + content[at + 1 :]
        )
        try:
            hr.dataset(path).load(threads=1)
        except hr.HeadraceError:
            refused += 1
    assert refused > 10


def test_a_saved_dataset_is_read_without_its_caches_and_by_split(tmp_path):
    splits = {name: datasets.Dataset.from_dict({"id": ids}) for name, ids in {"a": [0, 1, 2, 3], "b": [4]}.items()}
    datasets.DatasetDict(splits).save_to_disk(tmp_path, num_shards={"a": 2, "b": 1})
    datasets.load_from_disk(tmp_path)["a"].map(lambda row: {"id": -1})
    assert list((tmp_path / "a").glob("cache-*.arrow"))
    for data in (hr.dataset(tmp_path / "a"), hr.dataset(tmp_path, split="a")):
        assert data.load()["id"].tolist() == [0, 1, 2, 3]
    with pytest.warns(UserWarning, match=r"'a', 'b'.*split="):
        assert hr.dataset(tmp_path).count() == 5
    (tmp_path / "b/data-00000-of-00001.arrow").unlink()
    with pytest.raises(FileNotFoundError, match="data-00000"):
        hr.dataset(tmp_path, split="b")


def test_a_table_is_shuffled_alike_however_it_is_chunked_and_can_be_pickled():
    whole = pa.table({"id": np.arange(100_000)})
    tables = [
        whole,
        pa.Table.from_batches(whole.to_batches(777)),
        whole.to_batches()[0],
        pd.DataFrame({"id": np.arange(100_000)}),
    ]
    loaders = [hr.Loader(pickle.loads(pickle.dumps(hr.dataset(each))), 5000, shuffle=True) for each in tables]
    first, *others = [next(iter(loader))["id"].tolist() for loader in loaders]
    assert others == [first] * 3 and max(first) - min(first) > 50_000
    loaders[1].load_state_dict(loaders[0].state_dict())


def test_batches_do_not_share_memory_with_the_table():
    table = pa.table({"id": np.arange(10)})
    next(iter(hr.Loader(hr.dataset(table), 5)))["id"][:] = -1
    assert table["id"].to_pylist() == list(range(10))


def test_split_is_refused_where_there_are_none(tmp_path):
    table = pa.table({"id": [1]})
    saved(tmp_path / "data.arrow", ipc(table, stream=True))
    saved(tmp_path / "state.json", '{"_data_files": [{"filename": "data.arrow"}]}')
    saved(tmp_path / "dataset_info.json", '{"splits": {"train": {"name": "train"}}}')
    with pytest.raises(ValueError, match="has no splits"):
        hr.dataset(tmp_path, split="train")
    with pytest.raises(ValueError, match="takes a folder, not a Table"):
        hr.dataset(table, split="train")


@pytest.mark.parametrize("several", [lambda table: [table, table], pa.Table.to_batches, pa.Table.to_reader])
def test_several_tables_are_refused_with_the_way_to_join_them(several):
    with pytest.raises(TypeError, match="takes one table"):
        hr.dataset(several(pa.table({"id": [1, 2]})))
