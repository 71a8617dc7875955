"""`headrace convert`."""

import re
import warnings
from collections.abc import Iterator
from typing import Annotated, Any

from typer import Argument, Option

from headrace._cli.count import count_files
from headrace._cli.options import AsJson, Csv, Names, Paths, Pattern, SkipCorrupt, Split, open_dataset
from headrace._cli.output import counted, progress, say, show_json
from headrace._cli.walk import filled_shards
from headrace._dataset import Dataset
from headrace._errors import SchemaError, UsageError
from headrace._features.specs import Raw
from headrace._formats.detect import FORMATS
from headrace._loading.scan import scan
from headrace._writing.example import RoundingWarning
from headrace._writing.names import choose_target
from headrace._writing.writer import Writer

_ONLY_READ = re.compile(r"(\.(jsonl?|[ct]sv|arrow|feather|tar))(\.\w+)?$")


def convert(
    paths: Paths,
    destination: Annotated[str, Argument(metavar="DESTINATION", help="A file, name@N, or a folder.")],
    format: Annotated[
        str | None, Option(metavar="NAME", help="tfrecord, parquet or block. By default the suffix's, or the source's.")
    ] = None,
    compression: Annotated[str | None, Option(metavar="NAME", help="By default the suffix's, or the format's.")] = None,
    shards: Annotated[
        int | None, Option(min=1, metavar="N", help="By default 1, or for a folder as many as the source has.")
    ] = None,
    names: Names = None,
    raw: Annotated[bool, Option("--raw", help="Copy each record's bytes into the other format, unparsed.")] = False,
    allow_rounding: Annotated[bool, Option("--allow-rounding", help="Let float64 be stored as float32.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace files of the same names.")] = False,
    pattern: Pattern = None,
    split: Split = None,
    csv: Csv = None,
    skip_corrupt: SkipCorrupt = False,
    as_json: AsJson = False,
) -> None:
    """Write the same records, in order, in another format, compression or number of shards."""
    data = open_dataset(paths, pattern=pattern, split=split, csv=csv, skip=skip_corrupt)
    stored_as = _format_of(data)
    tabular = FORMATS[stored_as].TABULAR
    if format is None and (unwritten := _ONLY_READ.search(destination)):
        raise UsageError(
            f"{unwritten[1]} files can be read but not written. Convert to Parquet, TFRecord or block files."
        )
    target = choose_target(destination, format, compression, shards or 1, None, "parquet" if tabular else stored_as)
    if target.is_folder and shards is None:
        target = choose_target(destination, target.format, compression, len(data.files), None)
    if (taken := target.check_no_strays(None)) and not overwrite:
        raise UsageError(f"{target.shown(taken[0])} exists. Pass --overwrite to replace it.")
    if raw and (names or tabular or target.format == "parquet"):
        raise UsageError(
            "--raw copies whole records between TFRecord and block files: no --feature, and no other format."
        )
    if names and stored_as == target.format == "block":
        raise UsageError("--feature cannot be used from block files to block files: features might change their kinds.")
    total = sum(count_files(data)) if len(target.names) > 1 else None
    options: dict[str, Any] = {"format": target.format, "compression": target.compression, "shards": len(target.names)}
    copying = raw or (stored_as == target.format != "parquet" and not names)
    written = 0
    with warnings.catch_warnings(), Writer(destination, **options, _total=total) as writer:
        warnings.simplefilter("ignore" if allow_rounding else "error", RoundingWarning)
        batches = _records(data) if copying else _tables(data, stored_as, target.format, names or None)
        with progress("writing", total, "records") as advance:
            for batch in batches:
                try:
                    (writer.write_records if copying else writer.write)(batch)
                except RoundingWarning as warning:
                    raise SchemaError(f"{warning.finding} Pass --allow-rounding to accept that.") from None
                written += len(batch)
                advance(len(batch))
    if as_json:
        files = list(map(target.shown, target.names))
        show_json({"records": written, "format": target.format, "compression": target.compression, "files": files})
    else:
        say(f"Wrote {counted(written, 'record')} to {target.shown()}")


def _format_of(data: Dataset) -> str:
    source = data._source
    formats = sorted({source.fileset.encodings[shard].format for shard in source.recognised(filled_shards(source))})
    if len(formats) > 1:
        raise UsageError(f"The files are {' and '.join(formats)}. Convert one format at a time, with --pattern.")
    return formats[0] if formats else "tfrecord"


def _records(data: Dataset) -> Iterator[Any]:
    return (columns["record"] for columns in scan(data._source.with_features(Raw()), bulk=True))


def _tables(data: Dataset, stored_as: str, format: str, names: list[str] | None) -> Iterator[Any]:
    from headrace._cli import tables  # which imports pyarrow

    if FORMATS[stored_as].TABULAR:
        return tables.of_columns(data._source, names, flat=format != "parquet")
    return tables.of_records(data._source, names)
