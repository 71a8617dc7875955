"""A coordinator's URL."""

import math
import os
import re
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote

from headrace._errors import UsageError

_DEFAULT_SECONDS = 30.0
_URL = re.compile(r"(?P<scheme>sqlite|zk)://(?P<hosts>[^/?]*)(?P<path>/[^?]*)(?:\?(?P<query>.*))?")
_HOST = re.compile(r"(?:[\w.-]+|\[[0-9a-fA-F:.]+\])(?::(\d+))?")


class Address(NamedTuple):
    url: str
    scheme: str
    hosts: str
    path: str
    lease: float = _DEFAULT_SECONDS  # how long a silent worker keeps its files
    timeout: float = _DEFAULT_SECONDS  # how long the coordinator may be out of reach


def parse_address(url: str) -> Address:
    if not isinstance(url, str):
        raise TypeError(f'coordinator must be a URL, such as "sqlite:///path/job.db", not {url!r}.')
    match = _URL.fullmatch(url)
    if match is None or not match["path"].strip("/") or not _hosts_fit(match["scheme"], match["hosts"]):
        raise UsageError(f'A coordinator\'s URL is "sqlite:///path/job.db" or "zk://host:port/path", not {url!r}.')
    path = unquote(match["path"]).strip("/")
    is_relative = match["scheme"] == "sqlite" and _is_relative(match["path"])
    seconds = {name: _seconds(url, name, text) for name, text in parse_qsl(match["query"], keep_blank_values=True)}
    path = os.path.abspath(path) if is_relative else f"/{path}"
    return Address(url, match["scheme"], match["hosts"], path, **seconds)


def _is_relative(path: str) -> bool:
    """SQLAlchemy has taught everyone that sqlite:///job.db and sqlite:///./job.db are in the current folder."""
    # An earlier release read the dots from the root, and a job that it left there must go on.
    return path.count("/") == 1 or (path.startswith(("/./", "/../")) and not os.path.exists(unquote(path)))


def _hosts_fit(scheme: str, hosts: str) -> bool:
    if scheme == "sqlite":
        return not hosts
    matches = [_HOST.fullmatch(host) for host in hosts.split(",")]
    return all(match and 0 < int(match[1] or 1) < 1 << 16 for match in matches)


def _seconds(url: str, name: str, text: str) -> float:
    if name not in ("lease", "timeout"):
        raise UsageError(f"{url} has the option {name!r}, but a coordinator takes only lease and timeout.")
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not 0 < seconds <= 86_400:
        raise UsageError(f"{name} must be a number of seconds, above 0 and at most a day, not {text!r}, in {url}.")
    return seconds
