"""Writing to each kind of store and reading it back, and what is particular to web servers and fsspec."""

import os
import random
import ssl
import threading
import time
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from zipfile import ZipFile

import fsspec
import numpy as np
import pytest
import trustme
from pyarrow import fs
from support.proxy import Fault
from support.wire import frame, ids_of, write_ids

import headrace as hr
from headrace._storage.listing import list_files
from headrace._storage.sinks import open_sink

QUICK = hr.Retry(attempts=3, first_delay=0)


@pytest.fixture(params=["s3", "gcs", "fsspec", "pyarrow"])
def store(request):
    """A function from a key to its path, and the file system to pass."""
    match request.param:
        case "s3":
            return request.getfixturevalue("remote").path, None
        case "gcs":
            return request.getfixturevalue("gcs_path"), None
        case "fsspec":
            return f"{request.getfixturevalue('memory_url')}/{{}}".format, None
    return str, fs._MockFileSystem()


def noise(rows, seed=0):
    return {"id": np.arange(rows), "noise": np.random.default_rng(seed).random((rows, 100), np.float32)}


@pytest.mark.parametrize("name", ["train.tfrecord", "train.tfrecord.gz", "train.parquet"])
def test_what_is_written_is_read_back(store, name):
    path, filesystem = store
    batch = noise(2000)
    hr.write(path(f"out/{name}"), batch, shards=2, filesystem=filesystem)
    data = hr.dataset(path("out"), {"id": hr.Fixed("int64"), "noise": hr.Fixed("float32", 100)}, filesystem=filesystem)
    assert [file.rpartition("out/")[2] for file in data.files] == [
        name.replace("train", f"train-0000{index}-of-00002") for index in range(2)
    ]
    assert np.array_equal(data.load()["noise"], batch["noise"])
    assert sorted(ids_of(hr.Loader(data, 100, shuffle=hr.Shuffle(interleave=2)))) == list(range(2000))


def test_a_listed_file_knows_when_it_was_written(store, tmp_path):
    path, filesystem = store
    hr.write(path("out/part"), noise(3), filesystem=filesystem)
    [file] = list_files(path("out"), filesystem=filesystem)
    assert filesystem is not None or abs(file.modified - time.time_ns()) < 600e9  # the mock's clock stands still
    os.utime(hr.write(tmp_path / "part", noise(3))[0], ns=(0, 10**18 + 1))
    assert list_files(tmp_path)[0].modified == 10**18 + 1


def test_a_path_to_write_may_hold_brackets(store):
    path, filesystem = store
    paths = hr.write(path("run[1]/part[2]"), noise(3), filesystem=filesystem)
    assert ids_of(hr.Loader(hr.dataset(paths, filesystem=filesystem), 4)) == [0, 1, 2]


@pytest.mark.parametrize("store", ["fsspec", "pyarrow"], indirect=True)
def test_a_file_is_not_lost_in_a_folder_of_its_name(store):
    path, filesystem = store
    hr.write(path("top/out/old"), noise(3), filesystem=filesystem)
    with pytest.raises(OSError, match="end the path with a slash"):
        hr.write(path("top/out"), noise(3), filesystem=filesystem)


def test_an_object_written_again_is_an_error_for_the_dataset_that_listed_it(store):
    path, filesystem = store
    hr.write(path("out/part"), noise(1000), filesystem=filesystem)
    data = hr.dataset(path("out"), filesystem=filesystem, on_corrupt="skip")
    assert len(ids_of(hr.Loader(data, 100))) == 1000
    hr.write(path("out/part"), noise(1001, seed=1), filesystem=filesystem)
    with pytest.raises(OSError, match=r"changed after .*out/part"):
        list(hr.Loader(data, 100))
    assert hr.dataset(path("out"), filesystem=filesystem).count() == 1001


def test_a_failed_write_leaves_the_older_shards_and_strays_are_refused(store):
    def failing():
        yield noise(50)
        raise ZeroDivisionError

    path, filesystem = store
    hr.write(path("out/"), noise(10), shards=2, filesystem=filesystem)
    with pytest.raises(ZeroDivisionError):
        hr.write(path("out/"), failing(), shards=2, filesystem=filesystem)
    with pytest.raises(ValueError, match="another number of shards"):
        hr.write(path("out/"), noise(10), shards=3, filesystem=filesystem)
    assert ids_of(hr.Loader(hr.dataset(path("out"), filesystem=filesystem), 4)) == list(range(10))


@pytest.mark.parametrize("remote", ["filesystem", "http"], indirect=True)
def test_an_upload_outlasts_failures(remote):
    data = random.Random(0).randbytes(12 << 20 if remote.client == "filesystem" else 1000)  # two parts, on S3
    faults = iter([Fault(status=503), None, Fault(drop=True), None, Fault(status=500)])
    remote.proxy.fault = lambda request: next(faults, None)
    with open_sink(remote.path("part"), remote.filesystem, hr.Retry(first_delay=0)) as sink:
        sink.write(data)
        assert remote.proxy.requests == []
    assert remote.bucket.get("part") == data


