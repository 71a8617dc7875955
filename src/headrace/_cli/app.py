"""Runs a subcommand, and turns whatever goes wrong into one line and an exit status."""

import os
import sys
import warnings
from collections.abc import Sequence
from typing import Annotated, Any

import typer

from headrace import __version__
from headrace._cli.bench import bench
from headrace._cli.convert import convert
from headrace._cli.count import count
from headrace._cli.head import head
from headrace._cli.inspect import inspect
from headrace._cli.jobs import progress, reset
from headrace._cli.output import complain
from headrace._cli.verify import verify
from headrace._errors import HeadraceError

_FAILED, _INTERRUPTED = 1, 130

app = typer.Typer(add_completion=False, rich_markup_mode=None, context_settings={"help_option_names": ["-h", "--help"]})
for command in (inspect, head, count, verify, bench, convert, progress, reset):
    app.command(short_help=command.__doc__)(command)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"headrace {__version__}")
        raise typer.Exit


@app.callback()
def _headrace(
    _: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")] = False,
) -> None:
    """Look into, check, time and convert the files of a dataset."""


def _show_warning(message: Any, *_: Any, **__: Any) -> None:
    complain("warning", str(message))


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{error.filename}: {error.strerror}."
    return str(error) or type(error).__name__


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if arguments is None else arguments) or ["--help"]
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            status = typer.main.get_command(app).main(arguments, "headrace", standalone_mode=False)
        sys.stdout.flush()
    except (KeyboardInterrupt, typer.Abort):
        return _INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python complains at exit
        return _FAILED
    except (HeadraceError, OSError, ImportError, MemoryError) as error:
        complain("error", _describe(error))
        return _FAILED
    except Exception as error:
        # The parser's errors have no public base class that all versions of Typer share.
        if not hasattr(error, "format_message"):
            raise
        complain("error", f"{error.format_message().rstrip('.')}. See --help.")
        return int(getattr(error, "exit_code", _FAILED))
    return int(status or 0)
