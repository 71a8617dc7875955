"""Shutting down, and living within a process's means."""

import copy
import gc
import os
import pickle
import signal
import subprocess
import sys
import threading
import time

import pytest
from support.scripts import evaluate, run
from support.wire import ids_of, write_ids

import headrace as hr
from headrace._storage.files import LocalFile
from headrace._workers.cpus import usable_cpus

STALLING = """
import signal, sys, time, headrace as hr
from headrace._storage.files import LocalFile
loader = hr.Loader(hr.dataset(sys.argv[1]), 4)
def stall(*_):
    print("stalled", flush=True)
    time.sleep(600)
LocalFile.read_into = stall
try:
    list(loader)
except KeyboardInterrupt:
    print("interrupted")
"""


def test_ctrl_c_interrupts_a_stalled_read(tmp_path):
    command = [sys.executable, "-c", STALLING, write_ids(tmp_path, [10])]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline() == "stalled\n"
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=60)[0] == "interrupted\n"
            assert process.returncode == 0
        finally:
            process.kill()


@pytest.mark.parametrize("compression", ["none", "gzip"])
def test_a_script_may_end_in_the_middle_of_an_epoch(tmp_path, compression):
    code = (
        "import sys, headrace as hr; it = iter(hr.Loader(hr.dataset(sys.argv[1]), 8, repeat=True, threads=8)); next(it)"
    )
    done = run("-c", code, write_ids(tmp_path, [3000] * 3, compression, filler=1000))
    assert (done.returncode, done.stderr) == (0, "")


def test_the_timeout_fires_and_closing_still_returns(tmp_path):
    release = threading.Event()
    loader = hr.Loader(hr.dataset(write_ids(tmp_path, [9])), 4, transform=lambda _: release.wait(), timeout=0.2)
    with loader, pytest.raises(hr.WorkerError, match=r"timeout=0\.2"):
        list(loader)
    release.set()


def test_few_descriptors_are_needed_and_none_is_kept(tmp_path):
    code = """
        import os, resource, threading
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
        before = len(os.listdir("/dev/fd"))
        loader = hr.Loader(hr.dataset(sys.argv[1]), 1, shuffle=hr.Shuffle(interleave=500))
        kept = list(loader)
        loader = hr.Loader(hr.dataset(hr.dataset(sys.argv[1]).files[:40]), 1)
        for _ in range(100):
            next(iter(loader))
        for thread in threading.enumerate()[1:]:
            thread.join(30)
        distinct = len({int(batch["id"][0]) for batch in kept})
        print(json.dumps([distinct, len(os.listdir("/dev/fd")) - before, threading.active_count()]))
    """
    assert evaluate(code, write_ids(tmp_path, [1] * 2000, "gzip")) == [2000, 0, 1]


def test_a_forgotten_loader_stops_its_threads(tmp_path):
    before = set(threading.enumerate())
    loader = hr.Loader(hr.dataset(write_ids(tmp_path, [99])), 4, repeat=True).start()
    loader.peek()
    started = set(threading.enumerate()) - before
    del loader
    gc.collect()
    for thread in started:
        thread.join(30)
    assert started
    assert not any(thread.is_alive() for thread in started)


def test_reading_ahead_is_bounded(tmp_path):
    calls = []
    data = hr.dataset(write_ids(tmp_path, [1000]))
    with hr.Loader(data, 4, threads=2, prefetch=3, transform=lambda batch: calls.append(1) or batch) as loader:
        batches = iter(loader)
        next(batches)
        time.sleep(0.3)
        assert len(calls) <= 1 + 2 + 3


def test_a_loader_that_was_started_works_after_a_fork(tmp_path):
    code = """
        import os
        loader = hr.Loader(hr.dataset(sys.argv[1]), 4).start()
        loader.peek()
        if not (child := os.fork()):
            os._exit(sum(len(batch["id"]) for batch in loader))
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        print(json.dumps([status, sum(len(batch["id"]) for batch in loader)]))
    """
    assert evaluate(code, write_ids(tmp_path, [50])) == [50, 50]


def test_a_closed_loader_keeps_its_place(tmp_path):
    loader = hr.Loader(hr.dataset(write_ids(tmp_path, [10])), 4)
    batches = iter(loader)
    next(batches)
    loader.close()
    assert ids_of(loader) == list(range(4, 10))


