"""The Hugging Face Hub, which allows few API calls.

A repository is read at the commit that it had when it was listed. Nothing in a commit changes, so the client's one
listing of each folder serves all reads.
"""

from typing import Any

from headrace._storage.retry import Retry
from headrace._storage.store import Listing, Stamp
from headrace._storage.stores.fsspec import FsspecStore
from headrace._workers.threads import ProcessLock


class HubStore(FsspecStore):
    def __init__(self, filesystem: Any, retry: Retry, secrets: tuple[str, ...] = ()) -> None:
        super().__init__(filesystem, retry, secrets)
        self._commits: dict[str, str] = {}  # from a repository's root to the root of its commit
        self._asking = ProcessLock()  # or each thread would make the same calls for itself

    def _roots(self, key: str) -> tuple[str, str]:
        """The start of `key` that names a repository, and what names its commit."""
        if self._may_change(key):
            return "", ""
        with self._asking, self._client() as client:
            place = client.resolve_path(key)
            root = key.rstrip("/").removesuffix(place.path_in_repo).rstrip("/")
            if root not in self._commits:
                commit = _commit_of(client, place)
                self._commits[root] = f"{root.partition('@')[0]}@{commit}" if commit else root
            return root, self._commits[root]

    def _at_commit(self, key: str) -> str:
        root, commit = self._roots(key)
        return commit + key.removeprefix(root)

    def _may_change(self, key: str) -> bool:
        return key.startswith("buckets/")  # which have no commits

    def _cat(self, client: Any, key: str, start: int, stop: int) -> bytes:
        with client.open(self._at_commit(key), "rb", cache_type="none") as file:  # or it would read 5 MiB ahead
            file.seek(start)
            return file.read(stop - start)  # type: ignore[no-any-return]

    def stat(self, key: str) -> Stamp | None:
        try:
            with self._asking:
                return super().stat(self._at_commit(key))
        except FileNotFoundError:
            return None

    def list(self, folder: str, deep: bool) -> Listing | None:
        try:
            root, commit = self._roots(folder)
        except FileNotFoundError:
            return None
        listing = super().list(self._at_commit(folder), deep)
        return listing and {root + key.removeprefix(commit): stamp for key, stamp in listing.items()}


def _commit_of(client: Any, place: Any) -> str | None:
    from huggingface_hub import HfApi

    api = HfApi(endpoint=client.endpoint, token=client.token)
    return api.repo_info(place.repo_id, repo_type=place.repo_type, revision=place.revision).sha
