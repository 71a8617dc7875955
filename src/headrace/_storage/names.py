"""What the names of files say, wherever they are stored."""

import os
import re
from fnmatch import fnmatchcase

from headrace._errors import NoFilesError, UsageError

_SHARD_SPEC = re.compile(r"(?P<stem>.*)@(?P<count>\d+)(?P<suffix>\.[^/@]*)?")
MOST_SHARDS = 1_000_000


def absolute(path: str) -> str:
    """As the system reads a local path: ".." after a link leaves the link's target. Other links keep their names."""
    parts = os.path.expanduser(path).split(os.sep)
    if os.pardir in parts:
        after = len(parts) - parts[::-1].index(os.pardir)
        plain, real = (resolve(os.sep.join(parts[:after])) for resolve in (os.path.abspath, os.path.realpath))
        parts[:after] = [(plain if os.path.realpath(plain) == real else real).rstrip(os.sep), os.curdir]
    return os.path.abspath(os.sep.join(parts))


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
    if (count := int(spec["count"])) > MOST_SHARDS:
        raise UsageError(f"A name@N path stands for at most {MOST_SHARDS:,} shards, not {count:,}.")
    return [_shard_path(spec, index) for index in range(count)]


def first_shard(path: str) -> str | None:
    spec = _SHARD_SPEC.fullmatch(path)
    return None if spec is None else _shard_path(spec, 0)


def _shard_path(spec: re.Match[str], index: int) -> str:
    return f"{spec['stem']}-{index:05d}-of-{int(spec['count']):05d}{spec['suffix'] or ''}"


def brace_paths(path: str) -> list[str]:
    """The paths that `shard-{000..123}.tar` or `{train,test}/*` stands for, as in a shell."""
    if "{" not in path:
        return [path]
    import bracex

    try:
        return bracex.expand(path, keep_escapes=True, limit=MOST_SHARDS) or [path]
    except bracex.ExpansionLimitException:
        raise UsageError(f"A path with braces stands for at most {MOST_SHARDS:,} files.") from None


def missing_shards(given: str, absent: list[str], count: int) -> NoFilesError:
    return NoFilesError(f"{given}: {len(absent)} of {count} shards are missing, the first being {absent[0]}.")
