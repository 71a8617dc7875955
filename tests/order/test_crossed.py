"""The guarantees, with the options crossed, on all ranks. HEADRACE_CASES sets how many seeds each property gets."""

import os
import random
from collections import Counter
from dataclasses import dataclass, field
from itertools import islice

import numpy as np
import pytest
from simulated_ranks import on_ranks
from support.crossed import (
    SIZES,
    by_chance,
    examples,
    in_parts,
    length_of,
    not_fifths,
    only_ids,
    open_shard,
    some_copies,
    with_draw,
)
from support.guarantees import stored

import headrace as hr
from headrace._order.rules import Rules

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
SEEDS = range(int(os.environ.get("HEADRACE_CASES", "60")))
TOTAL, ENDLESS_STEPS = sum(SIZES), 24
FILES = {"plain": ".tfrecord", "gzip": ".tfrecord.gz", "parquet": ".parquet"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("crossed")
    for kind, suffix in FILES.items():
        for index, size in enumerate(SIZES):
            ids = np.arange(size) + sum(SIZES[:index])
            items = hr.Ragged(np.repeat(ids, length_of(ids)), np.cumsum([0, *length_of(ids)]))
            hr.write(root / kind / f"{'abcdef'[index]}{suffix}", [{"id": ids, "items": items}])
    return root


@pytest.fixture(autouse=True)
def small_pools(monkeypatch):
    for name, value in {"POOL_STEP": 16, "POOL_ROWS": 32, "POOL_BATCHES": 4, "MAP_UNIT_ROWS": 20}.items():
        monkeypatch.setattr(Rules, name, value)


@dataclass
class Case:
    folder: object
    kind: str
    edit: str | None
    in_group: bool
    options: dict = field(default_factory=dict)

    def data(self):
        def files(kind, part=slice(None)):
            paths = sorted((self.folder / kind).iterdir())[part]
            return hr.dataset(paths, {"id": hr.Fixed("int64"), "items": hr.VarLen("int64")})

        if self.kind == "mix":
            data = hr.mix({"a": files("gzip", slice(3)), "b": files("plain", slice(3, None))}, {"a": 2, "b": 1})
        elif self.kind == "indexed":
            data = hr.mix([examples(0, TOTAL)]) if self.edit else examples(0, TOTAL)
        else:
            data = hr.stream(open_shard, len(SIZES)) if self.kind == "stream" else files(self.kind)
        if self.edit in ("map", "pack"):
            data = data.map(some_copies)
        if self.edit == "pack":
            return data.pack("items", 24)
        return data.holdout(0.2, by="id")[0] if self.edit == "holdout" else data

    def run(self, world, states=None, steps=None):
        """For each rank: its steps, the state after each, and its stats. `states(rank)` is what it loads."""

        def on_rank(rank):
            ranks = {} if self.in_group else {"rank": rank, "world_size": world}
            with hr.Loader(self.data(), **self.options, **ranks, threads=1 + (rank + (states is None)) % 2) as loader:
                if states is not None:
                    loader.load_state_dict(stored(states(rank)))
                if loader.epoch and not self.endless:
                    return [], [], loader.stats()
                most, made = steps or (ENDLESS_STEPS if self.endless else None), []
                while not made or (self.endless and len(made) < most):
                    batches = iter(loader)
                    made += [(plain(b), loader.state_dict()) for b in islice(batches, most and most - len(made))]
                    if not self.endless:
                        break
                return [step for step, _ in made], [state for _, state in made], loader.stats()

        results = on_ranks(world, on_rank) if self.in_group else list(map(on_rank, range(world)))
        return tuple(zip(*results, strict=True))

    @property
    def endless(self):
        return "repeat" in self.options or "steps_per_epoch" in self.options

    def expected(self):
        """Each id as often as it comes in an epoch, or None if that rests on draws that follow the ranks."""
        if self.options.get("filter") is by_chance or "keep_rate" in self.options:
            return None
        ids = [row["id"] for row in self.data().rows()] if self.edit == "holdout" else range(TOTAL)
        ids = [id for id in ids if id % 5 or "filter" not in self.options]
        return Counter({id: id % 3 if self.edit in ("map", "pack") else 1 for id in ids})


def plain(batch):
    return {name: np.asarray(batch[name]).tolist() for name in batch if name != "items" or "positions" in batch}


def ids_in(ranks):
    ids = Counter()
    for step in (step for steps in ranks for step in steps):
        if "positions" in step:
            marks = zip(step["items"], step["segment_ids"], step["positions"], strict=True)
            rows = [[id for id, segment, at in zip(*row, strict=True) if segment and not at] for row in marks]
        else:
            rows = [[id] for id in step["id"]]
        padding = step.get("is_padding", [False] * len(rows))
        ids.update(id for row, filler in zip(rows, padding, strict=True) if not filler for id in row)
    return ids


def draw_case(folder, rng, lanes):
    kind = rng.choice([*FILES, "mix", "indexed", "stream"])
    case = Case(folder, kind, rng.choice([None, None, "map", "pack", "holdout"]), rng.random() < 0.6)
    options = case.options
    options["shuffle"] = rng.choice([False, True, hr.Shuffle(records=40), hr.Shuffle(records=30, interleave=2, run=3)])
    options["seed"] = rng.randrange(99)
    options["uneven"] = rng.choice(["allow", "drop", "pad", *["share"] * 2 * (case.in_group or lanes)])
    options |= rng.choice([{}] * 5 + [{"repeat": True}, {"steps_per_epoch": 5}])
    options |= rng.choice([{}] * 3 + [{"partition": "records"}])
    if lanes:
        options |= {"global_batch_size": 12, "lanes": rng.choice([None, 1, 2, 4, 6])}
    elif case.edit != "pack" and rng.random() < 0.25:
        options["batch_size"] = hr.Budget({"items": 40}, padded=rng.random() < 0.5)
    else:
        options["batch_size"] = rng.choice([5, 8])
        options |= {"drop_last": True} if options["uneven"] != "pad" and rng.random() < 0.15 else {}
    if case.edit != "pack":
        if lanes or case.in_group or options["uneven"] == "allow":
            options |= rng.choice([{}, {}, {"filter": not_fifths}, {"filter": by_chance}, {"keep_rate": 0.7}])
        options |= {} if lanes else rng.choice([{}, {"transform": with_draw}, {"transform": in_parts}])
    if kind in ("indexed", "stream") and case.edit in (None, "holdout") and not budgeted(case):
        options["collate"] = only_ids
    if rng.random() < 0.02:
        options["processes"] = 1
    return case


def budgeted(case):
    return isinstance(case.options.get("batch_size"), hr.Budget)


def check_once(case, ranks, stats=None):
    expected, delivered = case.expected(), ids_in(ranks)
    if case.endless or expected is None:
        return
    assert not delivered - expected
    if case.options["uneven"] in ("allow", "pad") and "drop_last" not in case.options:
        assert not expected - delivered
    if stats is not None and case.edit != "pack":
        assert sum(each["dropped"] for each in stats) == (expected - delivered).total()
        assert sum(each["rows"] for each in stats) == delivered.total()
    if stats is not None and "filter" in case.options and case.edit is None:
        assert sum(each["filtered"] for each in stats) == TOTAL - expected.total()


def check_equal(case, ranks):
    if case.options["uneven"] != "allow":
        assert len({len(steps) for steps in ranks}) == 1


def check_resumes(case, world, ranks, states, rng):
    """From each rank's own state, from rank 0's alone, and from the list."""
    last = min(map(len, ranks))
    for done in {*rng.sample(range(1, last + 1), min(last, 2)), last} - {0, ENDLESS_STEPS * case.endless}:
        saved = [each[done - 1] for each in states]
        given = rng.choice([saved.__getitem__, lambda rank, saved=saved: saved[0], lambda rank, saved=saved: saved])
        rest, later, _ = case.run(world, given, ENDLESS_STEPS - done if case.endless else None)
        assert list(rest) == [steps[done:] for steps in ranks]
        assert all(len(text) < 8192 for each in later for state in each for text in state.values())


# 112 replays a budget's steps into its filler, and 333 resizes within a batch of filler.
@pytest.mark.parametrize("seed", sorted({*SEEDS, 112, 333}))
def test_ranks_deliver_each_row_once_in_equal_steps_and_resume(folder, seed):
    rng = random.Random(seed)
    case, world = draw_case(folder, rng, lanes=False), rng.choice([1, 2, 3, 3])
    ranks, states, stats = case.run(world)
    check_once(case, ranks, stats)
    check_equal(case, ranks)
    check_resumes(case, world, ranks, states, rng)

    if (last := min(map(len, ranks))) < 2:
        return
    done, other = rng.randrange(1, last), rng.choice([size for size in (1, 2, 4) if size != world])
    rest, later, _ = case.run(other, lambda rank: [each[done - 1] for each in states])
    check_once(case, [*(steps[:done] for steps in ranks), *rest])
    check_equal(case, rest)
    check_resumes(case, other, rest, later, rng)


def joined(ranks):
    """The global batches."""
    steps = []
    for step in range(max(map(len, ranks))):
        parts = [each[step] for each in ranks if step < len(each)]
        steps.append({name: [row for part in parts for row in part[name]] for name in parts[0]})
    return steps


# In 185 and 283 a lane runs dry just at the end of a step, and the lanes then share. In 196 one has no record.
@pytest.mark.parametrize("seed", sorted({*SEEDS, 185, 196, 283}))
def test_global_batches_are_the_same_on_any_world_size(folder, seed):
    rng = random.Random(seed)
    case, (world, other) = draw_case(folder, rng, lanes=True), rng.sample([1, 2, 3, 4], 2)
    one_shard_each = case.kind == "stream" and case.options["lanes"] in (None, 6) and "partition" not in case.options
    if one_shard_each and case.endless and not case.options["shuffle"]:
        with pytest.raises(hr.HeadraceError, match="Lane 3 of 6 got no record"):
            case.run(1)
        return
    ranks, states, stats = case.run(world)
    whole = joined(ranks)
    check_once(case, ranks, stats)
    check_equal(case, ranks)
    assert joined(case.run(other)[0]) == whole
    if case.options["uneven"] != "allow":
        assert {len(column) for steps in ranks for step in steps for column in step.values()} <= {12 // world}

    last = min(map(len, ranks))
    for done in {*rng.sample(range(1, last + 1), min(last, 2)), last} - {0, ENDLESS_STEPS * case.endless}:
        saved = [each[done - 1] for each in states]
        given = rng.choice([saved, saved[0], saved[-1]])
        steps = ENDLESS_STEPS - done if case.endless else None
        assert joined(case.run(rng.choice([world, other]), lambda rank, given=given: given, steps)[0]) == whole[done:]
