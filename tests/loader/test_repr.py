import numpy as np

import headrace as hr


def jitter(batch):
    return batch


def test_a_loader_shows_its_data_the_options_that_were_set_and_its_place(tmp_path):
    hr.write(tmp_path / "part", {"id": np.arange(10)}, shards=2)
    size = sum(path.stat().st_size for path in tmp_path.glob("part*"))
    loader = hr.Loader(hr.dataset(tmp_path), 4, shuffle=True, transform=[jitter, hr.transforms.hash_ids("id", 9)])
    list(loader)
    batches = iter(loader)
    next(batches)
    assert repr(loader) == (
        f"<headrace.Loader of 2 files, {size} bytes; batch_size=4, shuffle=True, transform=[jitter, hash_ids]; "
        "at epoch 1, step 1>"
    )


def test_streams_and_mixes_show_their_parts_without_reading_them():
    stream = hr.stream(lambda shard: 1 / 0, 4)
    assert repr(stream.map(jitter)) == "<headrace data: a stream of 4 shards, map>"
    mixed = hr.mix({"web": stream, "code": range(2000)}, {"web": 3, "code": 1})
    assert repr(mixed) == "<headrace data: a mix of 25% 'code' (2,000 examples), 75% 'web' (a stream of 4 shards)>"
    assert "Loader of a mix of 50% (3 examples), 50% (a stream of 4 shards);" in repr(
        hr.Loader(hr.mix([range(3), stream]), 2)
    )
