"""Shared memory, descriptors and read-ahead."""

import gc
import os
import resource
import time
from pathlib import Path

import numpy as np
import pytest
from support.python_data import Numbers, column, eventually, picture, pid, shared_segments
from support.scripts import evaluate

import headrace as hr
from headrace._workers.processes import pool


def intact(batch):
    return (batch["pixels"] == batch["id"][:, None, None]).all()


def stream_of(data):
    return hr.stream(lambda shard: (data[index] for index in range(shard, len(data), 2)), 2)


@pytest.mark.parametrize("kind", [lambda data: data, stream_of])
def test_kept_batches_never_change_and_their_memory_goes_with_them(kind):
    gc.collect()
    before, names = shared_segments(), os.listdir("/dev/shm")
    with hr.Loader(kind(Numbers(120, picture)), 2, processes=2) as loader:
        kept = [batch for step, batch in enumerate(loader) if step % 10 == 0]
        assert all(map(intact, loader))
    assert shared_segments() >= before + len(kept)
    assert all(map(intact, kept))
    kept[0]["pixels"][:] = -1
    assert all(map(intact, kept[1:]))
    assert not any("headrace" in name for name in set(os.listdir("/dev/shm")) - set(names))
    del kept, loader
    assert eventually(lambda: gc.collect() >= 0 and shared_segments() == before)


def test_a_batch_that_a_forked_child_holds_does_not_change():
    code = """
        import os, numpy as np
        batches = iter(hr.Loader(range(60), 1, collate=lambda at: np.full(1 << 16, at[0]), processes=1))
        first, (wait, done) = next(batches), os.pipe()
        if not (child := os.fork()):
            os.read(wait, 1)
            os._exit(int(first.any()))
        del first
        total = sum(int(batch[-1]) for batch in batches)
        os.write(done, b".")
        print(json.dumps([total, os.waitpid(child, 0)[1]]))
    """
    assert evaluate(code) == [sum(range(60)), 0]


def test_a_batch_larger_than_the_shared_memory_takes_the_socket():
    def example(index):
        # Shared memory is made of files, so this is a limit on it that needs no privileges.
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 16, 1 << 16))
        return picture(index)

    gc.collect()
    before = shared_segments()
    with hr.Loader(Numbers(12, example), 4, processes=1) as loader:
        batches = list(loader)
        assert shared_segments() == before
    assert column(batches) == list(range(12))
    assert all(intact(batch) and batch["pixels"].flags.writeable for batch in batches)


def test_a_dataset_larger_than_the_shared_memory_says_how_much_it_needs():
    code = """
        import resource, numpy as np
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))
        try:
            hr.Loader(np.ones(1_000_000), 4, processes=1).start()
        except hr.WorkerError as error:
            print(json.dumps(str(error)))
    """
    assert "needs 8,00" in evaluate(code)


def test_few_descriptors_are_needed_and_none_is_kept():
    code = """
        import os, resource, threading, numpy as np
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
        before = len(os.listdir("/dev/fd"))
        with hr.Loader(range(2000), 1, collate=lambda at: np.full(9000, at[0]), processes=2) as loader:
            kept = list(loader)
            for _ in range(100):
                next(iter(loader))
        for thread in threading.enumerate()[1:]:
            thread.join(30)
        intact = all((batch == id).all() for id, batch in enumerate(kept))
        print(json.dumps([len(kept), intact, len(os.listdir("/dev/fd")) - before, threading.active_count()]))
    """
    assert evaluate(code) == [2000, True, 0, 1]


@pytest.mark.parametrize("kind", [lambda data: data, stream_of])
def test_shared_memory_is_reused_over_twenty_epochs(kind):
    with hr.Loader(
        kind(Numbers(24, lambda index: picture(index) | pid(index))), 2, shuffle=True, processes=1
    ) as loader:
        (worker,) = set(column(loader, "pid"))
        for epoch in range(19):
            assert all(map(intact, loader)) if epoch % 2 else intact(next(iter(loader)))
        assert shared_segments(worker) <= 40


@pytest.mark.parametrize(("allowed", "most"), [(1 << 30, 22), (3 << 20, 4)])
def test_read_ahead_is_bounded_in_batches_and_in_bytes(tmp_path, monkeypatch, allowed, most):
    def collate(examples):
        (tmp_path / str(examples[0])).touch()
        return np.zeros(1_000_000, np.uint8)

    def made():
        return len(os.listdir(tmp_path))

    monkeypatch.setattr(pool, "_BYTES_AHEAD", allowed)
    with hr.Loader(range(1000), 1, collate=collate, processes=1, prefetch=20) as loader:
        batches = iter(loader)
        next(batches), next(batches)
        assert eventually(lambda: made() >= most)
        time.sleep(0.3)
        assert made() <= 2 + most


def test_workers_share_the_datasets_arrays_and_map_its_files(tmp_path):
    class Arrays(Numbers):
        def __getitem__(self, index):
            maps = Path("/proc/self/maps").read_text().splitlines()
            homes = []
            for array in self.extra:
                bounds = [[int(each, 16) for each in line.split()[0].split("-")] for line in maps]
                (line,) = (
                    line for line, (low, high) in zip(maps, bounds, strict=True) if low <= array.ctypes.data < high
                )
                homes.append((int(array[index, -1]), line.split()[5]))
            return homes

    np.save(path := tmp_path / "table.npy", table := np.arange(100_000).reshape(-1, 10))
    with hr.Loader(Arrays(2, [table, np.load(path, mmap_mode="r")[5000::2]]), None, processes=1) as loader:
        assert list(loader)[1] == [(19, "/memfd:headrace"), (50_029, str(path))]
