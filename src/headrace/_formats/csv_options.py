"""`hr.CSV`."""

import codecs
from dataclasses import dataclass
from typing import Any

from headrace._errors import UsageError, check_count


@dataclass(frozen=True)
class CSV:
    """How CSV files are written, for `hr.dataset(..., format=)`.

    Args:
        separator: The character between cells. None tells a comma, semicolon, tab or bar from each file's first rows.
        names: The names of the columns, for files without a header. To replace a header, also pass `skip_rows=1`.
        skip_rows: Lines to pass over at the top of each file, such as a title.
        decimal: The decimal mark of numbers.
        nulls: The cells that stand for no value.
        encoding: Any that Python knows. A file that is not UTF-8 is read whole, as a compressed one is.
    """

    separator: str | None = None
    names: Any = None
    skip_rows: int = 0
    decimal: str = "."
    nulls: Any = ("",)
    encoding: str = "utf-8"

    def __post_init__(self) -> None:
        for name, mark in {"separator": self.separator or ",", "decimal": self.decimal}.items():
            if not (isinstance(mark, str) and len(mark) == 1 and mark.isascii()) or mark in '"\r\n\0':
                raise UsageError(f"{name} must be one ASCII character, and no quote or line end, not {mark!r}.")
        try:
            encoding = codecs.lookup(self.encoding).name
            b"".decode(encoding), "a".encode(encoding)  # some codecs are not for text
        except LookupError:
            raise UsageError(
                f"encoding must be one that Python knows, such as 'cp1252', not {self.encoding!r}."
            ) from None
        names = None if self.names is None else _texts("names", self.names)
        if names is not None and (not names or len(set(names)) < len(names)):
            raise UsageError(f"names must give each column a name of its own, not {self.names!r}.")
        checked = {
            "names": names,
            "nulls": _texts("nulls", self.nulls),
            "skip_rows": check_count("skip_rows", self.skip_rows, 0),
            "encoding": "utf-8" if encoding == "utf-8-sig" else encoding,
        }
        for name, value in checked.items():
            object.__setattr__(self, name, value)


def _texts(name: str, values: Any) -> tuple[str, ...]:
    texts = tuple(values)
    if isinstance(values, str) or not all(isinstance(each, str) for each in texts):
        raise TypeError(f"{name} must be a list of strings, not {values!r}.")
    return tuple(sorted(texts)) if isinstance(values, set | frozenset) and name == "nulls" else texts
