import jax
import pytest
from support.scripts import evaluate
from support.wire import write_records

import headrace as hr
from headrace._adapters.jax import enable_x64


@pytest.fixture
def data(tmp_path):
    return hr.dataset(
        write_records(tmp_path / "a", [{"id": id, "items": [*range(id % 3 + 1)], "x": id / 2} for id in range(8)])
    )


@pytest.mark.parametrize("values", [2**40, [1, -(2**31) - 1]])
def test_an_id_that_jax_would_wrap_is_an_error_or_is_kept(tmp_path, values):
    data = hr.dataset(write_records(tmp_path / "a", [{"user": values}, {"user": 1}]))
    with pytest.raises(hr.SchemaError, match=r"'user' holds -?\d+, which JAX would wrap"):
        list(hr.Loader(data, 2, to="jax"))
    with enable_x64(True):
        assert next(iter(hr.Loader(data, 2, to="jax")))["user"].tolist()[0] == values


def test_ragged_columns_pass_through_jit(data):
    @jax.jit
    def sums(batch):
        items = batch["items"]
        return jax.ops.segment_sum(items.values, items.row_ids, len(items)), items.to_padded(2, pad=-1)

    totals, padded = sums(next(iter(hr.Loader(data, 3, to="jax", device=jax.devices()[0]))))
    assert totals.tolist() == [0, 1, 3]
    assert padded.tolist() == [[0, -1], [0, 1], [0, 1]]


def test_a_sharding_splits_rows_and_replicates_ragged_columns(data):
    code = """
        import jax, numpy as np
        mesh = jax.sharding.Mesh(np.array(jax.devices()), "b")
        rows = jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec("b"))
        batches = iter(hr.Loader(hr.dataset(sys.argv[1]), 4, to="jax", device=rows))
        batch = next(batches)
        try:
            list(hr.Loader(hr.dataset(sys.argv[1]), 5, to="jax", device=rows))
        except ValueError as error:
            shards = [shard.data.tolist() for shard in batch["id"].addressable_shards]
            print(json.dumps([shards, batch["items"].tolist(), str(error)]))
    """
    shards, items, error = evaluate(code, data.files[0], env={"XLA_FLAGS": "--xla_force_host_platform_device_count=2"})
    assert (shards, items) == ([[0, 1], [2, 3]], [[0], [0, 1], [0, 1, 2], [0]])
    assert "drop_last=True" in error
