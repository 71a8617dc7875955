"""Runs many short jobs of real ranks for the price of one import, by forking them from a script that did it."""

import json
import multiprocessing
import os
import signal
from multiprocessing.connection import wait

from support.scripts import ROOT, free_port, run

SECONDS = 500  # for all the jobs of one script


def launch(world, function, *arguments):
    """As torchrun does, it ends all ranks when one fails. Returns the first exit code that is not 0, or 0."""
    port, context = free_port(), multiprocessing.get_context("fork")

    def start(rank):
        if world > 1:
            os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE=str(world), LOCAL_WORLD_SIZE=str(world))
            os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT=str(port))
        function(*arguments)

    ranks = [context.Process(target=start, args=(rank,)) for rank in range(world)]
    for rank in ranks:
        rank.start()
    code = 0
    while running := [rank for rank in ranks if rank.exitcode is None]:
        wait([rank.sentinel for rank in running], 1)
        if code := code or next((rank.exitcode for rank in ranks if rank.exitcode), 0):
            for rank in running:
                rank.kill()
    return next((rank.exitcode for rank in ranks if rank.exitcode), 0)


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def note(folder, kind, value):
    """It is on disk at once, so it outlasts a kill."""
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / f"{kind}-{os.environ.get('RANK', 0)}.jsonl", "a") as file:
        print(json.dumps(value), file=file)


def notes(folder, kind):
    """A list for each rank."""
    return [list(map(json.loads, path.read_text().splitlines())) for path in sorted(folder.glob(f"{kind}-*.jsonl"))]


def run_jobs(script, folder):
    """Runs a script that launches jobs, and leaves their notes in `folder`."""
    env = {"HEADRACE_CACHE": folder / "cache", "HF_HOME": folder / "hf", "HF_HUB_OFFLINE": 1, "OMP_NUM_THREADS": 1}
    env |= {"PYTHONPATH": os.pathsep.join([str(ROOT / "tests"), str(ROOT / "examples")])}
    done = run(script, folder, env={name: str(value) for name, value in env.items()}, timeout=SECONDS)
    assert done.returncode == 0, done.stderr
    return folder
