"""The calls that the CUDA path makes, as seen by a stand-in for the device. They say nothing of how a real one acts."""

import contextlib
import threading
import time
import weakref
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import headrace as hr
from headrace._adapters import cuda


@pytest.fixture
def device(monkeypatch):
    device = SimpleNamespace(streams=[], current="default", recorded={}, modes=[], copies=[])
    thread = threading.local()

    def exchange(mode):
        mode._obj.value, thread.mode = getattr(thread, "mode", 0), mode._obj.value

    def unsafe_call(value=None):
        device.modes.append(getattr(thread, "mode", 0))
        return value

    def make_stream(_):
        device.streams.append(SimpleNamespace(synchronize=unsafe_call))
        return device.streams[-1]

    def copy(tensor, *_, **__):
        moved = tensor.clone()
        device.copies.append(weakref.ref(moved))
        return moved

    for name, stand_in in {
        "is_available": lambda: True,
        "Stream": make_stream,
        "current_stream": lambda _: device.current,
        "device": contextlib.nullcontext,
        "stream": contextlib.nullcontext,
    }.items():
        monkeypatch.setattr(torch.cuda, name, stand_in)
    monkeypatch.setattr(torch.Tensor, "pin_memory", unsafe_call)
    monkeypatch.setattr(torch.Tensor, "to", copy)
    monkeypatch.setattr(torch.Tensor, "record_stream", lambda self, on: device.recorded.update({int(self[0]): on}))
    monkeypatch.setattr(cuda, "_exchange_capture_mode", lambda: exchange)
    cuda._copy_stream.cache_clear()
    yield device
    cuda._copy_stream.cache_clear()


@pytest.fixture
def loader(tmp_path):
    hr.write(tmp_path / "a.tfrecord", {"id": np.arange(40)})
    return lambda **options: hr.Loader(hr.dataset(tmp_path / "a.tfrecord"), 2, to="torch", device="cuda:0", **options)


def test_all_epochs_and_loaders_copy_on_one_stream(device, loader):
    first = loader()
    assert [len(list(each)) for each in (first, first, loader())] == [20] * 3
    assert len(device.streams) == 1


def test_a_batch_is_kept_for_the_stream_that_is_current_when_it_is_handed_out(device, loader):
    for step, _ in enumerate(loader(), start=1):
        device.current = f"stream {step}"
    assert device.recorded == {0: "default"} | {2 * step: f"stream {step}" for step in range(1, 20)}


def test_pinning_and_waiting_leave_a_graph_capture_alone(device, loader):
    list(loader())
    assert device.modes == [cuda._RELAXED] * 40


@pytest.mark.parametrize("prefetch", [1, 2, 5])
def test_no_more_than_prefetch_batches_wait_on_the_device(device, loader, prefetch):
    for step, _ in enumerate(loader(prefetch=prefetch), start=1):
        while len(device.copies) < min(step + prefetch, 20):
            time.sleep(0.001)
        time.sleep(0.01)  # for one too many to show
        assert sum(copy() is not None for copy in device.copies) == min(1 + prefetch, 21 - step)