@pytest.mark.parametrize(
    ("affinity", "groups", "files", "expected"),
    [
        (2, "0::/", {}, 2),
        (64, "0::/", {"cpu.max": "max 100000"}, 64),
        (64, "0::/", {"cpu.max": "200000 100000"}, 2),
        (64, "0::/pod/box", {"pod/cpu.max": "150000 100000", "pod/box/cpu.max": "max 100000"}, 2),
        (
            64,
            "3:cpu,cpuacct:/docker/1",
            {"cpu,cpuacct/cpu.cfs_quota_us": "200000", "cpu,cpuacct/cpu.cfs_period_us": "100000"},
            2,
        ),
        (64, "3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
    ],
)
def test_threads_follow_affinity_and_quota(tmp_path, monkeypatch, affinity, groups, files, expected):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(affinity), raising=False)
    for name, text in {
        "proc/self/cgroup": groups,
        **{f"sys/fs/cgroup/{name}": text for name, text in files.items()},
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert usable_cpus(tmp_path) == expected


@pytest.mark.parametrize(
    "imports",
    [
        "import tensorflow, headrace as hr",
        "import headrace as hr, tensorflow",
        "sys.modules.update(tensorflow=None, torch=None, jax=None); import headrace as hr",
    ],
)
def test_it_works_before_after_and_without_tensorflow(tmp_path, imports):
    code = f"import sys; {imports}; print(sum(len(batch['id']) for batch in hr.Loader(hr.dataset(sys.argv[1]), 4)))"
    done = run("-c", code, write_ids(tmp_path, [10], "gzip"))
    assert (done.returncode, done.stdout) == (0, "10\n"), done.stderr


def test_reading_loads_no_framework_and_leaves_the_environment_alone(tmp_path):
    code = """
        import os
        before = dict(os.environ)
        list(hr.Loader(hr.dataset(sys.argv[1]), 4, shuffle=True))
        loaded = {"tensorflow", "torch", "jax", "pyarrow", "ray", "rich"} & set(sys.modules)
        print(json.dumps([sorted(loaded), before == os.environ]))
    """
    assert evaluate(code, write_ids(tmp_path, [10])) == [[], True]


def test_a_pickled_loader_finds_its_own_rank(tmp_path, monkeypatch):
    loader = hr.Loader(hr.dataset(write_ids(tmp_path, [50, 50])), 10, shuffle=True)
    loader.set_epoch(2)
    loader.peek()
    copies = [pickle.loads(pickle.dumps(loader)) for _ in range(2)]
    monkeypatch.setenv("WORLD_SIZE", "2")
    seen = []
    for rank, each in enumerate(copies):
        monkeypatch.setenv("RANK", str(rank))
        assert each.epoch == 2
        seen += ids_of(each)
    assert sorted(seen) == list(range(100))


@pytest.mark.parametrize("options", [{}, {"steps_per_epoch": 3}, {"steps_per_epoch": 7}], ids=str)
def test_a_copy_of_a_loader_goes_on_from_its_place(tmp_path, options):
    loader = hr.Loader(hr.dataset(write_ids(tmp_path, [50, 50])), 10, shuffle=True, **options)
    list(loader)
    batches = iter(loader)
    next(batches)
    other = copy.deepcopy(loader)
    assert ids_of(other) == ids_of(batches)
    assert ids_of(other) == ids_of(loader)


@pytest.mark.parametrize("options", [{"batch_size": 4}, {"global_batch_size": 4, "lanes": 2}])
@pytest.mark.parametrize("mapped", [False, True])
def test_an_abandoned_epoch_frees_its_records_without_the_garbage_collector(tmp_path, options, mapped):
    def chunks():
        return sum(type(each).__name__ in ("KeptChunk", "Window") for each in gc.get_objects())

    data = hr.dataset(write_ids(tmp_path, [500] * 6))
    loader = hr.Loader(data.map(dict) if mapped else data, shuffle=hr.Shuffle(records=50), **options)
    gc.collect()
    gc.disable()
    try:
        before, batches = chunks(), iter(loader)
        next(batches)
        assert chunks() > before
        del batches
        deadline = time.monotonic() + 20  # a thread may take a while to end
        while chunks() > before:
            assert time.monotonic() < deadline
    finally:
        gc.enable()


def test_closing_stops_a_look_at_many_files(tmp_path, monkeypatch):
    for index in range(100):
        hr.write(tmp_path / f"{index:03}.parquet", {"id": [index]})
    loader = hr.Loader(hr.dataset(tmp_path, {"id": hr.Fixed("int64")}), 4, shuffle=True, threads=1)
    loader.state_dict()  # the files that are sampled come first
    looked_at, looking, closed, tail = [], threading.Event(), threading.Event(), LocalFile.tail

    def held_up(file):
        looked_at.append(threading.current_thread())
        looking.set()
        closed.wait()
        return tail(file)

    monkeypatch.setattr(LocalFile, "tail", held_up)
    with loader:
        loader.start()
        assert looking.wait(60)
    closed.set()
    looked_at[0].join(60)
    assert len(looked_at) == 1
