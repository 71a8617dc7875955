"""`headrace bench`."""

from dataclasses import replace
from time import perf_counter, process_time
from typing import Annotated, Any, cast

from typer import Option

from headrace._cli.options import AsJson, Csv, Names, Paths, Pattern, SkipCorrupt, Split, open_dataset
from headrace._cli.output import counted, progress, say, show_json, show_table
from headrace._errors import UsageError
from headrace._features.specs import Raw
from headrace._loader.loader import Loader
from headrace._order.options import IN_ORDER, Shuffle
from headrace._types import Framework
from headrace._workers.cpus import usable_cpus

_CONSUMER_STAGES = ("waiting", "consumer")
_BAR = 30


def bench(
    paths: Paths,
    batch_size: Annotated[int, Option("--batch-size", "-b", min=1, metavar="N", help="Records in a batch.")] = 1024,
    shuffle: Annotated[bool, Option(help="Shuffle files and records.")] = True,
    threads: Annotated[int | None, Option(min=1, metavar="N", help="By default, the CPUs that may be used.")] = None,
    interleave: Annotated[int | None, Option(min=1, metavar="N", help="Files to read at once.")] = None,
    to: Annotated[str, Option(metavar="NAME", help="numpy, torch, jax or arrow.")] = "numpy",
    seconds: Annotated[float, Option(min=0, metavar="S", help="How long to run after the first batch.")] = 5,
    names: Names = None,
    raw: Annotated[bool, Option("--raw", help="Read each record's bytes, unparsed.")] = False,
    pattern: Pattern = None,
    split: Split = None,
    csv: Csv = None,
    skip_corrupt: SkipCorrupt = False,
    as_json: AsJson = False,
) -> None:
    """Measure a loader's rate, where its time goes, and what to change."""
    if raw and names:
        raise UsageError("--raw does not parse the records, so it cannot be used with --feature.")
    began, threads = perf_counter(), threads or usable_cpus()
    data = open_dataset(
        paths, Raw() if raw else names or None, pattern=pattern, split=split, csv=csv, skip=skip_corrupt
    )
    if not data._source.survey().records:
        raise UsageError("The files hold no records, so there is nothing to time.")
    order = replace(Shuffle() if shuffle else IN_ORDER, interleave=interleave)
    with (
        Loader(data, batch_size, shuffle=order, repeat=True, threads=threads, to=cast(Framework, to)) as loader,
        progress("loading", None, "records") as advance,
    ):
        batches = iter(loader)
        next(batches)
        start, cpu_start, records = perf_counter(), process_time(), 0
        for _ in batches:
            records += batch_size
            advance(batch_size)
            if (elapsed := perf_counter() - start) >= seconds:
                break
        cpu, stats = process_time() - cpu_start, loader.stats()
    report = {
        "records_per_second": records / elapsed,
        "records": records,
        "elapsed_seconds": elapsed,
        "first_batch_seconds": start - began,
        "cpu_seconds": cpu,
        "batch_size": batch_size,
        "threads": threads,
        "shuffle": shuffle,
        **{name: stats[name] for name in ("seconds", "bottleneck", "advice")},
    }
    (show_json if as_json else _show)(report)


def _show(report: dict[str, Any]) -> None:
    rate, cpu = report["records_per_second"], report["cpu_seconds"]
    order = "shuffled" if report["shuffle"] else "in order"
    show_table(
        [
            ("Rate", f"{rate:,.0f} records/s, {rate / report['batch_size']:,.1f} batches/s"),
            ("Loader", f"batches of {report['batch_size']:,}, {order}, {counted(report['threads'], 'thread')}"),
            ("First batch", f"{report['first_batch_seconds']:.2f} s"),
            ("CPU", f"{cpu / report['elapsed_seconds']:.1f} cores, {cpu / report['records'] * 1e6:,.2f} us a record"),
        ]
    )
    stages = {stage: spent for stage, spent in report["seconds"].items() if spent and stage not in _CONSUMER_STAGES}
    shares = {stage: spent / sum(stages.values()) for stage, spent in stages.items()}
    rows = [
        (stage, f"{stages[stage]:.2f}", f"{share:.0%}", "#" * round(share * _BAR)) for stage, share in shares.items()
    ]
    say()
    show_table(rows, ("Stage", "Seconds", "Share", ""), right=(1, 2))
    say()
    show_table([("Bottleneck", str(report["bottleneck"])), ("Advice", str(report["advice"]))])
