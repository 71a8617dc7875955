"""`headrace count`."""

from typing import Annotated

from typer import Option

from headrace._cli.options import AsJson, Csv, Paths, Pattern, SkipCorrupt, Split, open_dataset
from headrace._cli.output import progress, say, show_json, warn_of
from headrace._cli.walk import combine_walks, total_bytes, walk_file
from headrace._dataset import Dataset
from headrace._sources.files import FileSource
from headrace._workers.cpus import parallel_map


def count(
    paths: Paths,
    each: Annotated[bool, Option("--each", help="Print each file's count too.")] = False,
    pattern: Pattern = None,
    split: Split = None,
    csv: Csv = None,
    skip_corrupt: SkipCorrupt = False,
    as_json: AsJson = False,
) -> None:
    """Count the records, and keep the counts for loaders that need them."""
    data = open_dataset(paths, pattern=pattern, split=split, csv=csv, skip=skip_corrupt)
    counts = _count_past_damage(data._source) if skip_corrupt else count_files(data)
    files, total = list(zip(data.files, counts, strict=True)), sum(counts)
    if as_json:
        show_json({"records": total, "files": [{"path": path, "records": records} for path, records in files]})
    elif each:
        for path, records in [*files, ("total", total)]:
            say(f"{records:{len(str(total))}}  {path}")
    else:
        print(total)


def _count_past_damage(source: FileSource) -> list[int]:
    """The cache does not say what was passed over, so every file is read."""
    shards = range(len(source.fileset.files))
    with progress("counting", total_bytes(source)) as advance:
        walked = parallel_map(lambda shard: walk_file(source, shard, advance), shards, waits=source.remote)
    warn_of(combine_walks(walked).damage)
    return [each.survey.records for each in walked]


def count_files(data: Dataset) -> list[int]:
    size = total_bytes(data._source)
    with progress("counting", size) as advance:
        read: list[int] = []

        def note(weight: int) -> None:
            read.append(weight)
            advance(weight)

        counts: list[int] = data._counts[0].per_shard(note).tolist()
        advance(size - sum(read))  # the files whose counts were cached
    return counts
