"""Batches on a real CUDA device."""

import ml_dtypes
import numpy as np
import pytest
import torch
from support.scripts import evaluate

import headrace as hr

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")]

ROWS, SIZE = 64_000, 1000
MILLISECOND = 2_000_000  # in the clock cycles of `torch.cuda._sleep`, roughly


@pytest.fixture
def data(tmp_path):
    ids = np.arange(ROWS)
    hr.write(tmp_path / "a.parquet", {"id": ids, "twice": 2 * ids, "x": ids.astype("float32")})
    return hr.dataset(tmp_path / "a.parquet")


def on_gpu(data, **options):
    return hr.Loader(data, SIZE, to="torch", device="cuda", **options)


def every_kind(batch):
    ids = batch["id"]
    numbers = ["bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "uint64", "float16", "complex64"]
    return {
        **{name: (ids % 100).astype(name) for name in numbers},
        "bfloat16": ids.astype(ml_dtypes.bfloat16),
        "time": ids.astype("datetime64[s]"),
        "reversed": ids[::-1],
        "transposed": ids.reshape(10, -1).T,
        "odd": ids[:3],
        "empty": np.empty((0, 3), "int64"),
        "scalar": ids[0],
        "large": np.tile(ids, (600, 1)),
        "tensor": torch.tensor(ids),
        "ragged": hr.Ragged(ids, np.array([0, 7, len(ids)])),
        "nested": [ids + 1, {"text": "stays"}],
    }


def tensors_of(batch):
    ragged, (nested, rest) = batch.pop("ragged"), batch.pop("nested")
    assert rest == {"text": "stays"}
    return batch | {"values": ragged.values, "offsets": ragged.offsets, "nested": nested}


def test_every_kind_of_column_arrives_as_it_is_on_the_host(data):
    host = hr.Loader(data, SIZE, to="torch", transform=every_kind)
    for moved, wanted in zip(on_gpu(data, transform=every_kind), host, strict=True):
        moved, wanted = tensors_of(moved), tensors_of(wanted)
        assert {each.device for each in moved.values()} == {torch.device("cuda", 0)}
        torch.testing.assert_close(moved, wanted, rtol=0, atol=0, check_device=False)
        assert not any(each.data_ptr() % 128 for each in moved.values())


def test_a_batch_can_be_saved_and_one_column_changed_in_place(data, tmp_path):
    batch = next(iter(on_gpu(data)))
    torch.save(batch, tmp_path / "batch.pt")
    assert torch.load(tmp_path / "batch.pt")["twice"].tolist() == list(range(0, 2 * SIZE, 2))
    table = torch.nn.Embedding(SIZE, 1, device="cuda")
    loss = table(batch["id"]).sum()
    batch["twice"].zero_()
    loss.backward()
    assert table.weight.grad.tolist() == [[1.0]] * SIZE


@pytest.mark.parametrize("own_stream", [False, True])
def test_a_dropped_batch_stays_whole_for_kernels_that_are_still_queued(data, own_stream):
    with torch.cuda.stream(torch.cuda.Stream() if own_stream else None):
        seen = torch.zeros(ROWS, dtype=torch.int64, device="cuda")
        for step, batch in enumerate(on_gpu(data)):
            torch.cuda._sleep(5 * MILLISECOND)
            seen[step * SIZE : (step + 1) * SIZE] = batch["id"]
        assert seen.tolist() == list(range(ROWS))


def test_batches_arrive_while_the_users_kernels_run(data):
    loader = on_gpu(data)
    list(loader)  # the first use of a kernel or of pinned memory may wait for the device
    torch.cuda._sleep(3000 * MILLISECOND)
    assert sum(1 for _ in loader) == ROWS // SIZE
    assert not torch.cuda.current_stream().query()
    torch.cuda.synchronize()


def test_a_graph_can_be_captured_while_batches_are_copied(data):
    def growing(batch):  # so that each batch takes new pinned and device memory
        return batch | {"filler": np.zeros(batch["id"][0] * 20)}

    batches, graph = iter(on_gpu(data, transform=growing)), torch.cuda.CUDAGraph()
    given = next(batches)["id"].clone()
    with torch.cuda.graph(graph):
        later = [next(batches)["id"] for _ in range(20)]
        total = given.sum()
    for step, ids in enumerate(later, start=1):
        given.copy_(ids)
        graph.replay()
        assert total.item() == sum(range(step * SIZE, (step + 1) * SIZE))


def test_the_device_holds_a_few_batches_and_none_after_the_loop(data):
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    sizes = {sum(column.nbytes for column in batch.values()) for batch in on_gpu(data, prefetch=2)}
    assert torch.cuda.max_memory_allocated() - before <= 5 * max(sizes)
    assert torch.cuda.memory_allocated() == before


def test_worker_processes_and_a_resume_give_the_same_run(data):
    options = {"shuffle": True, "transform": lambda batch, rng: batch["x"] + rng.random(SIZE)}
    whole = [batch.tolist() for batch in on_gpu(data, **options)]
    with on_gpu(data, processes=2, **options) as first, on_gpu(data, **options) as second:
        batches = iter(first)
        seen = [next(batches).tolist() for _ in range(5)]
        second.load_state_dict(first.state_dict())
        assert second.peek().tolist() == whole[5]
        assert seen + [batch.tolist() for batch in second] == whole


def test_under_nccl(data, tmp_path):
    code = """
        import torch.distributed as dist
        dist.init_process_group("nccl", f"file://{sys.argv[1]}/store", rank=0, world_size=1)
        loader = hr.Loader(hr.dataset(f"{sys.argv[1]}/a.parquet"), 1000, shuffle=True, to="torch", device="cuda")
        ids = []
        for batch in loader:
            dist.all_reduce(batch["id"])
            ids += batch["id"].tolist()
            assert loader.state_dict(all_ranks=True) == [loader.state_dict()]
        dist.destroy_process_group()
        print(json.dumps(sorted(ids)))
    """
    assert evaluate(code, tmp_path, env={"NCCL_SOCKET_IFNAME": "lo"}) == list(range(ROWS))


def test_under_jax(data, tmp_path):
    pytest.importorskip("jax_plugins", reason="needs JAX's build for CUDA")
    code = """
        import jax
        loader = hr.Loader(hr.dataset(f"{sys.argv[1]}/a.parquet"), 1000, to="jax", device=jax.devices("gpu")[0])
        batches = [batch["id"] for batch in loader]
        print(json.dumps([id for ids in batches if ids.device.platform == "gpu" for id in ids.tolist()]))
    """
    settings = {"JAX_PLATFORMS": "cuda", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    assert evaluate(code, tmp_path, env=settings) == list(range(ROWS))
