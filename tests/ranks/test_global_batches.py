"""What the crossed properties in tests/order do not show of `global_batch_size`."""

import json
from itertools import islice

import numpy as np
import pytest
from support.guarantees import steps_of
from support.wire import ids_of, write_ids, write_records

import headrace as hr

pytestmark = pytest.mark.filterwarnings("ignore:.*cannot be cut")


@pytest.fixture
def data(tmp_path):
    return hr.dataset(write_ids(tmp_path, [300, 50, 650]))


def lanes_of(loader):
    return json.loads(loader.state_dict()["rank0"])["options"]["lanes"]


def test_the_default_lanes_follow_the_batch_and_the_data(tmp_path, data):
    assert [lanes_of(hr.Loader(data, global_batch_size=size)) for size in (64, 12, 7, 11)] == [8, 6, 7, 1]
    assert lanes_of(hr.Loader(hr.dataset(write_ids(tmp_path / "gzip", [500] * 3, "gzip")), global_batch_size=12)) == 3
    assert lanes_of(hr.Loader(range(100_000), global_batch_size=1024)) == 64
    assert lanes_of(hr.Loader(hr.stream(lambda _: [], 5), global_batch_size=64)) == 4


def test_one_rank_loses_less_than_a_batch_by_default(tmp_path):
    data = hr.dataset(write_ids(tmp_path, [900, 100, 400, 50, 700, 200], "gzip"))
    loader = hr.Loader(data, global_batch_size=24, shuffle=hr.Shuffle(records=200))
    ids = ids_of(loader)
    assert len(set(ids)) == len(ids) == 2350 - loader.stats()["dropped"] > 2350 - 48
    assert sorted(ids_of(hr.Loader(data, global_batch_size=24))) == list(range(2350))


def test_lanes_keep_to_whole_compressed_files(tmp_path):
    data = hr.dataset(write_ids(tmp_path, [400, 410, 390, 400], "gzip"))
    for rank in range(4):
        loader = hr.Loader(data, global_batch_size=8, uneven="allow", rank=rank, world_size=4)
        assert len(ids_of(loader)) == [400, 410, 390, 400][rank]


@pytest.mark.parametrize("uneven", ["allow", "drop", "pad", "share"])
@pytest.mark.parametrize("world", [1, 4])
@pytest.mark.filterwarnings("ignore")
def test_the_length_is_right(data, uneven, world):
    for rank in range(world):
        options = {"partition": "records", "uneven": uneven, "rank": rank, "world_size": world}
        loader = hr.Loader(data, global_batch_size=36, lanes=3, **options)
        assert len(loader) == len(list(loader))


def test_images_draw_alike_on_any_world_size(tmp_path):
    from support.images import encode, photo

    hr.write(tmp_path / "a.tfrecord", {"image": [encode(photo(40, 48))] * 24})
    data = hr.dataset(tmp_path, {"image": hr.Image(size=8, crop="random_resized", flip=0.5)})

    def run(world):
        options = {"global_batch_size": 6, "lanes": 3, "shuffle": True, "steps_per_epoch": 6, "world_size": world}
        return np.concatenate([[each["image"] for each in hr.Loader(data, **options, rank=r)] for r in range(world)], 1)

    assert len(np.unique(run(1).reshape(36, -1), axis=0)) > 10
    assert (run(1) == run(2)).all()


def test_more_ranks_than_lanes_work_and_warn(data):
    options = {"global_batch_size": 8, "lanes": 2, "shuffle": True, "repeat": True}
    with pytest.warns(UserWarning, match="4 ranks but only 2 lanes"):
        ranks = [steps_of(islice(hr.Loader(data, **options, rank=rank, world_size=4), 5)) for rank in range(4)]
    assert np.concatenate(ranks, 1).tolist() == steps_of(islice(hr.Loader(data, **options), 5))


def test_another_global_batch_size_needs_the_same_lanes(data):
    loader = hr.Loader(data, global_batch_size=16, shuffle=True, uneven="allow")
    seen, state = ids_of(islice(loader, 5)), loader.state_dict()
    with pytest.raises(hr.StateError, match="so pass lanes=8"):
        hr.Loader(data, global_batch_size=12, shuffle=True).load_state_dict(state)
    larger = hr.Loader(data, global_batch_size=40, shuffle=True, uneven="allow")
    larger.load_state_dict(state)
    assert sorted(seen + ids_of(larger)) == list(range(1000))


@pytest.mark.parametrize(
    ("options", "words"),
    [({"batch_size": 4}, "only one"), ({"lanes": 5}, "lanes must divide"), ({"world_size": 5}, "5 does not divide"),
     ({"coordinator": "sqlite:///unused.db"}, "Pass batch_size"),
     ({"transform": lambda batch: (yield batch)}, r"\.map"),
     ({"global_batch_size": None, "batch_size": 4, "lanes": 2}, "global_batch_size=")],
)  # fmt: skip
def test_what_cannot_keep_the_guarantee_is_refused_at_once(data, options, words):
    with pytest.raises(ValueError, match=words):
        hr.Loader(data, **{"global_batch_size": 12} | options)


def test_a_transform_that_turns_out_to_yield_is_refused(data):
    with pytest.raises(ValueError, match="one batch for each"):
        list(hr.Loader(data, global_batch_size=12, transform=lambda batch: iter([batch, batch])))


@pytest.mark.parametrize("uneven", ["allow", "pad", "share"])
def test_a_record_that_cannot_be_decoded_stops_every_try_at_the_same_place(tmp_path, uneven):
    write_records(tmp_path / "a", [{"id": [1, 2] if id == 9000 else id} for id in range(40_000)])
    data = hr.dataset(tmp_path, {"id": hr.Fixed("int64")})
    loader, seen = hr.Loader(data, global_batch_size=256, shuffle=hr.Shuffle(records=4096), uneven=uneven), []
    for _ in range(2):
        with pytest.raises(hr.SchemaError, match="'id'"):
            for batch in loader:
                seen += batch["id"].tolist()
    assert (loader.epoch, len(set(seen))) == (0, len(seen))


def test_whole_batches_in_order_lose_little_where_some_lanes_get_nothing(data):
    options = {"global_batch_size": 16, "filter": lambda batch: batch["id"] >= 300}
    assert len(steps_of(hr.Loader(data, **options, drop_last=True))) >= 700 // 16 - 1
    with pytest.raises(hr.HeadraceError, match=r"Lane 0 of 8 got no record.*shuffle=True"):
        list(hr.Loader(data, **options, steps_per_epoch=5))


def test_whole_files_get_no_more_lanes_than_there_are_files(data):
    assert lanes_of(hr.Loader(data, global_batch_size=24, partition="files")) == 3
