"""Tells which store a path is in. Clients are imported only when one is needed."""

import os
import sys
from collections.abc import Callable
from typing import Any, NamedTuple
from urllib.parse import unquote

from headrace._errors import UsageError
from headrace._extras import require
from headrace._storage.retry import DEFAULT_RETRY, Retry
from headrace._storage.store import Store
from headrace._storage.urls import WEB, Url, parse_url, redact

_BUCKET_SCHEMES = {"s3": "s3", "s3a": "s3", "s3n": "s3", "gs": "gs", "gcs": "gs"}
_HADOOP_SCHEMES = ("hdfs", "viewfs")


class StorePath(NamedTuple):
    store: Store | None  # None for this machine's own files
    key: str


class Locator:
    """Paths in the same store share one `Store`, and so its connections."""

    def __init__(self, filesystem: Any = None, retry: Retry = DEFAULT_RETRY) -> None:
        if not isinstance(retry, Retry):
            raise TypeError(f"retry must be an hr.Retry, not {retry!r}. For no retries, pass hr.Retry(deadline=0).")
        self._retry = retry
        self._filesystem, self._base = _unwrap(filesystem)
        self._stores: dict[str, Store] = {}

    def locate(self, path: Any) -> StorePath:
        text = os.fsdecode(path)
        url = parse_url(text)
        if self._filesystem is not None:
            return self._in_filesystem(text, url)
        return StorePath(None, text) if url is None else self._by_scheme(text, url)

    def _store(self, name: str, make: Callable[[], Store]) -> Store:
        return self._stores.get(name) or self._stores.setdefault(name, make())

    def _by_scheme(self, text: str, url: Url) -> StorePath:
        if url.scheme == "file":
            return _local(url)
        if url.scheme in (*WEB, *_BUCKET_SCHEMES) and not url.host:
            raise UsageError(f"{url} names no bucket or host.")
        if url.scheme in WEB:
            from headrace._storage.stores.http import HttpStore

            origin = url._replace(query="")
            return StorePath(self._store(origin.root, lambda: HttpStore(origin, self._retry)), url.path + url.query)
        if url.scheme in _BUCKET_SCHEMES or url.scheme in _HADOOP_SCHEMES:
            source = url._replace(scheme=_BUCKET_SCHEMES.get(url.scheme, url.scheme), path="")
            store = self._store(source.root, lambda: _arrow_store(source.scheme, source, self._retry))
            return StorePath(store, _arrow_key(url))
        core = require("fsspec.core", extra="fsspec", purpose=f"A {url.scheme}:// path")
        try:
            filesystem, key = core.url_to_fs(text)
        except (ValueError, OSError) as error:
            raise UsageError(f"{url} cannot be opened: {redact(str(error), url.secrets)}") from None
        store = self._store(str(id(filesystem)), lambda: _fsspec_store(filesystem, self._retry, url.secrets))
        return StorePath(store, key + "/" * (text.endswith("/") and not key.endswith("/")))

    def _in_filesystem(self, text: str, url: Url | None) -> StorePath:
        filesystem = self._filesystem
        if _is_a(filesystem, "fsspec", "AbstractFileSystem"):
            key = filesystem._strip_protocol(self._base + text)
            if _is_exactly(filesystem, "fsspec.implementations.local", "LocalFileSystem"):
                return StorePath(None, key)
            return StorePath(self._store("", lambda: _fsspec_store(filesystem, self._retry)), key)
        if filesystem.type_name == "local":
            if url is not None and url.scheme != "file":
                raise UsageError(f"{url} is not a local path, but filesystem= is a local file system.")
            return StorePath(None, self._base + text) if url is None else _local(url)
        key = text if url is None else _arrow_key(url)
        key = self._base + key.lstrip("/") if self._base else key
        return StorePath(self._store("", lambda: _arrow_store(filesystem.type_name, filesystem, self._retry)), key)


def _arrow_store(kind: str, source: Any, retry: Retry) -> Store:
    from headrace._storage.stores.arrow import ArrowStore
    from headrace._storage.stores.buckets import GcsStore, S3Store

    return {"s3": S3Store, "gs": GcsStore, "gcs": GcsStore}.get(kind, ArrowStore)(source, retry)


def _fsspec_store(filesystem: Any, retry: Retry, secrets: tuple[str, ...] = ()) -> Store:
    from headrace._storage.stores.fsspec import FsspecStore
    from headrace._storage.stores.hub import HubStore

    is_hub = _is_a(filesystem, "huggingface_hub.hf_file_system", "HfFileSystem")
    return (HubStore if is_hub else FsspecStore)(filesystem, retry, secrets)


def _local(url: Url) -> StorePath:
    if url.host not in ("", "localhost"):
        raise UsageError(f"{url} names a host. A local path has three slashes, as in file:///data/train.")
    return StorePath(None, unquote(url.path + url.query))


def _arrow_key(url: Url) -> str:
    return url.path if url.scheme in _HADOOP_SCHEMES else url.host + url.path


def _is_a(value: Any, module: str, name: str) -> bool:
    """An instance can only exist if its module is imported already."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _is_exactly(value: Any, module: str, name: str) -> bool:
    return type(value) is getattr(sys.modules.get(module), name, None)


def _unwrap(filesystem: Any) -> tuple[Any, str]:
    """The file system that does the work, and what goes before each path."""
    base = ""
    while _is_a(filesystem, "pyarrow.fs", "SubTreeFileSystem"):
        filesystem, base = filesystem.base_fs, filesystem.base_path + base.lstrip("/")
    if _is_a(getattr(filesystem, "handler", None), "pyarrow.fs", "FSSpecHandler"):
        filesystem = filesystem.handler.fs
    known = _is_a(filesystem, "pyarrow.fs", "FileSystem") or _is_a(filesystem, "fsspec", "AbstractFileSystem")
    if filesystem is not None and not known:
        raise TypeError(f"filesystem must be a pyarrow or fsspec file system, not a {type(filesystem).__name__}.")
    return filesystem, base
