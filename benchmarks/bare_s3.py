"""A read-only S3 server over a local folder, on loopback: FOLDER DELAY_SECONDS.

It answers each request after the delay, and straight from the page cache. moto spends so long on each request that
an added delay would hide behind it. It prints its port, and for each line of standard input the requests since the
last. It ends when that does.
"""

import json
import os
import re
import sys
import threading
import time
from collections import Counter
from datetime import UTC, datetime
from email.utils import formatdate
from pathlib import Path
from socketserver import StreamRequestHandler, ThreadingTCPServer
from urllib.parse import parse_qs, unquote


class Server(ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 512

    def __init__(self, root: Path, delay: float) -> None:
        super().__init__(("127.0.0.1", 0), Connection)
        self.root, self.delay = root, delay
        self.methods: list[str] = []


class Connection(StreamRequestHandler):
    disable_nagle_algorithm = True
    server: Server

    def handle(self) -> None:
        try:
            while head := b"".join(iter(lambda: self.rfile.readline().strip(b"\r\n") + b"\n", b"\n")).decode():
                time.sleep(self.server.delay)
                self.answer(head)
        except ConnectionError:
            pass

    def answer(self, head: str) -> None:
        method, target, _ = head.split(" ", 2)
        self.server.methods.append(method)
        name, _, query = target.partition("?")
        path = self.server.root / unquote(name).lstrip("/")
        if "list-type" in query:
            body = listing(path, parse_qs(query).get("prefix", [""])[0])
            self.send_head(200, len(body))
            self.wfile.write(body)
        elif not path.is_file():
            self.send_head(404, 0)
        else:
            status, bounds = path.stat(), re.search(r"(?i)^range: bytes=(\d+)-(\d+)", head, re.M)
            start, stop = (int(bounds[1]), int(bounds[2]) + 1) if bounds else (0, status.st_size)
            self.send_head(
                206 if bounds else 200,
                stop - start,
                f"Content-Range: bytes {start}-{stop - 1}/{status.st_size}",
                f'ETag: "{status.st_mtime_ns}"',
                f"Last-Modified: {formatdate(int(status.st_mtime), usegmt=True)}",
            )
            with path.open("rb", 0) as file:
                while method == "GET" and start < stop:
                    start += os.sendfile(self.connection.fileno(), file.fileno(), start, stop - start)

    def send_head(self, status: int, length: int, *lines: str) -> None:
        self.wfile.write("\r\n".join([f"HTTP/1.1 {status} -", f"Content-Length: {length}", *lines, "\r\n"]).encode())


def listing(bucket: Path, prefix: str) -> bytes:
    entries = (
        f"<Contents><Key>{path.relative_to(bucket)}</Key><Size>{path.stat().st_size}</Size><LastModified>"
        f"{datetime.fromtimestamp(int(path.stat().st_mtime), UTC):%Y-%m-%dT%H:%M:%SZ}</LastModified></Contents>"
        for path in sorted((bucket / prefix).iterdir())
    )
    return f"<ListBucketResult><IsTruncated>false</IsTruncated>{''.join(entries)}</ListBucketResult>".encode()


if __name__ == "__main__":
    server = Server(Path(sys.argv[1]), float(sys.argv[2]))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print(server.server_address[1], flush=True)
    for _ in sys.stdin:
        print(json.dumps(Counter(server.methods)), flush=True)
        server.methods.clear()
