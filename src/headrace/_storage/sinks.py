"""Writing a file so that it appears under its name only when it is whole."""

import contextlib
import errno
import os
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterator
from types import TracebackType
from typing import Any, Self

from headrace._errors import UsageError
from headrace._storage.drafts import draft_path
from headrace._storage.locate import Locator
from headrace._storage.names import absolute
from headrace._storage.retry import DEFAULT_RETRY, Retry
from headrace._storage.store import Store, requests


class Sink(ABC):
    """Gathers bytes in a local draft, and holds no descriptor between calls.

    As a context manager, it commits at a normal exit and aborts at any other.
    """

    def __init__(self, path: str, draft: str) -> None:
        self.path = path  # fit for messages
        self.closed = False
        self.draft, self._written, self._sealed = draft, 0, False

    def write(self, data: Any) -> int:
        """Takes all of a contiguous buffer, which the caller may then reuse."""
        view = memoryview(data)
        if self._sealed:
            raise UsageError(f"{self.path} is already finished, so nothing more can be written to it.")
        with self._step(), open(os.open(self.draft, os.O_WRONLY | os.O_APPEND), "wb") as draft:
            draft.write(view)
        self._written += view.nbytes
        return view.nbytes

    def seal(self) -> None:
        """Ends the writing, and does what can be done of the commit without giving the file its name."""
        with self._step():
            if not self._sealed:
                self._sealed = True
                self._prepare()

    def commit(self) -> None:
        """Puts the file under its name, in place of any that is there. If that fails, it aborts."""
        self.seal()
        with self._step():
            self._publish()
        self.abort()

    def abort(self) -> None:
        """Leaves nothing behind, and any older file as it was. It does nothing after a commit or an abort."""
        self.closed = True
        with contextlib.suppress(FileNotFoundError):
            os.unlink(self.draft)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        if kind is None and not self.closed:
            self.commit()
        self.abort()

    @contextlib.contextmanager
    def _step(self) -> Iterator[None]:
        if self.closed:
            raise UsageError(f"{self.path} is already finished or given up, so nothing more can be written to it.")
        try:
            yield
        except BaseException:
            self.abort()
            raise

    def _prepare(self) -> None:  # noqa: B027
        pass

    @abstractmethod
    def _publish(self) -> None: ...


def open_sink(path: Any, filesystem: Any = None, retry: Retry = DEFAULT_RETRY) -> Sink:
    """Folders on the way to `path` are made."""
    store, key = Locator(filesystem, retry).locate(path)
    return _LocalSink(absolute(key)) if store is None else _RemoteSink(store, key)


def remove(path: Any, filesystem: Any = None) -> None:
    """Removes a file, if it is there."""
    store, key = Locator(filesystem).locate(path)
    with contextlib.suppress(FileNotFoundError):
        if store is None:
            os.unlink(os.path.expanduser(key))
        else:
            requests.call(lambda: store.persist(key, store.remove))


def _folder_error(path: str) -> OSError:
    return IsADirectoryError(errno.EISDIR, "A folder cannot be written as a file", path)


def _sync(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


class _LocalSink(Sink):
    def __init__(self, path: str) -> None:
        super().__init__(path, draft_path(path))
        if os.path.isdir(path):
            raise _folder_error(path)
        if os.path.exists(path) and not os.path.isfile(path):  # naming the draft would put a file in its place
            raise UsageError(f"{path} is not a regular file. Pipes and devices cannot be written to.")
        os.makedirs(os.path.dirname(path), exist_ok=True)
        open(self.draft, "xb").close()

    def _prepare(self) -> None:
        _sync(self.draft)

    def _publish(self) -> None:
        os.replace(self.draft, self.path)
        with contextlib.suppress(OSError):  # some file systems cannot sync a folder
            _sync(os.path.dirname(self.path))


class _RemoteSink(Sink):
    """It uploads only at the commit: an abort then has nothing to take back, and an upload can be retried."""

    def __init__(self, store: Store, key: str) -> None:
        if key.endswith("/"):
            raise _folder_error(store.name(key))
        descriptor, draft = tempfile.mkstemp(".draft", "headrace-")
        os.close(descriptor)
        super().__init__(store.name(key), draft)
        self._store, self._key = store, key

    def _publish(self) -> None:
        requests.call(self._upload)

    def _upload(self) -> None:
        with open(self.draft, "rb") as content:
            self._store.persist(self._key, self._store.upload, content, self._written)
