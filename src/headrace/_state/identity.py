"""A small description of a loader's data and options, and the words for how two of them differ."""

import hashlib
import operator
import os
from collections.abc import Sequence
from itertools import pairwise, takewhile

import numpy as np

from headrace._records.source import Source
from headrace._types import Json

_GROUPS, _DIGITS = 64, 8


def _digest(text: str) -> str:
    return hashlib.blake2b(os.fsencode(text), digest_size=_DIGITS // 2).hexdigest()


def _group_bounds(count: int) -> list[int]:
    groups = min(count, _GROUPS)
    return [count * index // max(groups, 1) for index in range(groups + 1)]


def describe_source(source: Source) -> Json:
    """It leaves out the folder and the times, so that data may be copied or mounted elsewhere."""
    table = source.shards()
    first, last = min(table.names, default=""), max(table.names, default="")
    alike = len(list(takewhile(bool, map(operator.eq, first, last))))
    shared = len(first[:alike].rpartition("/")[0])
    entries = [
        f"{name[shared:].lstrip('/')} {weight}"
        for name, weight in zip(table.names, table.weights.tolist(), strict=True)
    ]
    bounds = _group_bounds(len(entries))
    return {
        "files": len(entries),
        "bytes": int(np.sum(table.weights)),
        "groups": "".join(_digest("\n".join(entries[low:high])) for low, high in pairwise(bounds)),
        "content": source.profile().digest,
    } | ({"where": where.digest} if (where := getattr(source, "where", None)) else {})


def difference(theirs: Json, ours: Json, sources: Sequence[Source], whose: str) -> str | None:
    """Says how `theirs`, which is `whose`, differs from this loader's identity."""
    if len(theirs["data"]) != len(ours["data"]):
        return f"{whose} has {len(theirs['data'])} datasets, but this loader has {len(ours['data'])}"
    for old, new, source in zip(theirs["data"], ours["data"], sources, strict=True):
        if old != new:
            return data_difference(old, new, source.shards().names, whose)
    return "; ".join(option_differences(theirs["options"], ours["options"], whose).values()) or None


def option_differences(theirs: Json, ours: Json, whose: str) -> dict[str, str]:
    return {
        name: f"{name} is {theirs.get(name)!r} in {whose} but {ours.get(name)!r} here"
        for name in ours | theirs
        if theirs.get(name) != ours.get(name)
    }


def data_difference(old: Json, new: Json, names: Sequence[str], whose: str) -> str:
    if old.get("edits") != new.get("edits"):
        return f"the dataset's edits are {old.get('edits', [])} in {whose} but {new.get('edits', [])} here"
    if old.get("where") != new.get("where"):
        return f"the dataset's where= is not the one in {whose}"
    if old["files"] != new["files"]:
        return f"{whose} has {old['files']:,} files, but this loader has {new['files']:,}"
    bounds = _group_bounds(new["files"])
    for index, (low, high) in enumerate(pairwise(bounds)):
        place = slice(index * _DIGITS, (index + 1) * _DIGITS)
        if old["groups"][place] != new["groups"][place]:
            which = names[low] if high - low == 1 else f"one of {names[low]} to {names[high - 1]}"
            return (
                f"the files differ: {which} has another name, size or place in the list in {whose} "
                f"({old['bytes']:,} bytes in all, against {new['bytes']:,} here)"
            )
    return f"the files have the same names and sizes as in {whose}, but other content"
