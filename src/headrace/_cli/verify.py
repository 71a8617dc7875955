"""`headrace verify`."""

import warnings
from collections.abc import Callable
from typing import NamedTuple

import typer
from rich.filesize import decimal

from headrace._cli.options import AsJson, Csv, Paths, Pattern, Split, open_dataset
from headrace._cli.output import as_options, complain, counted, progress, say, show_json
from headrace._cli.walk import total_bytes, walk_file
from headrace._errors import DataError
from headrace._formats.stray import STRAY
from headrace._sources.files import FileSource
from headrace._storage.listing import IncompleteWarning
from headrace._workers.cpus import parallel_map

_SHOWN_A_FILE = 5


class _Checked(NamedTuple):
    path: str
    records: int
    unparsed: int
    problems: list[str]
    other_kind: bool = False  # it may well be sound, but it is in no format that can be read


def verify(
    paths: Paths, pattern: Pattern = None, split: Split = None, csv: Csv = None, as_json: AsJson = False
) -> None:
    """Read every record, check its checksums and its structure, and list all damage and missing shards."""
    source, missing, doubts = _open(paths, pattern, split, csv)
    size, shards = total_bytes(source), range(len(source.fileset.files))
    with progress("verifying", size) as advance:
        files = parallel_map(lambda shard: _check(source, shard, advance), shards, waits=source.remote)
    records, unparsed = sum(file.records for file in files), sum(file.unparsed for file in files)
    damaged = [file for file in files if file.problems]
    if as_json:
        summary = {"ok": not (damaged or missing), "records": records, "missing": missing, "warnings": doubts}
        show_json(summary | {"files": [file._asdict() for file in files]})
    elif not (damaged or missing):
        say(f"OK: {counted(records, 'record')} in {counted(len(files), 'file')}, {decimal(size)}.", "green")
        if unparsed:
            say(f"{unparsed:,} of them are of an unknown message type, so only their container was checked.")
    for message in () if as_json else missing:
        say(message)
    for file in () if as_json else damaged:
        for problem in file.problems[:_SHOWN_A_FILE]:
            say(problem)
        if (more := len(file.problems) - _SHOWN_A_FILE) > 0:
            say(f"{file.path}: and {more:,} more, which --json lists.")
    if damaged:
        readable = counted(records - sum(file.unparsed for file in damaged), "record")
        others = sum(file.other_kind for file in damaged)
        faults = {"Damage in": len(damaged) - others, "No readable format in": others}
        found = [f"{fault} {count:,} of {counted(len(files), 'file')}" for fault, count in faults.items() if count]
        complain("error", f"{'. '.join(found)}; {readable} can be read.")
    elif missing:
        complain("error", f"Some data is missing; {counted(records, 'record')} can be read.")
    if damaged or missing:
        raise typer.Exit(1)


def _open(
    paths: list[str], pattern: str | None, split: str | None, csv: str | None
) -> tuple[FileSource, list[str], list[str]]:
    """The files, what their listing says is missing, and its other warnings, which are also shown."""
    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
        source = open_dataset(paths, pattern=pattern, split=split, csv=csv, skip=True)._source
    missing, doubts = list[str](), list[str]()
    for each in caught or ():
        (missing if each.category is IncompleteWarning else doubts).append(as_options(str(each.message)))
    for message in doubts:
        complain("warning", message)
    return source, missing, doubts


def _check(source: FileSource, shard: int, advance: Callable[[int], None]) -> _Checked:
    path = source.fileset.files[shard].path
    try:
        survey, _, damage = walk_file(source, shard, advance)
    except (DataError, OSError) as error:
        return _Checked(path, 0, 0, [as_options(str(error))], _is_stray(source, shard))
    problems = [as_options(message.removesuffix(" Passed over.")) for message in damage]
    # A file of some other message is sound. A few such records among many that parse are not.
    if survey.first_foreign is not None and (2 * survey.foreign <= survey.records or source.format_of(shard).TABULAR):
        more = f", nor can {survey.foreign - 1:,} more" if survey.foreign > 1 else ""
        problems.append(f"{source.format_of(shard).place(*survey.first_foreign)}: the record cannot be parsed{more}.")
    return _Checked(path, survey.records, survey.foreign, problems, _is_stray(source, shard))


def _is_stray(source: FileSource, shard: int) -> bool:
    encoding = source.fileset.encodings.get(shard)
    return encoding is not None and encoding.format == STRAY
