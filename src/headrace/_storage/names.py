"""What the names of files say, wherever they are stored."""

import os
import re
import warnings
from collections import Counter
from fnmatch import fnmatchcase

from headrace._errors import NoFilesError, UsageError

_SIDE_SUFFIXES = (".crc", ".json", ".pbtxt", ".schema", ".avsc", ".idx", ".index", ".tfindex", "_$folder$")
_SHARD_SPEC = re.compile(r"(?P<stem>.*)@(?P<count>\d+)(?P<suffix>\.[^/@]*)?")
_SHARD_NAME = re.compile(r"(?P<stem>.*?)[-_.]?\d+-of-(?P<count>\d+).*")
_MOST_SHARDS = 1_000_000


def absolute(path: str) -> str:
    """As the system reads a local path: ".." after a link leaves the link's target. Other links keep their names."""
    parts = os.path.expanduser(path).split(os.sep)
    if os.pardir in parts:
        after = len(parts) - parts[::-1].index(os.pardir)
        plain, real = (resolve(os.sep.join(parts[:after])) for resolve in (os.path.abspath, os.path.realpath))
        parts[:after] = [(plain if os.path.realpath(plain) == real else real).rstrip(os.sep), os.curdir]
    return os.path.abspath(os.sep.join(parts))


def is_side_file(relative: str) -> bool:
    """Whether a path below a folder is a marker, an index or a schema, or is hidden."""
    *folders, name = relative.split("/")
    # A Hive partition folder may be named after a column that starts with an underscore.
    hidden = any(part.startswith((".", "_")) and "=" not in part for part in folders)
    return hidden or name.startswith((".", "_")) or name.lower().endswith(_SIDE_SUFFIXES)


def is_wanted(relative: str, matcher: re.Pattern[str] | None) -> bool:
    return not is_side_file(relative) and (matcher is None or matcher.search(relative) is not None)


def matches_glob(names: list[str], parts: list[str]) -> bool:
    """Whether `parts` match the path of `names`, or one of its folders."""
    if not parts:
        return True
    if parts[0] == "**":
        return any(matches_glob(names[skipped:], parts[1:]) for skipped in range(len(names)))
    return bool(names) and fnmatchcase(names[0], parts[0]) and matches_glob(names[1:], parts[1:])


def shard_paths(path: str) -> list[str] | None:
    """The files that `name@N` or `name@N.ext` stands for; None for any other path."""
    if (spec := _SHARD_SPEC.fullmatch(path)) is None:
        return None
    if (count := int(spec["count"])) > _MOST_SHARDS:
        raise UsageError(f"A name@N path stands for at most {_MOST_SHARDS:,} shards, not {count:,}.")
    return [_shard_path(spec, index) for index in range(count)]


def first_shard(path: str) -> str | None:
    spec = _SHARD_SPEC.fullmatch(path)
    return None if spec is None else _shard_path(spec, 0)


def _shard_path(spec: re.Match[str], index: int) -> str:
    return f"{spec['stem']}-{index:05d}-of-{int(spec['count']):05d}{spec['suffix'] or ''}"


def missing_shards(given: str, absent: list[str], count: int) -> NoFilesError:
    return NoFilesError(f"{given}: {len(absent)} of {count} shards are missing, the first being {absent[0]}.")


def warn_of_families(folder: str, names: list[str]) -> None:
    """Warns if one folder holds shards of several sets, such as train and test, or an earlier run's and a later's."""
    places = (name.rpartition("/") for name in names)
    found = ((parent, _SHARD_NAME.fullmatch(name)) for parent, _, name in places)
    sets = Counter((parent, shard["stem"], int(shard["count"])) for parent, shard in found if shard)
    # Counts may well differ from one day's folder to the next, but not side by side.
    side_by_side = Counter((parent, stem) for parent, stem, _ in sets)
    families: Counter[str] = Counter()
    for (parent, stem, count), files in sets.items():
        families[f"{stem}@{count}" if side_by_side[parent, stem] > 1 else stem] += files
    if len(families) > 1:
        listed = ", ".join(f"{stem!r} ({count})" for stem, count in list(families.items())[:8])
        warnings.warn(
            f"{folder} holds {len(families)} families of shards, and all will be read together: {listed}. "
            "Choose one with pattern= or a glob.",
            stacklevel=4,
        )
