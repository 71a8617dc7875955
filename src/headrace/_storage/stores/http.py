"""Files on a web server. A key is a URL's path and query."""

import contextlib
import hashlib
import re
from collections.abc import Iterator
from email.utils import parsedate_to_datetime
from typing import IO, Any
from urllib.parse import unquote
from urllib.request import getproxies, proxy_bypass

import urllib3

from headrace._storage.files import StorageError, changed_error
from headrace._storage.retry import Retry, is_timeout
from headrace._storage.store import CONNECTIONS, Listing, Stamp, Store
from headrace._storage.urls import Url

_CONTENT_RANGE = re.compile(r"bytes (?:(\d+)-\d+|\*)/(\d+)")
_STEP = 256 << 10
_LARGEST_WITHOUT_RANGES = 16 << 20  # each read of such a file takes it from its start
_REDIRECTS_ONLY = urllib3.Retry(
    total=None,
    connect=False,
    read=False,
    other=0,
    status=0,
    redirect=10,
    raise_on_redirect=False,
    respect_retry_after_header=False,
)


class _StatusError(Exception):
    def __init__(self, response: Any) -> None:
        super().__init__(f"HTTP {response.status} {response.reason}")
        self.status = response.status


class HttpStore(Store):
    can_list = False
    checks_each_read = notices_silence = True

    def __init__(self, url: Url, retry: Retry) -> None:
        super().__init__(retry, url.secrets)
        self._origin, self._scheme, self._host = f"{url.scheme}://{url.host}", url.scheme, url.host
        self._headers = {"Accept-Encoding": "identity"}
        if url.user:
            self._headers |= urllib3.make_headers(basic_auth=unquote(url.user[:-1]))

    def name(self, key: str) -> str:
        return self._origin + self.split_query(key)[0]

    def identity(self, key: str) -> str:
        return self._origin + key  # a tag need not differ from one query to another

    def split_query(self, key: str) -> tuple[str, str]:
        path, mark, query = key.partition("?")
        return path, mark + query

    def _connect(self) -> urllib3.PoolManager:
        options: dict[str, Any] = {"maxsize": CONNECTIONS, "timeout": self.silence}
        proxy = getproxies().get(self._scheme)
        if not proxy or proxy_bypass(self._host):
            return urllib3.PoolManager(**options)
        proxy = proxy if "://" in proxy else f"http://{proxy}"
        user = urllib3.util.parse_url(proxy).auth
        return urllib3.ProxyManager(
            proxy, proxy_headers=urllib3.make_headers(proxy_basic_auth=user and unquote(user)), **options
        )

    @contextlib.contextmanager
    def _request(self, method: str, key: str, headers: dict[str, str], body: Any = None) -> Iterator[Any]:
        response = self.own("pool", self._connect).request(
            method,
            self._origin + key,
            body=body,
            headers=self._headers | headers,
            retries=_REDIRECTS_ONLY,
            redirect=body is None,
            preload_content=False,
            decode_content=False,
        )
        try:
            if response.status >= 300 and response.status != 416:
                raise _StatusError(response)
            yield response
        finally:
            if response.length_remaining is not None and response.length_remaining <= 1:
                response.drain_conn()
            else:
                response.close()
            response.release_conn()

    def stat(self, key: str) -> Stamp | None:
        # Not HEAD, which a signed URL does not allow.
        try:
            with self._request("GET", key, {"Range": "bytes=0-0"}) as response:
                stamp = self._stamp(key, response)
        except _StatusError as error:
            if error.status in (404, 410):
                return None
            raise
        if response.status == 200 and stamp.size > _LARGEST_WITHOUT_RANGES:
            raise StorageError(f"{self.name(key)}: the server does not serve byte ranges. Download the file first.")
        return stamp

    def _stamp(self, key: str, response: Any) -> Stamp:
        headers = response.headers
        if response.status == 200:
            size = headers.get("Content-Length")
        elif found := _CONTENT_RANGE.fullmatch(headers.get("Content-Range", "")):
            size = found[2]
        else:
            size = 0 if response.status == 416 else None
        if size is None:
            raise StorageError(f"{self.name(key)}: the server does not tell the file's size. Download it first.")
        if response.status == 416:
            return Stamp(int(size))
        try:
            time = parsedate_to_datetime(headers.get("Last-Modified")).timestamp()
        except (TypeError, ValueError):
            time = None
        return Stamp(int(size), time, headers.get("ETag"))

    def version(self, key: str, stamp: Stamp) -> str:
        """The name leaves out the query, which may be all that tells two files apart."""
        digest = hashlib.sha256(key.encode()).hexdigest()[:8]
        return super().version(key, stamp) + ("" if stamp.tag else f" {digest}")

    def list(self, folder: str, deep: bool) -> Listing | None:
        return None

    def fetch(self, key: str, offset: int, buffer: memoryview) -> int:
        with self._request("GET", key, {"Range": f"bytes={offset}-{offset + len(buffer) - 1}"}) as response:
            if response.status == 416 or not self._stamp(key, response).matches(self.pins[key]):
                raise changed_error(self.name(key))
            found = _CONTENT_RANGE.fullmatch(response.headers.get("Content-Range", ""))
            at = int(found[1]) - offset if found and response.status == 206 else -offset
            if at > 0:
                raise ValueError("the server sent another range than was asked for")
            try:
                while at < len(buffer) and (data := response.read1(min(len(buffer) - at, _STEP))):
                    if at + len(data) > 0:
                        buffer[max(at, 0) : at + len(data)] = data[max(-at, 0) :]
                    at += len(data)
            except urllib3.exceptions.HTTPError as error:
                if at <= 0 or is_timeout(error):  # the wait must count towards the deadline
                    raise
            return max(at, 0)

    def upload(self, key: str, content: IO[bytes], size: int) -> None:
        content.seek(0)
        with self._request("PUT", key, {"Content-Length": str(size)}, content):
            pass

    def remove(self, key: str) -> None:
        with self._request("DELETE", key, {}):
            pass
