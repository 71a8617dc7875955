from collections import UserDict

import jax
import numpy as np
import pytest
import torch
from support.wire import write_ids, write_records

import headrace as hr


@pytest.fixture
def data(tmp_path):
    return hr.dataset(
        write_records(tmp_path / "a", [{"id": id, "items": [*range(id % 3 + 1)], "x": id / 2} for id in range(8)])
    )


def test_a_torch_device_takes_whatever_a_transform_returns(data):
    def transform(batch):
        return batch["id"][::-1], {"x": torch.ones(2), "items": batch["items"], "name": "text"}

    ids, rest = next(iter(hr.Loader(data, 4, transform=transform, to="torch", device="meta")))
    assert {each.device.type for each in (ids, rest["x"], rest["items"].values, rest["items"].offsets)} == {"meta"}
    assert rest["name"] == "text"


def test_a_tokenizers_kind_of_dict_is_converted_and_keeps_its_type(data):
    batch = hr.Loader(data, 4, transform=UserDict, to="torch", device="meta").peek()
    assert (type(batch), batch["id"].device.type) == (UserDict, "meta")


def test_a_torch_dataset_feeds_jax():
    examples = [(torch.tensor([1.5], dtype=torch.bfloat16), torch.tensor(id)) for id in (7, 8, 2**40)]
    batches = iter(hr.Loader(examples, 2, to="jax"))
    values, ids = next(batches)
    assert isinstance(values, jax.Array) and isinstance(ids, jax.Array)
    assert (values.dtype.name, values.tolist(), ids.tolist()) == ("bfloat16", [[1.5], [1.5]], [7, 8])
    with pytest.raises(hr.SchemaError, match="JAX would wrap"):
        next(batches)


NO_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


@pytest.mark.parametrize(
    ("to", "device"),
    [("numpy", None), ("torch", None), ("jax", None), pytest.param("torch", "cuda", marks=[pytest.mark.gpu, NO_GPU])],
)
def test_a_kept_batch_never_changes(tmp_path, to, device):
    data = hr.dataset(write_ids(tmp_path, [20_000]))
    batches = iter(hr.Loader(data, 10_000, repeat=True, shuffle=True, to=to, device=device))
    first = next(batches)["id"]
    values = first.tolist()
    for _ in range(50):
        assert not np.array_equal(next(batches)["id"].tolist(), values)
    assert first.tolist() == values
