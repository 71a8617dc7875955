"""`hr.hourly_folders`."""

import os
import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from itertools import compress
from typing import Any

from headrace._errors import NoFilesError, UsageError
from headrace._storage.listing import has_data
from headrace._storage.locate import Locator
from headrace._storage.retry import DEFAULT_RETRY, Retry
from headrace._storage.store import requests
from headrace._storage.urls import parse_url

_HOUR = timedelta(hours=1)
_DIGITS_ONLY = re.compile(r"^(\d{8})((?:\d\d){1,3})$")


def hourly_folders(
    base: str | os.PathLike[str],
    start: datetime | date | str,
    end: datetime | date | str,
    *,
    layout: str = "%Y/%m/%d/%H",
    filesystem: Any = None,
    retry: Retry = DEFAULT_RETRY,
) -> list[str]:
    """Returns the folders `base/YYYY/MM/DD/HH` that hold data, from `start` to `end`, both included, in time order.

    Missing hours are passed over, but finding none is an error.

    Args:
        base: A folder or URL.
        start: A datetime, a date, ISO text, or digits such as "2024050113". One with a time zone is converted to UTC.
        end: The same. A date alone includes all of that day.
        layout: Each hour's path below `base`, in the codes of `strftime`.
        filesystem: As for `hr.dataset`.
        retry: As for `hr.dataset`.
    """
    first, last = _hour("start", start, time.min), _hour("end", end, time.max)
    if first > last:
        raise UsageError(f"start ({first:%Y-%m-%d %H}h) is after end ({last:%Y-%m-%d %H}h).")
    text = os.fsdecode(base)
    url = parse_url(text)
    query = url.query if url else ""
    root = os.path.join(text.removesuffix(query), "")
    hours = (first + index * _HOUR for index in range((last - first) // _HOUR + 1))
    names = list(dict.fromkeys(hour.strftime(layout) for hour in hours))
    folders = [root + name + query for name in names]
    filled = requests.map(has_data, list(map(Locator(filesystem, retry).locate, folders)))
    if not any(filled):
        raise NoFilesError(
            f"{url or text}: no data files in any folder from {names[0]} to {names[-1]}. Check the path and the times."
        )
    return list(compress(folders, filled))


def _hour(name: str, given: datetime | date | str, default_time: time) -> datetime:
    moment = _parse(name, given) if isinstance(given, str) else given
    if not isinstance(moment, date):
        raise TypeError(f"{name} must be a datetime, a date or ISO text, not {given!r}.")
    if not isinstance(moment, datetime):
        moment = datetime.combine(moment, default_time)
    if moment.tzinfo is not None:
        moment = moment.astimezone(UTC)
    return moment.replace(minute=0, second=0, microsecond=0, tzinfo=None)


def _parse(name: str, text: str) -> date:
    # Left to itself, Python drops the hour of "2024050113", and takes any character for the "T" of a time.
    iso = _DIGITS_ONLY.sub(r"\1T\2", text)
    has_time = len(iso) > (10 if "-" in iso[:5] else 8)
    if not (has_time and iso.isdecimal()):
        with suppress(ValueError):
            return datetime.fromisoformat(iso) if has_time else date.fromisoformat(iso)
    raise UsageError(f'{name} must be a time such as "2024-05-01T13", not {text!r}.')
