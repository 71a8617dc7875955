import uuid
import warnings
from pathlib import Path

import fsspec
import pytest
from pyarrow import fs
from support.gcs import gcs_server, gcs_url
from support.proxy import Proxy
from support.s3 import Bucket, s3_filesystem, s3_server, s3_url

import headrace as hr
from headrace._storage.sinks import open_sink


@pytest.fixture(scope="session")
def s3_port():
    with s3_server(keys_per_page=20) as port:
        yield port


class Remote:
    """A bucket behind a proxy, reached through one of the clients."""

    def __init__(self, client, bucket, proxy):
        self.client, self.bucket, self.proxy = client, bucket, proxy
        self.filesystem = s3_filesystem(proxy.port) if client == "filesystem" else None

    def path(self, key):
        path = f"{self.bucket.name}/{key}"
        if self.client == "http":
            return f"http://127.0.0.1:{self.proxy.port}/{path}"
        return path if self.filesystem else s3_url(path, self.proxy.port)

    def dataset(self, keys, features=None, **options):
        paths = self.path(keys) if isinstance(keys, str) else list(map(self.path, keys))
        options.setdefault("retry", hr.Retry(deadline=60, first_delay=0.001, max_delay=0.01))
        return hr.dataset(paths, features or {"id": hr.Fixed("int64")}, filesystem=self.filesystem, **options)

    def upload(self, folder):
        self.bucket.put_folder(folder)
        return sorted(path.name for path in folder.iterdir())


@pytest.fixture
def remote(request, s3_port, monkeypatch):
    """Parametrize it indirectly with "s3" (the default), "filesystem" or "http"."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with Proxy(s3_port) as proxy:
        yield Remote(getattr(request, "param", "s3"), Bucket(s3_port), proxy)


@pytest.fixture
def memory_url():
    """A new folder in fsspec's file system in memory."""
    url, filesystem = f"memory://{uuid.uuid4().hex}", fsspec.filesystem("memory")
    filesystem.mkdir(url)
    yield url
    filesystem.rm(url, recursive=True)


@pytest.fixture(scope="session")
def gcs_port():
    with gcs_server() as port:
        yield port


@pytest.fixture
def gcs_path(gcs_port, monkeypatch):
    """A function from a key to its URL, in a new folder."""
    monkeypatch.setenv("GCE_METADATA_ROOT", f"127.0.0.1:{gcs_port}")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    folder = uuid.uuid4().hex
    return lambda key: gcs_url(f"{folder}/{key}", gcs_port)


class Tree:
    def __init__(self, put, path, filesystem=None):
        self._put, self._path, self._filesystem = put, path, filesystem

    def add(self, *names, data=b"x"):
        for name in names:
            self._put(f"top/{name}", data)

    def upload(self, folder):
        for path in filter(Path.is_file, folder.rglob("*")):
            self.add(path.relative_to(folder), data=path.read_bytes())

    def dataset(self, paths, **options):
        given = self._path(f"top/{paths}") if isinstance(paths, str) else [self._path(f"top/{each}") for each in paths]
        return hr.dataset(given, filesystem=self._filesystem, **options)

    def files(self, paths, **options):
        return [file.rpartition("top/")[2] for file in self.dataset(paths, **options).files]

    def said(self, paths, **options):
        """The warnings of a listing."""
        with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
            self.dataset(paths, **options)
        return [str(each.message) for each in caught]


@pytest.fixture(params=["disk", "s3", "gcs", "fsspec", "pyarrow"])
def tree(request, tmp_path):
    def put_on_disk(key, data):
        (tmp_path / key).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / key).write_bytes(data)

    def put_in_mock(key, data):
        mock.create_dir(key.rpartition("/")[0])
        with mock.open_output_stream(key) as stream:
            stream.write(data)

    def put_in_gcs(key, data):
        with open_sink(path(key)) as sink:
            sink.write(data)

    if request.param == "gcs":
        return Tree(put_in_gcs, path := request.getfixturevalue("gcs_path"))
    if request.param == "s3":
        remote = request.getfixturevalue("remote")
        return Tree(remote.bucket.put, remote.path)
    if request.param == "fsspec":
        root = request.getfixturevalue("memory_url")
        return Tree(lambda key, data: fsspec.filesystem("memory").pipe(f"{root}/{key}", data), f"{root}/{{}}".format)
    if request.param == "pyarrow":
        mock = fs._MockFileSystem()  # pyarrow's file system in memory, which has real folders, as HDFS does
        return Tree(put_in_mock, str, mock)
    return Tree(put_on_disk, f"{tmp_path}/{{}}".format)
