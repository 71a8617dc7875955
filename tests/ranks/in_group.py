"""Run by torchrun on three ranks. Starting a group is slow, so all scenarios share one; each returns JSON."""

import json
import sys
import warnings
from itertools import islice
from pathlib import Path

import numpy as np
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp

import headrace as hr

FOLDER = Path(sys.argv[1])
SCENARIOS = []
scenario = SCENARIOS.append


def loader(name="uneven", batch_size=4, **options):
    return hr.Loader(hr.dataset(FOLDER / name, {"id": hr.Fixed("int64")}), batch_size, **options)


def train(each):
    """The user's own collective at every step hangs unless the steps are equal."""
    steps = []
    for batch in each:
        total = torch.ones(1)
        dist.all_reduce(total)
        assert total.item() == 3
        steps.append((batch["id"][~batch["is_padding"]] if "is_padding" in batch else batch["id"]).tolist())
    return steps


def failure(action):
    try:
        action()
    except hr.HeadraceError as error:
        return f"{type(error).__name__}: {error}"
    return None


@scenario
def drop_when_asked():
    each = loader(shuffle=True, partition="files", uneven="drop")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        steps = train(each)
    return {"steps": steps, "dropped": each.stats()["dropped"], "warnings": [str(w.message) for w in caught]}


@scenario
def share_by_default_through_a_transform_that_yields():
    def in_parts(batch, rng):
        yield from ({"id": part} for part in np.array_split(batch["id"], rng.integers(1, 3)))

    each = loader("large", shuffle=True, partition="files", transform=in_parts)
    return train(each), each.stats()["dropped"]


@scenario
def pad_with_a_filter():
    each = loader("large", shuffle=True, uneven="pad", filter=lambda batch: batch["id"] % 3 > 0)
    return [train(each), train(each)]


@scenario
def pad_with_an_empty_rank():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        return train(loader("two", partition="files", uneven="pad")), [str(w.message) for w in caught]


@scenario
def unshuffled_must_choose():
    return failure(lambda: list(loader()))


@scenario
def one_rank_leaves_early():
    each = loader("large", shuffle=True)
    first = len(list(islice(each, 3 if dist.get_rank() == 1 else None)))
    return first, len(train(each))


@scenario
def peek_and_a_private_loader_talk_to_no_one():
    each = loader("large", shuffle=True)
    alone = None
    if dist.get_rank() == 0:
        alone = [each.peek()["id"].tolist(), len(list(loader(world_size=1)))]
    return alone, train(each)[0]


@scenario
def seeds_differ():
    return failure(lambda: list(loader(shuffle=True, seed=int(dist.get_rank() == 2))))


@scenario
def files_differ():
    return failure(lambda: list(loader("two" if dist.get_rank() else "uneven", shuffle=True)))


@scenario
def epochs_differ():
    each = loader(shuffle=True)
    each.set_epoch(dist.get_rank() // 2)
    return failure(lambda: list(each))


@scenario
def distributed_checkpoint():
    each, resumed = loader("large", shuffle=True), loader("large", shuffle=True)
    batches = iter(each)
    train(islice(batches, 5))
    dcp.save({"data": each}, checkpoint_id=FOLDER / "checkpoint")
    states = each.state_dict(all_ranks=True)
    rest = train(batches)
    dcp.load({"data": resumed}, checkpoint_id=FOLDER / "checkpoint")
    return rest, train(resumed), [list(state) for state in states]


dist.init_process_group("gloo")
results = {}
for run in SCENARIOS:
    results[run.__name__] = run()
    dist.barrier()
(FOLDER / f"result-{dist.get_rank()}.json").write_text(json.dumps(results))
dist.destroy_process_group()
