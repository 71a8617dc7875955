"""Stored progress, and the rules for changing it."""

import json
import random
import sqlite3
from contextlib import closing
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
from kazoo.client import KazooClient
from support.coordination import counts, id_data
from support.wire import ids_of

import headrace as hr
from headrace._coordination.address import parse_address
from headrace._coordination.board import Board
from headrace._coordination.client import Client
from headrace._coordination.delivered import Delivered
from headrace._coordination.jobs import reset_job

VERSION_1 = (Path(__file__).parent / "progress-v1.json").read_bytes()


def every_file(ticket, stop):
    return ticket


def new_board(files):
    return Board("job", {"data": [{"files": files}], "options": {}})


def store(url, text):
    with Client(parse_address(url)) as client:
        client.update(lambda _: (text, None))


@pytest.mark.parametrize(("files", "stop"), [(100_000, 100_000), (7, None)])
def test_progress_stays_small_behind_a_file_that_is_never_finished(files, stop):
    board, largest = new_board(files), 0
    board.claim("stuck", set(), stop, every_file)
    for step in range(1, 100_000):
        assert board.claim(f"worker {step // 50}", set(), stop, every_file) == step
        if step % 997 == 0:
            text = board.dump()
            board, largest = Board.load(text, "here"), max(largest, len(text))
        board.finish([step])
    assert board.unfinished() == [0]
    assert 0 < largest < 200


def test_a_worker_holds_a_bounded_number_of_files_that_give_it_nothing(tmp_path, sqlite_url, monkeypatch):
    monkeypatch.setattr("headrace._coordination.feed._MOST_EMPTY_FILES", 10)
    held = []

    def first_and_last(batch):
        held.append(counts(sqlite_url)[1])
        return np.isin(batch["id"], [0, 99])

    loader = hr.Loader(id_data(tmp_path, [1] * 100), 2, filter=first_and_last, prefetch=0, coordinator=sqlite_url)
    assert ids_of(loader) == [0, 99]
    assert max(held) < 50


def test_a_worker_whose_lease_ran_out_gets_back_what_no_one_took():
    board = new_board(5)
    for known in (set(), {0}):
        board.claim("sleeper", known, 5, every_file)
    board.expire(set())
    assert board.claim("other", set(), 5, every_file) == 0
    assert board.claim("sleeper", {0, 1}, 5, every_file) == 2
    assert board.held == {"other": [0], "sleeper": [1, 2]}
    board.hand_back("sleeper", {0: Delivered(3), 1: Delivered(4)})
    assert (board.returned, board.delivered) == ([1, 2], {1: Delivered(4)})


def test_half_delivered_windows_never_outgrow_a_zookeeper_node():
    board, rng = new_board(20), np.random.default_rng(0)
    half = Delivered().plus(5, 6 + np.flatnonzero(rng.random(500_000) < 0.5))
    for ticket in range(20):
        board.claim(str(ticket), set(), 20, every_file)
    for ticket in range(20):
        board.hand_back(str(ticket), {ticket: half})
    assert len(board.dump()) < 600_000
    assert (board.delivered[0], board.delivered[19]) == (half, Delivered(5))


@pytest.mark.parametrize("seed", range(30))
def test_delivered_records_add_up_like_a_set(seed):
    rng, delivered, left = random.Random(seed), Delivered(), list(range(200))
    for _ in range(5):
        leading = rng.choice([0, rng.randrange(15)])
        others = rng.sample(range(leading, leading + 20), rng.choice([0, 3, 20]))
        delivered = delivered.plus(leading, np.array(others, np.int64))
        left = [record for index, record in enumerate(left) if index >= leading and index not in others]
        cut = rng.randrange(200)
        assert [*delivered.rows_left(0, cut), *cut + delivered.rows_left(cut, 200 - cut)] == left


def store_as_version_1_did(url):
    address = parse_address(url)
    if address.scheme == "sqlite":
        with closing(sqlite3.connect(address.path)) as database, database:
            database.executescript((Path(__file__).parent / "tables-v1.sql").read_text())
            database.execute("INSERT INTO headrace_job VALUES (0, 12, ?)", (VERSION_1,))
        return
    client = KazooClient(address.hosts)
    client.start(60)
    client.create(f"{address.path}/job", VERSION_1, makepath=True)
    client.stop()
    client.close()


def test_version_1_carries_on(tmp_path, url):
    """In its second pass: file 0 is done, 1 was left in a shuffled window, and a dead worker holds 2."""
    store_as_version_1_did(url)
    assert counts(url) == (5, 0, 3)
    loader = hr.Loader(id_data(tmp_path, [10] * 4), 4, coordinator=url)
    assert ids_of(loader) == []
    assert ids_of(loader) == [13, 14, 16, 19, *range(20, 40)]


def test_version_1_is_what_is_written():
    assert json.loads(Board.load(VERSION_1, "here").dump()) == json.loads(VERSION_1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "has version 2.*Upgrade"),
        ({"issued": 1}, "damaged"),
        ({"held": []}, "damaged"),
        ({"identity": {"data": [{"files": 4}], "options": {}}}, "damaged"),
        ({"delivered": [[5, 3, "not zlib"]]}, "damaged"),
        (b"\xff someone else's", "not a job's progress"),
    ],
)
def test_progress_that_cannot_be_read_is_refused_until_a_reset(tmp_path, sqlite_url, change, message):
    store(sqlite_url, change if isinstance(change, bytes) else json.dumps(json.loads(VERSION_1) | change).encode())
    loader = hr.Loader(id_data(tmp_path, [10] * 4), 4, coordinator=sqlite_url)
    with pytest.raises(hr.StateError, match=message):
        list(loader)
    reset_job(sqlite_url)
    assert ids_of(islice(loader, 1)) == [0, 1, 2, 3]