def test_an_upload_that_loses_a_part_stores_nothing(remote, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    remote.bucket.put("part", b"older")
    remote.proxy.fault = lambda request: Fault(status=403) if "partNumber=2" in request.target else None
    with pytest.raises(PermissionError, match="/part: the store refused"), open_sink(remote.path("part")) as sink:
        sink.write(bytes(12 << 20))
    assert remote.bucket.get("part") == b"older"
    assert list(tmp_path.iterdir()) == []


def test_a_set_of_shards_is_taken_back_if_one_is_refused(remote):
    remote.proxy.fault = lambda request: Fault(status=403) if "part-00001" in request.target else None
    with pytest.raises(PermissionError, match="part-00001") as raised:
        hr.write(remote.path("out/"), noise(10), shards=2)
    assert "dummy" not in str(raised.value)
    assert any(request.method in ("PUT", "POST") and "-00000" in request.target for request in remote.proxy.requests)
    assert remote.bucket.get("out/part-00000-of-00002.tfrecord") is None


class PlainHandler(SimpleHTTPRequestHandler):
    """Serves no ranges and no tags."""

    def do_GET(self):
        if not self.path.startswith("/moved/"):
            return super().do_GET()
        self.send_response(302)
        self.send_header("Location", self.path.removeprefix("/moved"))
        return self.end_headers()

    def log_message(self, *arguments):
        pass


@pytest.fixture
def web(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(PlainHandler, directory=tmp_path)) as server:
        server.handle_error = lambda *_: None
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def test_a_web_server_without_ranges(web, tmp_path):
    root = f"http://127.0.0.1:{web.server_port}"
    hr.write(tmp_path / "train@2", noise(2000))
    for url in (f"{root}/train@2", f"{root}/moved/train@2?token=1"):
        assert ids_of(hr.Loader(hr.dataset(url), 100)) == list(range(2000))
    with pytest.raises(FileNotFoundError, match="cannot be listed"):
        hr.dataset(f"{root}/train-*")
    os.truncate(tmp_path / "train-00000-of-00002", 20 << 20)
    with pytest.raises(OSError, match="does not serve byte ranges"):
        hr.dataset(f"{root}/train@2")


def test_https_needs_a_certificate_that_is_trusted(web, tmp_path, monkeypatch):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    web.get_request = lambda: (context.wrap_socket(web.socket.accept()[0], server_side=True), ("127.0.0.1", 0))
    write_ids(tmp_path, [10])
    url = f"https://127.0.0.1:{web.server_port}/part-00000"
    with pytest.raises(OSError, match=r"cannot succeed .*CERTIFICATE_VERIFY_FAILED"):
        hr.dataset(url)
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))
    assert ids_of(hr.Loader(hr.dataset(url), 4)) == list(range(10))


def test_files_inside_an_archive_are_read_through_fsspec(tmp_path):
    with ZipFile(tmp_path / "all.zip", "w") as archive:
        for path in write_ids(tmp_path / "data", [300, 300], filler=1000).iterdir():
            archive.write(path, f"shards/{path.name}")
    filesystem = fsspec.filesystem("zip", fo=str(tmp_path / "all.zip"))
    for data in (
        hr.dataset(f"zip://shards::{tmp_path}/all.zip"),
        hr.dataset("shards", filesystem=filesystem),
        hr.dataset("shards/*", filesystem=fs.PyFileSystem(fs.FSSpecHandler(filesystem))),
    ):
        assert sorted(ids_of(hr.Loader(data, 50, shuffle=True))) == list(range(600))


def test_a_count_is_not_reused_for_another_file_of_that_name_and_size(tmp_path):
    for count in (1, 2):
        with ZipFile(tmp_path / f"{count}.zip", "w") as archive:
            archive.writestr("part", frame(bytes(200 // count - 16)) * count)
        assert hr.dataset(f"zip://part::{tmp_path}/{count}.zip").count() == count


@pytest.mark.parametrize(("error", "tries"), [(TimeoutError, 3), (PermissionError, 1), (ValueError, 1)])
def test_an_fsspec_failure_is_retried_only_if_it_may_pass(memory_url, monkeypatch, error, tries):
    def fail(*arguments, **options):
        calls.append(arguments)
        raise error("injected")

    hr.write(f"{memory_url}/part", noise(10))
    data, calls = hr.dataset(memory_url, retry=QUICK), []
    monkeypatch.setattr(type(fsspec.filesystem("memory")), "cat_file", fail)
    with pytest.raises(hr.HeadraceError, match=r"/part: .*injected"):
        data.count()
    assert len(calls) == tries
