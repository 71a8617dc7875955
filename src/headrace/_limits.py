"""Bounds on what one record or file may cost. Each is far above real use, and an environment variable moves it."""

import os
from dataclasses import dataclass

from headrace._errors import UsageError


@dataclass(frozen=True)
class Limit:
    variable: str
    default: int

    @property
    def value(self) -> int:
        text = os.environ.get(self.variable)
        if text is None:
            return self.default
        if not text.isdecimal() or not 0 < int(text) < 2**62:
            raise UsageError(f"{self.variable} must be a whole number above 0, not {text!r}.")
        return int(text)

    @property
    def advice(self) -> str:
        return f"The limit is {self.value:,}; set {self.variable} to raise it."


RECORD_BYTES = Limit("HEADRACE_MAX_RECORD_BYTES", 1 << 30)
GAP_BYTES = Limit("HEADRACE_MAX_GAP_BYTES", 256 << 20)  # searched for the next record after damage
INFLATED_BYTES = Limit("HEADRACE_MAX_INFLATED_BYTES", 1 << 40)  # of one compressed file
NESTING = Limit("HEADRACE_MAX_NESTING", 64)  # of Thrift values
