"""From what `hr.dataset` is given to its files, through a folder's own description of them where there is one."""

import os
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from headrace._catalogs.folder import Folder, Lister
from headrace._catalogs.saved import saved_shards, saved_splits
from headrace._errors import CorruptDataError, NoFilesError, UsageError
from headrace._features.infer import Wanted
from headrace._sources.parts import ShardPart
from headrace._storage.files import File


class CatalogShards(NamedTuple):
    files: Sequence[File]
    wanted: Wanted
    parts: Sequence[ShardPart] = ()


def shards_of_split(
    given: list[Any], split: str, list_files: Lister, wanted: Wanted, *, allow_empty: bool
) -> CatalogShards:
    if not isinstance(split, str):
        raise TypeError(f'split must be text, such as "train" or "train[:90%]", not {split!r}.')
    if len(given) != 1:
        raise UsageError(f"split= takes one folder, not {len(given)} paths. Join several datasets with hr.mix.")
    if not isinstance(given[0], str | bytes | os.PathLike):
        raise UsageError(f"split= takes a folder, not a {type(given[0]).__name__}. Use .holdout to divide a table.")
    folder = Folder(given[0], list_files)
    if (splits := saved_splits(folder)) is not None:
        if split not in splits:
            raise UsageError(
                f"{folder} has no split {split!r}. It has {', '.join(map(repr, splits))}, each read whole."
            )
        return CatalogShards(folder.child(split).files(saved_shards(folder.child(split)) or []), wanted)
    from headrace._catalogs.tfds import open_split  # which imports hr.Image

    try:
        files, parts, wanted = open_split(folder, split, wanted)
    except CorruptDataError:
        if saved_shards(folder) is None:  # `save_to_disk` writes a dataset_info.json too
            raise
        raise UsageError(f"{folder} holds one saved dataset, which has no splits. Drop split=.") from None
    if not files and not allow_empty:
        raise NoFilesError(f"{folder}: the split {split!r} has no records. Pass allow_empty=True to accept that.")
    return CatalogShards(files, wanted, parts)


def shards_to_read(given: list[Any], found: Sequence[File], list_files: Lister, wanted: Wanted) -> CatalogShards:
    """`found` is what `given` expands to. Of a saved dataset, only its own shards are kept."""
    if not any(file.path.endswith(".arrow") for file in found):
        return CatalogShards(found, wanted)
    paths: list[Any] = []
    for folder in (Folder(path, list_files) for path in given):
        names = None if re.search(r"\.arrow$|[*?]", str(folder)) else saved_shards(folder)
        paths += [folder.given] if names is None else map(folder.path, names)
    return CatalogShards(found if paths == given else list_files(paths), wanted)
