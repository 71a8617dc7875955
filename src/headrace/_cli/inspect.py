"""`headrace inspect`."""

from collections import Counter
from typing import Annotated, Any

import numpy as np
from rich.filesize import decimal
from typer import Option

from headrace._cli.images import image_specs
from headrace._cli.options import AsJson, Csv, Paths, Pattern, SkipCorrupt, Split, open_dataset
from headrace._cli.output import as_options, counted, progress, say, show_json, show_table, warn_of
from headrace._cli.walk import filled_shards, specs_from, total_bytes, walk_files
from headrace._errors import SchemaError
from headrace._features.base import Spec
from headrace._features.specs import Fixed, Steps, VarLen
from headrace._features.survey import Seen, Survey
from headrace._sources.files import FileSource

_SAMPLE_FILES, _SAMPLE_BYTES = 32, 128 << 20


def inspect(
    paths: Paths,
    everything: Annotated[bool, Option("--all", help="Read every record, however large the data.")] = False,
    pattern: Pattern = None,
    split: Split = None,
    csv: Csv = None,
    skip_corrupt: SkipCorrupt = False,
    as_json: AsJson = False,
) -> None:
    """Describe the files and their features, and print a features dict to paste."""
    source = open_dataset(paths, pattern=pattern, split=split, csv=csv, skip=skip_corrupt)._source
    files, size = source.fileset.files, total_bytes(source)
    shards = filled_shards(source)
    sampling = not everything and size > _SAMPLE_BYTES
    if sampling:
        shards = [shards[at] for at in np.unique(np.linspace(0, len(shards) - 1, _SAMPLE_FILES).round().astype(int))]
    with progress("reading", None if sampling else size) as advance:
        enough = _SAMPLE_BYTES // len(shards) if sampling else None
        survey, weight, damage = walk_files(source, shards, advance, ranges=True, enough=enough)
    warn_of(damage)
    encodings = Counter(source.fileset.encodings[shard][:2] for shard in shards)
    specs, problem = _infer(source, shards, survey)
    report = {
        "files": [file.path for file in files],
        "bytes": size,
        "formats": [
            {"format": name, "compression": inside, "files": count} for (name, inside), count in encodings.most_common()
        ],
        "records": survey.records if weight == size else round(survey.records * size / max(weight, 1)),
        "exact": weight == size,
        "records_read": survey.records,
        "unparsed": survey.foreign,
        "features": [
            _describe(name, seen, survey, steps, specs.get(name))
            for steps, group in ((False, survey.features), (True, survey.feature_lists))
            for name, seen in sorted(group.items())
        ],
        "specs": {name: repr(spec) for name, spec in specs.items()},
        "needing_defaults": [],  # always empty, and kept for the scripts that read it
        "images": image_specs(source, shards, specs),
        "problem": problem,
    }
    (show_json if as_json else _show)(report)


def _describe(name: str, seen: Seen, survey: Survey, steps: bool, spec: Spec | None) -> dict[str, Any]:
    # A survey puts all of Parquet's integers under one kind.
    exact = isinstance(spec, Steps if steps else Fixed | VarLen) and len(seen.kinds) == 1
    return {
        "name": name,
        "kinds": [spec._requests(name)[0].dtype] if spec and exact else sorted(seen.kinds),
        "steps": steps,
        "lengths": [seen.shortest, seen.longest] if seen.shortest <= seen.longest else None,
        "missing": 1 - seen.records / max(survey.records - survey.foreign, 1),
        "range": [seen.lowest, seen.highest] if seen.lowest <= seen.highest else None,
    }


def _infer(source: FileSource, shards: list[int], survey: Survey) -> tuple[dict[str, Spec], str | None]:
    """The specs, or why there are none."""
    has_schema = {source.format_of(shard).TABULAR for shard in source.recognised(shards)} == {True}
    try:
        return specs_from(source, shards, survey) if survey.records or has_schema else {}, None
    except SchemaError as error:
        return {}, str(error)


def _show(report: dict[str, Any]) -> None:
    files, records = report["files"], f"{report['records']:,}"
    if not report["exact"]:
        records = f"about {round(report['records'], 2 - len(str(report['records']))):,}"
    formats = ", ".join(_encoding(each, alone=len(report["formats"]) == 1) for each in report["formats"])
    summary = [("Files", f"{len(files):,} ({decimal(report['bytes'])})"), ("", files[0])]
    summary += [("", "...")] * (len(files) > 2) + [("", files[-1])] * (len(files) > 1)
    summary += [("Format", formats or "none: the files are empty"), ("Records", records)]
    if not report["exact"]:
        summary.append(("Sample", f"{counted(report['records_read'], 'record')}; --all reads every one"))
    if report["unparsed"]:
        summary.append(("Unparsed", counted(report["unparsed"], "record")))
    show_table(summary)
    if report["features"]:
        say()
        show_table(map(_row, report["features"]), ("Feature", "Kind", "Length", "Missing", "Range"), right=(3,))
    if report["problem"]:
        say()
        say(as_options(report["problem"]), "yellow")
    elif report["specs"]:
        say()
        say("features = {")
        for name, spec in report["specs"].items():
            note = f"  # images, which {report['images'][name]} decodes" if name in report["images"] else ""
            say(f"    {name!r}: {spec},{note}")
        say("}")


def _encoding(found: dict[str, Any], *, alone: bool) -> str:
    name = found["format"] if found["compression"] == "none" else f"{found['format']} in {found['compression']}"
    return str(name) if alone else f"{name} ({counted(found['files'], 'file')})"


def _row(feature: dict[str, Any]) -> list[str]:
    missing, kinds = feature["missing"], feature["kinds"]
    share = (
        "0%" if not missing else "<0.1%" if missing < 0.001 else ">99.9%" if 0.999 < missing < 1 else f"{missing:.1%}"
    )
    sizes = " bytes" if kinds == ["bytes"] and feature["range"] else ""
    lengths = _span(feature["lengths"]) + (" a step" if feature["steps"] and feature["lengths"] else "")
    return [feature["name"], " or ".join(kinds) or "unknown", lengths, share, _span(feature["range"]) + sizes]


def _span(bounds: list[Any] | None) -> str:
    if bounds is None:
        return ""
    low, high = (f"{bound:.6g}" if isinstance(bound, float) else str(bound) for bound in bounds)
    return low if low == high else f"{low} to {high}"
