"""Stores that fail for a while, stall, refuse, or limit their calls."""

import contextlib
import gzip
import json
import pickle
import socket
import ssl
import threading
import time
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from pathlib import Path

import fsspec
import numpy as np
import pytest
import trustme
from huggingface_hub import HfFileSystem
from pyarrow import fs
from support.mock_stores import Hub, OneObject, objects_in, running
from support.proxy import Fault
from support.s3 import s3_url, serving
from support.wire import ids_of, write_ids

import headrace as hr

IDS = {"id": hr.Fixed("int64")}
LONG_BEFORE_THE_CLIENT_GIVES_UP = 25  # seconds


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def one_object(tmp_path):
    data = (write_ids(tmp_path, [10]) / "part-00000").read_bytes()
    with running(OneObject, data=data, refuse=lambda request: None) as server:
        yield server


@contextlib.contextmanager
def gcs(folder, **fault):
    code = "import sys; sys.path[0] = sys.argv[1]; from support.mock_stores import serve_gcs; serve_gcs(*sys.argv[2:])"
    with serving(code, Path(__file__).parents[1], folder, json.dumps(fault)) as port:
        options = {"endpoint_override": f"127.0.0.1:{port}", "retry_time_limit": timedelta(seconds=0.01)}
        yield fs.GcsFileSystem(anonymous=True, scheme="http", **options)


def read(path, **options):
    return ids_of(hr.Loader(hr.dataset(path, IDS, **options), 4))


@contextlib.contextmanager
def giving_up():
    began = time.monotonic()
    with pytest.raises(OSError, match="gave up after"):
        yield
    assert time.monotonic() - began < LONG_BEFORE_THE_CLIENT_GIVES_UP


@pytest.fixture
def months(tmp_path):
    for month in range(3):
        hr.write(tmp_path / f"clicks/2025-0{month + 1}/part-0", [{"id": 2 * month}, {"id": 2 * month + 1}])
    return tmp_path


@pytest.mark.parametrize(
    ("path", "failing"),
    [
        ("bucket/clicks/2025-*/part-*", "prefix=clicks/2025-02/"),
        ("bucket/clicks", "prefix=clicks"),
        ("bucket/clicks", "alt=media"),
        ("bucket/clicks", "/o/clicks/2025-02/part-0(?!.*media)"),
    ],
)
def test_an_outage_of_gcs_loses_nothing(months, path, failing):
    with gcs(months, match=failing, status=503, seconds=1.5) as client:
        assert read(path, filesystem=client) == list(range(6))


@pytest.mark.parametrize("failing", ["prefix=clicks/2025-02/", "alt=media"])
def test_a_refusal_by_gcs_is_not_taken_for_a_missing_folder(months, failing):
    with gcs(months, match=failing, status=403, seconds=600) as client, pytest.raises(PermissionError, match="2025-0"):
        read("bucket/clicks/2025-*/part-*", filesystem=client, allow_empty=True)


def test_the_root_of_a_gcs_bucket_needs_no_more_rights_than_its_objects(months):
    with gcs(months) as client:
        assert read("bucket", filesystem=client) == read("bucket/*/*/part-0", filesystem=client) == list(range(6))
        with pytest.raises(FileNotFoundError, match="no such file or folder"):
            read("bucket/absent", filesystem=client)


def test_an_object_that_gcs_would_inflate_is_named_for_it(tmp_path):
    for name in ("encoded", "encoded-as-stored"):
        (tmp_path / name).write_bytes(gzip.compress((write_ids(tmp_path, [10]) / "part-00000").read_bytes()))
    with gcs(tmp_path) as client:
        with pytest.raises(OSError, match=r"Content-Encoding: gzip.* update gs://bucket/encoded --clear-content"):
            read("bucket/encoded", filesystem=client, on_corrupt="skip")
        assert read("bucket/encoded-as-stored", filesystem=client) == list(range(10))


@pytest.mark.parametrize("failing", ["prefix=clicks", "alt=media"])
def test_the_deadline_holds_when_gcs_stalls(months, failing):
    with gcs(months, match=failing, seconds=600) as client, giving_up():
        read("bucket/clicks/", filesystem=client, retry=hr.Retry(deadline=1))


@pytest.mark.parametrize(("remote", "stalls"), [("s3", "reads"), ("s3", "all"), ("http", "reads")], indirect=["remote"])
def test_the_deadline_holds_when_a_server_stalls(remote, tmp_path, stalls):
    keys, never = remote.upload(write_ids(tmp_path, [10])), threading.Event()

    def fault(request):
        return Fault(until=never) if stalls == "all" or (request.reads and request.range != (0, 1)) else None

    remote.proxy.fault = fault
    with giving_up():
        list(hr.Loader(remote.dataset("" if stalls == "all" else keys, retry=hr.Retry(deadline=1)), 4))


