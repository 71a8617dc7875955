"""Writes rows in each of the formats that Headrace only reads, with the libraries that users would."""

import csv
import gzip
import io
import json
import tarfile

import pyarrow as pa


def json_lines(rows, end="\n"):
    return "".join(json.dumps(row) + end for row in rows).encode()


def csv_text(rows, names, **options):
    text = io.StringIO()
    writer = csv.DictWriter(text, names, **options)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue().encode()


def tar_of(members, format=tarfile.USTAR_FORMAT):
    """Each member is a name and its bytes, or a `TarInfo`."""
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w", format=format) as archive:
        for member in members:
            if isinstance(member, tarfile.TarInfo):
                archive.addfile(member)
                continue
            info = tarfile.TarInfo(member[0])
            info.size = len(member[1])
            archive.addfile(info, io.BytesIO(member[1]))
    return file.getvalue()


def ipc(table, rows=None, *, stream=False, compression=None):
    sink, options = io.BytesIO(), pa.ipc.IpcWriteOptions(compression=compression)
    with (pa.ipc.new_stream if stream else pa.ipc.new_file)(sink, table.schema, options=options) as writer:
        writer.write_table(table, rows)
    return sink.getvalue()


def saved(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def _jsonl(ids, fillers, rng):
    return json_lines(
        [{"id": id, "filler": each} for id, each in zip(ids, fillers, strict=True)], rng.choice(["\n", "\r\n\n"])
    )


def _csv(ids, fillers, rng):
    """A quoted line end may come late, in a file that is cut, and what follows it may look like a row."""
    quoted = rng.choice([0, 0, len(fillers) // 2, len(fillers) - 3]) or len(fillers)
    cells = [f'"{each}\n-1,x\n' if row >= quoted and rng.random() < 0.3 else each for row, each in enumerate(fillers)]
    rows = [{"id": id, "filler": each} for id, each in zip(ids, cells, strict=True)]
    return csv_text(rows, rng.sample(["id", "filler"], 2))


def _tar(ids, fillers, rng):
    format = rng.choice([tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
    folder = "long/" * rng.choice([0, 25])
    fields = [{"id": str(id), "filler": each} for id, each in zip(ids, fillers, strict=True)]
    return tar_of([(f"{folder}{row['id']}.{name}", row[name].encode()) for row in fields for name in row], format)


def _arrow(ids, fillers, rng, stream):
    table = pa.table({"id": pa.array(ids, "int64"), "filler": pa.array(fillers, "string")})
    return ipc(table, rng.choice([30, 100]), stream=stream)


WRITERS = {
    "jsonl": _jsonl,
    "csv": _csv,
    "tar": _tar,
    "arrow": lambda *arguments: _arrow(*arguments, stream=False),
    "arrows": lambda *arguments: _arrow(*arguments, stream=True),
}


def write_shards(folder, suffix, sizes, rng, *, longest=None, compress=None):
    """Their column "id" counts up from 0."""
    longest, first = rng.choice([0, 600, 3000]) if longest is None else longest, 0
    for index, size in enumerate(sizes):
        fillers = ["x" * rng.randint(1, longest + 1) for _ in range(size)]
        content = WRITERS[suffix](range(first, first + size), fillers, rng)
        zipped = suffix != "arrow" and rng.random() < 0.25 if compress is None else compress
        saved(folder / f"part-{index}.{suffix}{'.gz' * zipped}", gzip.compress(content, 1) if zipped else content)
        first += size
    return folder
