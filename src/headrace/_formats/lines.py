"""Where lines start."""

import re

from headrace._formats.reader import waiting
from headrace._storage.files import File

LINE_END = re.compile(rb"[\r\n]")


def next_line(file: File, start: int, stop: int) -> int:
    """The start of the first line at or past `start`, which is above 0. At least `stop` if there is none before."""
    at, step = start - 1, 4096
    while at < stop:
        with waiting():
            data = file.read(at, step)
        if found := LINE_END.search(data):
            return at + found.end()
        at, step = at + step, 2 * step
    return stop
