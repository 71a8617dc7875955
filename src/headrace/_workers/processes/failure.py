"""Carries an exception out of a worker."""

import os
import traceback
from typing import Any, NamedTuple

from headrace._errors import WorkerError
from headrace._workers.processes.pickling import Packer, unpack


class WorkerTraceback(Exception):
    """Shown as the cause of an exception that a worker raised."""


def _bare(kind: type[BaseException], arguments: tuple[Any, ...], fields: dict[str, Any]) -> BaseException:
    error = kind.__new__(kind)
    error.args = arguments
    vars(error).update(fields)
    return error


class _Bare(NamedTuple):
    """Rebuilds an exception without calling a constructor that wants other arguments than it stores."""

    error: BaseException

    def __reduce__(self) -> tuple[Any, ...]:
        return _bare, (type(self.error), self.error.args, vars(self.error))


class Failure(NamedTuple):
    pickled: tuple[bytes, list[Any]] | None
    text: str

    @classmethod
    def of(cls, error: BaseException, packer: Packer) -> "Failure":
        text = f"in worker process {os.getpid()}\n" + "".join(traceback.format_exception(error)).rstrip()
        for form in (error, _Bare(error)):
            try:
                pickled = packer.pack(form)
                if str(unpack(*pickled)) == str(error):
                    return cls(pickled, text)
            except Exception:
                continue
        return cls(None, text)

    def error(self) -> BaseException:
        try:
            error: BaseException | None = unpack(*self.pickled) if self.pickled else None
        except Exception:
            error = None
        if error is None:
            return WorkerError(f"An exception that cannot be pickled was raised {self.text}")
        error.__cause__ = WorkerTraceback(self.text)
        return error