def test_a_stalled_fsspec_call_is_left_behind_and_does_no_harm_later(memory_url, monkeypatch):
    def stall_once(self, path, start, end):
        monkeypatch.undo()
        released.wait()
        return bytes(end - start)

    hr.write(f"{memory_url}/part", [{"id": id} for id in range(10)])
    released, data = threading.Event(), hr.dataset(memory_url, IDS, retry=hr.Retry(deadline=1))
    monkeypatch.setattr(type(fsspec.filesystem("memory")), "cat_file", stall_once)
    assert ids_of(hr.Loader(data, 4)) == list(range(10))
    released.set()
    assert ids_of(hr.Loader(data, 4)) == list(range(10))


def test_a_listing_may_outlast_the_deadline_while_the_store_answers(remote):
    for index in range(60):
        remote.bucket.put(f"top/{index}", b"x")

    def slow_pages(request):
        if "continuation-token" not in request.target:
            return None
        threading.Timer(2, (page := threading.Event()).set).start()
        return Fault(until=page)

    remote.proxy.fault = slow_pages
    assert len(remote.dataset("top/", retry=hr.Retry(deadline=1, attempts=1)).files) == 60


@pytest.mark.parametrize("refused", [("GET", "HEAD"), ("GET",)])
def test_an_expired_token_is_a_refusal(one_object, refused, monkeypatch):
    monkeypatch.setattr("headrace._native.allocate", lambda size: np.full(size, ord("<"), np.uint8))  # as if reused
    body = b"<Error><Code>ExpiredToken</Code><Message>The provided token has expired.</Message></Error>"
    one_object.refuse = lambda request: request.command in refused and (400, body)
    with pytest.raises(PermissionError, match=r"refused access.*ExpiredToken"):
        read(s3_url("bucket/part", one_object.server_port))


def test_azures_403_is_a_refusal(one_object):
    one_object.refuse = lambda request: (403, b"", {"x-ms-error-code": "AuthorizationFailure"})
    address = f"127.0.0.1:{one_object.server_port}"
    places = {
        f"{kind}_storage_{name}": value
        for kind in ("blob", "dfs")
        for name, value in (("authority", address), ("scheme", "http"))
    }
    client = fs.AzureFileSystem("account", account_key="a2V5", **places)
    with pytest.raises(PermissionError, match="container/part: the store refused access"):
        read("container/part", filesystem=client, retry=hr.Retry(attempts=2))


def test_a_wrong_clock_is_set_right(one_object):
    def refuse(request):
        now = datetime.now(UTC) + timedelta(hours=1)
        signed = datetime.strptime(request.headers["x-amz-date"], "%Y%m%dT%H%M%S%z")
        body = b"<Error><Code>RequestTimeTooSkewed</Code></Error>"
        return abs(now - signed) > timedelta(minutes=15) and (403, body, {"Date": format_datetime(now, usegmt=True)})

    one_object.refuse = refuse
    assert read(s3_url("bucket/part", one_object.server_port)) == list(range(10))


def test_an_s3_clients_tls_options_are_kept(one_object):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    trustme.CA().issue_cert("127.0.0.1").configure_cert(context)
    one_object.get_request = lambda: (context.wrap_socket(one_object.socket.accept()[0], server_side=True), ("", 0))
    url = s3_url("bucket/part", one_object.server_port).replace("scheme=http", "scheme=https")
    with pytest.raises(OSError, match=r"cannot succeed .*curlCode: 60"):
        read(url)
    client, path = fs.FileSystem.from_uri(url := f"{url}&tls_verify_certificates=false")
    assert read(url) == read(path, filesystem=client) == list(range(10))


def test_a_proxy_may_be_given_without_a_scheme(one_object, monkeypatch):
    monkeypatch.setenv("http_proxy", f"127.0.0.1:{one_object.server_port}")
    monkeypatch.setenv("no_proxy", "example.invalid")
    with socket.socket() as closed:  # so only the proxy can answer
        closed.bind(("127.0.0.1", 0))
        assert read(f"http://127.0.0.1:{closed.getsockname()[1]}/part", retry=hr.Retry(deadline=0)) == list(range(10))


@pytest.mark.parametrize("path", ["", "/data/*/part-*", "@main/data"])
def test_the_hub_is_read_at_one_commit_with_a_few_calls_for_each_folder(tmp_path, monkeypatch, path):
    monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
    for folder in "ab":
        write_ids(tmp_path / "data" / folder, [2] * 20)
    objects = objects_in(tmp_path)
    with running(Hub, commits=[objects], calls=[]) as hub:
        client = HfFileSystem(endpoint=f"http://127.0.0.1:{hub.server_port}", token=False)
        data = hr.dataset(f"hf://datasets/team/clicks{path}", IDS, filesystem=client)
        assert data.files[0].endswith("/data/a/part-00000") and "0000000" not in data.files[0]
        hub.commits.append({key: value[::-1] for key, value in objects.items()})
        for each in (data, pickle.loads(pickle.dumps(data))):
            assert ids_of(hr.Loader(each, 4)) == [*range(40)] * 2
        assert len(hub.calls) <= 10
        with pytest.raises(hr.CorruptDataError):
            hr.dataset(f"hf://datasets/team/clicks{path}", IDS, filesystem=client).load()
        with pytest.raises(FileNotFoundError, match="no such file or folder"):
            hr.dataset("hf://datasets/team/absent", filesystem=client)
