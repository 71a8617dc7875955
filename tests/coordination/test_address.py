import os
import socket
import sys

import pytest
from support.coordination import id_data

import headrace as hr
from headrace._coordination.address import parse_address
from headrace._coordination.jobs import job_progress, reset_job


@pytest.mark.parametrize(
    ("url", "parts"),
    [
        ("sqlite:///runs/job.db", ("", "/runs/job.db", 30, 30)),
        ("sqlite:////job%201.db?lease=2.5", ("", "/job 1.db", 2.5, 30)),
        ("zk://a:2181,b,[::1]:2182/jobs/one/?timeout=5&lease=9", ("a:2181,b,[::1]:2182", "/jobs/one", 9, 5)),
    ],
)
def test_parts(url, parts):
    assert parse_address(url)[2:] == parts


@pytest.mark.parametrize("path", ["job.db", "./job.db", "./runs/job.db", "../job.db"])
def test_a_bare_name_or_dots_start_from_the_current_folder(path):
    assert parse_address(f"sqlite:///{path}").path == os.path.abspath(path)


def test_a_job_that_was_left_below_the_root_is_still_found(tmp_path):
    (tmp_path / "job.db").touch()
    assert os.path.samefile(parse_address(f"sqlite:///.{tmp_path}/job.db").path, tmp_path / "job.db")


@pytest.mark.parametrize(
    ("url", "message"),
    [
        *((url, "URL is") for url in ("job.db", "sqlite://job.db", "sqlite://a/b", "zk://a:1", "zk://a/", "zk:///p")),
        *((url, "URL is") for url in ("zk://a:0/p", "zk://a:99999/p", "zk://a:b/p", "redis://a/p")),
        ("zk://a/p?leese=1", "only lease and timeout"),
        *((f"zk://a/p?lease={value}", "number of seconds") for value in ("", "0", "nan", "inf", "soon")),
    ],
)
def test_bad_urls(url, message):
    with pytest.raises(ValueError, match=message):
        parse_address(url)


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(ValueError, match=f"needs the folder {tmp_path}/absent"):
        list(hr.Loader(id_data(tmp_path, [1]), 1, coordinator=f"sqlite://{tmp_path}/absent/job.db"))


def test_a_file_that_is_no_database_is_left_alone(tmp_path, sqlite_url):
    (tmp_path / "job.db").write_text("my notes " * 100)
    with pytest.raises(hr.StateError, match=r"cannot use .*job\.db"):
        list(hr.Loader(id_data(tmp_path, [1]), 1, coordinator=sqlite_url))
    with pytest.raises(hr.StateError, match="cannot use"):
        reset_job(sqlite_url)
    assert (tmp_path / "job.db").read_text() == "my notes " * 100


def test_looking_for_a_job_makes_no_file(tmp_path, sqlite_url):
    with pytest.raises(hr.StateError, match="no job"):
        job_progress(sqlite_url)
    assert not reset_job(sqlite_url)
    assert not list(tmp_path.iterdir())


def test_a_missing_kazoo_names_the_extra(monkeypatch):
    class Absent:
        def find_spec(self, name, *_):
            if name == "kazoo":
                raise ModuleNotFoundError(name=name)

    for name in [name for name in sys.modules if name.partition(".")[0] == "kazoo"]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setattr(sys, "meta_path", [Absent(), *sys.meta_path])
    with socket.create_server(("127.0.0.1", 0)) as mute, pytest.raises(ImportError, match=r"\[zookeeper\]"):
        job_progress(f"zk://127.0.0.1:{mute.getsockname()[1]}/job")
