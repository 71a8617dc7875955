import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support.scripts import evaluate, free_port, run, torchrun
from support.wire import write_ids


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("group")
    write_ids(folder / "uneven", [10, 10, 3], "gzip")
    write_ids(folder / "two", [9, 2])
    write_ids(folder / "large", [700, 20, 333, 150], "gzip")
    done = torchrun(3, Path(__file__).with_name("in_group.py"), folder)
    assert done.returncode == 0, done.stderr
    ranks = [json.loads((folder / f"result-{rank}.json").read_text()) for rank in range(3)]
    return {name: [rank[name] for rank in ranks] for name in ranks[0]}


def all_ids(ranks):
    return sorted(id for steps in ranks for ids in steps for id in ids)


def test_drop_counts_and_warns(results):
    ranks = results["drop_when_asked"]
    assert [len(rank["steps"]) for rank in ranks] == [1, 1, 1]
    assert [rank["dropped"] for rank in ranks] == [6, 6, 0]
    assert "left out 6 records" in ranks[0]["warnings"][0]
    assert ranks[2]["warnings"] == []


def test_a_shuffled_loader_shares_in_equal_steps(results):
    steps, dropped = zip(*results["share_by_default_through_a_transform_that_yields"], strict=True)
    assert len(set(all_ids(steps))) == len(all_ids(steps)) == 1203 - sum(dropped) > 1180


def test_ranks_meet_again_after_torchrun_restarts_two_nodes(tmp_path):
    write_ids(tmp_path / "data", [500] * 4)
    launch = ["-m", "torch.distributed.run", "--nnodes=2", "--nproc-per-node=1", "--max-restarts=1"]
    launch += ["--rdzv-backend=c10d", f"--rdzv-endpoint=127.0.0.1:{free_port()}", "--local-addr=127.0.0.1"]
    script, env = Path(__file__).with_name("restarted_node.py"), {"TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1"}
    with ThreadPoolExecutor(2) as pool:
        nodes = pool.map(lambda host: run(*launch, f"--rdzv-conf=is_host={host}", script, tmp_path, env=env), (1, 0))
        reports = [node.stdout.strip() or node.stderr for node in nodes]
    assert sorted(reports) == ["restarts 0, steps 20", "restarts 1, steps 20"]


def test_padding_needs_no_counts_so_a_filter_works(results):
    for epoch in zip(*results["pad_with_a_filter"], strict=True):
        assert all_ids(epoch) == [id for id in range(1203) if id % 3]


def test_a_rank_without_files_is_told_and_keeps_step(results):
    steps, warnings = zip(*results["pad_with_an_empty_rank"], strict=True)
    assert all_ids(steps) == list(range(11))
    assert steps[2] == [[], [], []]
    assert "Rank 2 has no data" in warnings[2][0]


def test_an_unshuffled_loader_asks_what_to_do(results):
    assert all('uneven="pad"' in message for message in results["unshuffled_must_choose"])


def test_a_rank_that_leaves_early_hangs_no_one(results):
    first, second = zip(*results["one_rank_leaves_early"], strict=True)
    assert first[1] == 3
    assert first[0] == first[2] > 80
    assert second[0] == second[1] == second[2] > 80


def test_peek_and_world_size_one_talk_to_no_one(results):
    (peeked, private_steps), first_batch = results["peek_and_a_private_loader_talk_to_no_one"][0]
    assert (peeked, private_steps) == (first_batch, 6)


@pytest.mark.parametrize(
    ("scenario", "words"), [("seeds_differ", "seed is"), ("files_differ", "files"), ("epochs_differ", "epoch")]
)
def test_ranks_that_disagree_all_fail(results, scenario, words):
    for message in results[scenario]:
        assert message.startswith("StateError: The ranks disagree")
        assert words in message


def test_state_survives_torch_distributed_checkpoint(results):
    for rest, resumed, keys in results["distributed_checkpoint"]:
        assert resumed == rest != []
        assert keys == [["rank0"], ["rank1"], ["rank2"]]


def test_a_jax_group_gives_ranks_equal_steps_global_arrays_and_all_states(tmp_path):
    code = """
        import jax, numpy as np
        address = "127.0.0.1:" + sys.argv[2]
        jax.distributed.initialize(
            address, 2, int(sys.argv[3]), cluster_detection_method="deactivate", coordinator_bind_address=address
        )
        data = hr.dataset(sys.argv[1])
        mesh = jax.sharding.Mesh(np.array(jax.devices()), "b")
        rows = jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec("b"))
        loader = hr.Loader(data, 4, uneven="pad", to="jax", device=rows)
        real = lambda batch: batch["id"].addressable_data(0)[~batch["is_padding"].addressable_data(0)].tolist()
        steps = [(batch["id"].shape, real(batch)) for batch in loader]
        states = [list(state) for state in loader.state_dict(all_ranks=True)]
        try:
            refused = bool(next(iter(hr.Loader(data, 4, shuffle=True, seed=jax.process_index())))) and None
        except hr.StateError as error:
            refused = str(error)
        print(json.dumps([steps, states, refused]))
    """
    write_ids(tmp_path, [10, 10, 3], "gzip")
    port = free_port()
    with ThreadPoolExecutor(2) as pool:
        steps, states, refused = zip(*pool.map(lambda rank: evaluate(code, tmp_path, port, rank), (0, 1)), strict=True)
    assert len(steps[0]) == len(steps[1])
    assert {tuple(shape) for shape, _ in steps[0]} == {(8,)}
    assert sorted(id for rank in steps for _, ids in rank for id in ids) == list(range(23))
    assert states[0] == states[1] == [["rank0"], ["rank1"]]
    assert ["seed is" in message for message in refused if message] == [True]
