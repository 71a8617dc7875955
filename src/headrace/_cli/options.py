"""The arguments that several subcommands take."""

import ast
from typing import Annotated, Any

from typer import Argument, Option

from headrace._dataset import Dataset, dataset
from headrace._errors import UsageError
from headrace._formats.csv_options import CSV

Paths = Annotated[list[str], Argument(metavar="PATH", help="Files, folders, globs, name@N or URLs.")]
Pattern = Annotated[
    str | None, Option(metavar="REGEX", help="Keep only the paths below a folder in which this is found.")
]
Names = Annotated[
    list[str] | None, Option("--feature", "-f", metavar="NAME", help="Read only this feature. Can be repeated.")
]
SkipCorrupt = Annotated[bool, Option("--skip-corrupt", help="Pass over damaged records, with a warning.")]
Split = Annotated[str | None, Option(metavar="NAME", help='A split of a TFDS folder, such as "train[:90%]".')]
Csv = Annotated[
    str | None, Option(metavar="ARGUMENTS", help="Read CSV as this hr.CSV would: \"separator=';', skip_rows=1\".")
]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]


def open_dataset(
    paths: list[str], features: Any = None, *, pattern: str | None, split: str | None, csv: str | None, skip: bool
) -> Dataset:
    try:
        format = None if csv is None else call_with(CSV, csv)
    except (SyntaxError, TypeError) as error:
        raise UsageError(f"--csv takes arguments of hr.CSV, as in \"separator=';'\", not {csv!r}: {error}") from None
    data = dataset(paths, features, format=format, split=split, pattern=pattern, on_corrupt="skip" if skip else "raise")
    # Commands show what is stored, which a TFDS folder's own specs would decode.
    return data if split is None else Dataset(data._source.with_features(features))


def call_with(function: Any, arguments: str) -> Any:
    """Calls it with literal arguments, as Python writes them. A bare word stands for that text, which spares quotes."""

    def literal(node: ast.expr) -> Any:
        if isinstance(node, ast.List | ast.Tuple):
            return [literal(each) for each in node.elts]
        try:
            return node.id if isinstance(node, ast.Name) else ast.literal_eval(node)
        except ValueError:
            raise SyntaxError(f"{ast.unparse(node)} is not a literal") from None

    call = ast.parse(f"f({arguments})", mode="eval").body
    if not isinstance(call, ast.Call):
        raise SyntaxError("its brackets do not match")
    return function(*map(literal, call.args), **{str(each.arg): literal(each.value) for each in call.keywords})
