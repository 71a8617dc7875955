"""What a loader takes of its process and machine: a clean exit, memory and CPUs."""

import os

import pytest
from support.scripts import evaluate, run
from support.wire import write_ids

import headrace as hr
from headrace._workers.cpus import usable_cpus

# Lets other threads run after the interpreter has begun to clear modules.
END_SLOWLY = """
class SlowToGo:
    def __del__(self, sleep=time.sleep):
        sleep(0.1)
cycle = SlowToGo()
cycle.itself = cycle
import gc; gc.disable()
del cycle
sys.exit(3)
"""

READS_GO_ON = """
import sys, threading, time, headrace as hr
from headrace._storage.files import LocalFile
loader, reading = hr.Loader(hr.dataset(sys.argv[1], hr.Raw()), 1, repeat=True), threading.Event()
batches = iter(loader)
next(batches)
def never_ending(*_):
    reading.set()
    while True:
        time.sleep(0.001)
LocalFile.read_into = never_ending
threading.Thread(target=list, args=(batches,), daemon=True).start()
threading.excepthook = lambda _: None
reading.wait()
"""

# pyarrow frees a reader without the GIL, and takes it again in a frame that cannot be unwound.
A_TRANSFORM_GOES_ON = """
import atexit, sys, threading, time
stalled, exiting, freeing = threading.Event(), threading.Event(), threading.Event()
atexit.register(lambda: (exiting.set(), freeing.wait()))  # this runs after Headrace's own hook
import headrace as hr, pyarrow as pa, pyarrow.parquet as pq
stored = pa.py_buffer(open(sys.argv[1], "rb").read())
def stall(batch):
    if batch[0] == 1:
        readers = [pq.ParquetFile(pa.BufferReader(stored)) for _ in range(3000)]
        stalled.set()
        exiting.wait()
        freeing.set()
        readers.clear()
    return batch
batches = iter(hr.Loader([0, 1, 2], 1, transform=stall))
next(batches)
stalled.wait()
"""


def test_the_interpreter_may_end_while_a_kernel_calls_python(tmp_path):
    assert run("-c", READS_GO_ON + END_SLOWLY, write_ids(tmp_path, [10] * 4, "gzip")).returncode == 3


def test_the_interpreter_may_end_while_a_transform_is_in_another_library(tmp_path):
    [path] = hr.write(tmp_path / "a.parquet", {"id": [0]})
    done = run("-c", A_TRANSFORM_GOES_ON + END_SLOWLY, path)
    assert (done.returncode, done.stderr) == (3, "")


def test_the_interpreter_waits_for_tasks_that_belong_to_no_loader():
    code = """
import threading, time
from headrace._workers.threads import Pool
started = threading.Event()
Pool(1).submit(lambda: (started.set(), time.sleep(0.2), print("done")))
started.wait()
"""
    assert run("-c", code).stdout == "done\n"


@pytest.mark.parametrize("name", ["a.tfrecord.gz", "a.tfrecord.zz", "a.lzo"])
def test_tiny_compressed_files_pin_little_more_than_their_records(tmp_path, name):
    [path] = hr.write(tmp_path / name, {"id": list(range(10))})
    for index in range(299):
        os.link(path, tmp_path / f"{index}-{name}")
    code = """
        import re
        def peak():
            return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) >> 10
        before = peak()
        loader = hr.Loader(hr.dataset(sys.argv[1], ["id"]), 64, shuffle=True, threads=2)
        print(json.dumps([sum(len(batch["id"]) for batch in loader), peak() - before]))
    """
    records, mebibytes = evaluate(code, tmp_path)
    assert records == 3000
    assert mebibytes < 60


@pytest.mark.parametrize(
    ("affinity", "files", "ranks", "expected"),
    [
        (64, {}, "8", 8),
        (8, {}, "8", 8),  # each rank is bound to its own
        (32, {}, "8", 8),  # each is bound to a socket, with three others
        (64, {}, "128", 1),
        (64, {}, "", 64),
        (64, {"cpu.max": "1600000 100000"}, "8", 2),
        (16, {"cpuset.cpus.effective": "0-7,32-38,40"}, "4", 4),
    ],
)
def test_ranks_on_one_machine_share_its_cpus(tmp_path, monkeypatch, affinity, files, ranks, expected):
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(affinity), raising=False)
    monkeypatch.setenv("LOCAL_WORLD_SIZE", ranks)
    for name, text in {"proc/self/cgroup": "0::/", **{f"sys/fs/cgroup/{name}": files[name] for name in files}}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert usable_cpus(tmp_path) == expected
