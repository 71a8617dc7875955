"""One split of a TFDS folder: its shards, how many records each holds, and their specs."""

import os
import warnings
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from headrace._catalogs.folder import Folder
from headrace._catalogs.splits import select
from headrace._catalogs.tfds_specs import choose_specs
from headrace._errors import CorruptDataError, NoFilesError, UsageError
from headrace._features.infer import Wanted
from headrace._sources.parts import ShardPart
from headrace._storage.files import File
from headrace._types import Json

_INFO = "dataset_info.json"
_TEMPLATE = "{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_X_OF_Y}"
_FRAMING = 16  # of a TFRecord


class TfdsSplit(NamedTuple):
    files: Sequence[File]
    parts: list[ShardPart]
    wanted: Wanted


def open_split(folder: Folder, split: str, wanted: Wanted) -> TfdsSplit:
    folder, info = _find_info(folder)
    try:
        splits = {each["name"]: each for each in info["splits"]}
        lengths = {name: list(map(int, each.get("shardLengths", ()))) for name, each in splits.items()}
        if "tfrecord" not in [format := info.get("fileFormat", "tfrecord"), *info.get("alternativeFileFormats", ())]:
            raise UsageError(f'{folder} is stored as {format}. Prepare it with file_format="tfrecord" to read it.')
        if old := [name for name, each in splits.items() if not lengths[name] and each.get("numShards")]:
            raise UsageError(f"{folder} is too old to say how long the shards of {old[0]!r} are. Use pattern=.")
        chosen = select(split, lengths, str(folder))
        names = [_shard_name(info["name"], splits[name], shard) for name, shard, _ in chosen]
    except (KeyError, TypeError, AttributeError) as error:
        raise CorruptDataError(f"{folder}: its {_INFO} is not one of TFDS ({error!r}).", path=str(folder)) from None
    files = folder.files(names)
    sizes: defaultdict[str, dict[int, int]] = defaultdict(dict)
    for (name, shard, _), file in zip(chosen, files, strict=True):
        sizes[name][shard] = file.size
    trusted = {name for name in sizes if _sizes_agree(splits[name], lengths[name], sizes[name], folder)}
    parts = [ShardPart(records, lengths[name][shard], name in trusted) for name, shard, records in chosen]
    if wanted is None or isinstance(wanted, list):
        wanted = choose_specs(folder.load("features.json"), wanted, str(folder))
    return TfdsSplit(files, parts, wanted)


def _find_info(folder: Folder) -> tuple[Folder, Json]:
    """The folder may also be that of the dataset's name, if it holds one version."""
    if (info := folder.load(_INFO)) is not None:
        return folder, info
    for depth in (1, 2):
        try:
            found = [file.path.split("/")[-1 - depth : -1] for file in folder.files(["*/" * depth + _INFO])]
        except (NoFilesError, UsageError):  # a web server cannot be listed
            continue
        if len(found) > 1:
            raise UsageError(f"{folder} holds {', '.join(map('/'.join, found[:8]))}. Pass the folder of one of them.")
        return _find_info(folder.child(os.path.join(*found[0])))
    raise NoFilesError(f"{folder} has no {_INFO}, so split= does not apply. Choose files with pattern= or a glob.")


def _shard_name(dataset: str, split: Json, shard: int) -> str:
    count = len(split["shardLengths"])
    digits = max(len(str(count)), 5)
    index, total = f"{shard:0{digits}}", f"{count:0{digits}}"
    values = {"DATASET": dataset, "SPLIT": split["name"], "FILEFORMAT": "tfrecord", "SHARD_INDEX": index}
    name: str = split.get("filepathTemplate") or _TEMPLATE
    for variable, value in (values | {"NUM_SHARDS": total, "SHARD_X_OF_Y": f"{index}-of-{total}"}).items():
        name = name.replace(f"{{{variable}}}", value)
    return name


def _sizes_agree(split: Json, lengths: list[int], sizes: dict[int, int], folder: Folder) -> bool:
    """Whether the shards are those that were counted, as far as the size of a whole split can tell."""
    stated, found = int(split.get("numBytes", 0)), sum(sizes.values())
    if not stated or len(sizes) < sum(map(bool, lengths)) or found in (stated, stated + _FRAMING * sum(lengths)):
        return True
    warnings.warn(
        f"{folder}: the shards of {split['name']!r} have {found:,} bytes, but {_INFO} says "
        f"{stated + _FRAMING * sum(lengths):,}. They may be cut short, or from another version.",
        stacklevel=5,
    )
    return False
