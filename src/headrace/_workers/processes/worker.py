"""The main function of a worker process: it answers calls, in order, until its loader hangs up."""

import contextlib
import ctypes
import mmap
import os
import pickle
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._workers.processes import here
from headrace._workers.processes.channel import Channel, Parcel
from headrace._workers.processes.failure import Failure
from headrace._workers.processes.pickling import Packer, Shared, unpack

_PR_SET_PDEATHSIG = 1


def main(parent: int, link: int, payload: int, index_at: int) -> None:
    _die_with(parent)
    os.set_inheritable(link, False)
    sys.meta_path.insert(0, here.TorchWatch())
    shared, failure = None, None
    try:
        shared = _load(payload, index_at)
    except Exception as error:
        error.add_note("A worker process could not rebuild the dataset or a function that it was sent.")
        failure = Failure.of(error, Packer())
    channel = Channel(socket.socket(fileno=link), shared)
    here.packer, here.empty = Packer(shared), channel.empty
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            parcel = channel.receive()
            reply = channel.pack((failure, 0.0)) if failure else _answer(parcel, channel.pack, here.packer)
            del parcel
            channel.send(*reply)
            del reply
    here.residents.clear()  # open shards clean up while the interpreter is still whole


def _answer(parcel: Parcel, pack: Callable[[Any], Any], packer: Packer) -> Any:
    began = time.perf_counter()
    try:
        function, arguments, departed = parcel.open()
        for number in departed:
            here.residents.pop(number, None)
        result = function(*arguments)
        try:
            return pack((result, time.perf_counter() - began))
        except Exception as error:
            error.add_note("With processes=, each batch must be one that can be pickled.")
            raise
    except Exception as error:
        return pack((Failure.of(error, packer), 0.0))


def _load(payload: int, index_at: int) -> Shared:
    # Copy on write: all workers share one copy of the dataset's arrays until they change them.
    octets = np.frombuffer(mmap.mmap(payload, 0, access=mmap.ACCESS_COPY), np.uint8)
    os.close(payload)
    body, bounds, tokens = pickle.loads(octets[index_at:].data)
    objects, classes, _ = unpack(body, [octets[start:stop] for start, stop in bounds])
    return Shared(dict(zip(tokens, (*objects, *classes), strict=True)))


def _die_with(parent: int) -> None:
    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    # The kernel's way also ends a worker that is stuck in native code.
    if sys.platform != "linux" or ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0):
        threading.Thread(target=watch, daemon=True).start()
    if os.getppid() != parent:
        os._exit(1)
