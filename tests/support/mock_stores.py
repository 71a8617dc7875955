"""Small servers on loopback that serve a folder as GCS, the Hugging Face Hub or S3 would, with faults."""

import contextlib
import hashlib
import json
import re
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self, status, body=b"", headers=None):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response_only(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body * (self.command != "HEAD"))

    def download(self, data, headers):
        if asked := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", "")):
            first, last = int(asked[1]), min(int(asked[2] or len(data)), len(data) - 1)
            self.answer(206, data[first : last + 1], headers | {"Content-Range": f"bytes {first}-{last}/{len(data)}"})
        else:
            self.answer(200, data, headers)


@contextlib.contextmanager
def running(handler, **state):
    """Yields the server, whose attributes are `state`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        vars(server).update(state, handle_error=lambda *_: None)  # clients hang up once they have what they want
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def objects_in(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


class Gcs(Handler):
    """The server's `fault` is for requests that match `match`, for `seconds` from the first: a `status`, or a stall."""

    def do_GET(self):
        url, objects, fault = urlsplit(self.path), self.server.objects, self.server.fault
        query, name = dict(parse_qsl(url.query)), unquote(url.path.partition("/o/")[2])
        if fault and re.search(fault["match"], unquote(self.path)) and self.in_outage(fault):
            self.fail(fault["status"]) if "status" in fault else time.sleep(fault["seconds"])
        elif url.path.endswith("/b/bucket"):
            self.fail(403)  # as for anyone who may only read objects
        elif not name:
            names = [each for each in sorted(objects) if each.startswith(query.get("prefix", ""))]
            self.answer(200, {"items": [self.describe(each) for each in names]})
        elif name not in objects:
            self.fail(404)
        elif query.get("alt") == "media":
            encoding = {"Content-Encoding": "gzip"} if name.endswith("as-stored") else {}
            self.download(objects[name], {"x-goog-generation": "1", **encoding})
        else:
            self.answer(200, self.describe(name))

    def in_outage(self, fault):
        return time.monotonic() < fault.setdefault("end", time.monotonic() + fault["seconds"])

    def describe(self, name):
        size, made = str(len(self.server.objects[name])), "2025-01-01T00:00:00Z"
        fields = {"bucket": "bucket", "name": name, "size": size, "generation": "1", "updated": made}
        fields |= {"cacheControl": "public, no-transform"} if name.endswith("as-stored") else {}
        return fields | ({"contentEncoding": "gzip"} if name.startswith("encoded") else {})

    def fail(self, status):
        self.answer(status, {"error": {"code": status, "message": "as arranged"}})


class Hub(Handler):
    """One dataset, team/clicks. The server's `commits` holds the objects of each, and `calls` gets each API call."""

    def do_GET(self):
        path, commits = unquote(urlsplit(self.path).path), self.server.commits
        self.server.calls += [path] * path.startswith("/api/")
        route = re.fullmatch(r"(?:/api)?/datasets/team/clicks(?:/(revision|tree|resolve)/(\w+)/?(.*))?", path)
        if route is None:
            return self.answer(404, {}, {"X-Error-Code": "RepoNotFound"})
        kind, revision, name = route.groups()
        number = len(commits) - 1 if revision in (None, "main") else int(revision)
        if kind == "resolve":
            return self.download(commits[number][name], {})
        if kind != "tree":
            return self.answer(200, {"id": "team/clicks", "sha": f"{number:040d}"})
        entries, folder = {}, f"{name}/".lstrip("/")
        for key, data in commits[number].items():
            if key.startswith(folder):
                child, slash, _ = key.removeprefix(folder).partition("/")
                fields = {"size": len(data), "oid": hashlib.sha1(data).hexdigest()}
                entries[child] = {"type": "directory" if slash else "file", "path": folder + child, **fields}
        if not entries:
            return self.answer(404, {}, {"X-Error-Code": "EntryNotFound"})
        return self.answer(200, list(entries.values()))


class OneObject(Handler):
    """Serves the server's `data` under any name. Its `refuse(handler)` may give (status, body, headers) instead."""

    def do_GET(self):
        if refusal := self.server.refuse(self):
            self.answer(*refusal)
        else:
            self.download(self.server.data, {"ETag": '"1"'})

    do_HEAD = do_GET


def serve_gcs(folder, fault):
    """For a process of its own, since pyarrow's client makes some requests with the GIL held."""
    with running(Gcs, objects=objects_in(folder), fault=json.loads(fault)) as server:
        print(server.server_port, flush=True)
        sys.stdin.read()
