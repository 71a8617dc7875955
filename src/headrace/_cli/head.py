"""`headrace head`."""

from itertools import islice
from typing import Annotated, Any

from typer import Option

from headrace._cli.options import Csv, Names, Paths, Pattern, SkipCorrupt, Split, open_dataset
from headrace._cli.output import counted, say, show_json, show_table
from headrace._cli.sheet import write_sheet
from headrace._dataset import Dataset
from headrace._errors import UsageError

_PRINTED, _DRAWN = 3, 16
_MOST_VALUES, _MOST_CHARACTERS = 8, 48


def head(
    paths: Paths,
    number: Annotated[
        int | None, Option("--number", "-n", min=0, metavar="N", help="How many records: 3, or 16 with --images.")
    ] = None,
    names: Names = None,
    raw: Annotated[bool, Option("--raw", help="Print each record's bytes, unparsed.")] = False,
    images: Annotated[str | None, Option(metavar="FILE", help="Draw their images on a contact sheet instead.")] = None,
    view: Annotated[
        str | None, Option(metavar="ARGUMENTS", help='Draw as this hr.Image would: "size=224, crop=random_resized".')
    ] = None,
    pattern: Pattern = None,
    split: Split = None,
    csv: Csv = None,
    skip_corrupt: SkipCorrupt = False,
    as_json: Annotated[bool, Option("--json", help="Print one line of JSON a record, with nothing cut short.")] = False,
) -> None:
    """Print the first records, or draw their images."""
    if view is not None and images is None:
        raise UsageError("--view needs --images.")
    if raw and (names or images is not None):
        raise UsageError("--raw does not parse the records, so it cannot be used with --feature or --images.")
    data = open_dataset(paths, names or None, pattern=pattern, split=split, csv=csv, skip=skip_corrupt)
    if images is None:
        _print(data, _PRINTED if number is None else number, raw=raw, as_json=as_json)
        return
    drawn = write_sheet(data, images, _DRAWN if number is None else number, view)
    if as_json:
        show_json({"images": drawn, "path": images})
    else:
        say(f"Drew {counted(drawn, 'image')} in {images}")


def _print(data: Dataset, number: int, *, raw: bool, as_json: bool) -> None:
    rows = ({"record": record} for record in data.records()) if raw else data.rows()
    for index, row in enumerate(islice(rows, number)):
        if as_json:
            show_json(row, indent=None)
            continue
        if index:
            say()
        say(f"Record {index}", "cyan")
        show_table([f"  {name}", _brief(value, _MOST_VALUES)] for name, value in row.items())


def _brief(value: Any, most: int) -> str:
    if isinstance(value, list | tuple):
        shown = [_brief(each, max(most // 2, 1)) for each in value[:most]]
        return f"[{', '.join(shown + [f'... {len(value):,} in all'] * (len(value) > most))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key!r}: {_brief(each, most)}" for key, each in value.items()) + "}"
    if isinstance(value, bytes | str):
        keep = _MOST_CHARACTERS if len(repr(value[:_MOST_CHARACTERS])) < 2 * _MOST_CHARACTERS else 16
        unit = "byte" if isinstance(value, bytes) else "character"
        return repr(value[:keep]) + (f"... {counted(len(value), unit)}" if len(value) > keep else "")
    return str(float(f"{value:.7g}") if isinstance(value, float) else value)
