"""What any dataset offers, on each of the formats that Headrace only reads."""

import pickle
import random

import pyarrow.compute as pc
import pytest
from support.containers import WRITERS, write_shards

import headrace as hr
from headrace._ray.parts import divide, read_part

IDS = {"id": hr.Fixed("int64")}


@pytest.fixture(scope="module", params=WRITERS)
def folder(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("shards")
    return write_shards(path, request.param, [40, 40, 40], random.Random(0), longest=20, compress=False)


def test_a_record_has_one_origin_however_it_is_read(folder):
    data = hr.dataset(folder, IDS | {"at": hr.Origin()})
    origins = data.load()["at"].tolist()
    assert [file for file, _ in origins] == [id // 40 for id in range(120)]
    assert origins == sorted(origins)
    batch = hr.Loader(data, 20, shuffle=True, rank=1, world_size=2, uneven="allow").peek()
    assert batch["at"].tolist() == [origins[id] for id in batch["id"]]


def test_a_misspelt_name_is_told_with_the_nearest(folder):
    with pytest.warns(UserWarning, match=r"'filer' \(did you mean 'filler'"):
        hr.dataset(folder, {"filer": hr.VarLen("bytes")}).load()
    with pytest.raises(hr.SchemaError, match="Did you mean 'filler'"):
        hr.dataset(folder, ["id", "filer"]).load()


def test_a_holdout_takes_the_same_rows_as_in_tfrecord(folder, tmp_path):
    def held(paths):
        return hr.dataset(paths, IDS).holdout(0.3, by="id")[1].load()["id"].tolist()

    assert held(folder) == held(hr.write(tmp_path / "a.tfrecord", {"id": list(range(120))}))


def test_rays_parts_hold_each_matching_row_once(folder):
    source = hr.dataset(folder, ["id"], where=pc.field("id") >= 50)._source.as_stored()
    parts = [read_part(pickle.loads(pickle.dumps(source)), part) for part in divide(source, 7, cut_files=True)]
    assert [id for part in parts for columns in part for id in columns["id"].tolist()] == list(range(50, 120))
