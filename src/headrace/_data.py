"""What a loader reads: one source, or several with weights."""

import copy
import hashlib
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import replace
from functools import partial
from itertools import compress
from numbers import Real
from typing import Any, Literal, Self

from headrace._errors import SchemaError, UsageError, check_count
from headrace._loading.load import load, load_options
from headrace._loading.scan import Part, python_rows
from headrace._order.options import OrderOptions
from headrace._order.plan import Counted
from headrace._order.rules import Rules
from headrace._records.finisher import Finisher, finisher_of
from headrace._records.source import Source
from headrace._sources.counts import RecordCounts
from headrace._sources.files import FileSource
from headrace._sources.python.base import Binding, PythonSource
from headrace._sources.python.examples import Assembly, examples_as_columns
from headrace._sources.python.indexed import IndexedSource
from headrace._sources.python.passes import Once, OnlyShard, has_state
from headrace._sources.python.streams import StreamSource
from headrace._stages.edits.editor import Edit, Editor
from headrace._stages.edits.holdout import Holdout
from headrace._stages.edits.map import Map
from headrace._stages.edits.pack import checked_pack
from headrace._types import Framework, Partition
from headrace._workers.cpus import usable_cpus
from headrace._workers.processes.pool import Processes


class Data:
    """What a loader reads. `map`, `pack` and `holdout` each give new data, and leave this as it is."""

    def __init__(
        self,
        sources: list[Source],
        counts: list[RecordCounts],
        weights: list[float] | None = None,
        names: list[str] | None = None,
        edits: list[tuple[Edit, ...]] | None = None,
    ) -> None:
        self._sources, self._counts, self._weights, self._names = sources, counts, weights, names
        self._edits = edits or [()] * len(sources)
        self._editors: list[Editor | None] = [None] * len(sources)  # once it is bound to a loader

    def map(self, function: Callable[..., Any]) -> Self:
        """Returns data whose rows are what `function(columns)` makes of the records: any number of rows from some.

        It runs in the workers, before batching, and returns a dict of arrays or lists. A list of lists becomes an
        `hr.Ragged`. If it has a parameter `rng` it gets a seeded generator. Under a shuffle, the rows of one record are
        spread over the window. It must give the same rows for the same input, since a resume calls it again.
        """
        return self._with(Map(function))

    def pack(
        self,
        columns: str | Sequence[str],
        length: int,
        *,
        method: Literal["best_fit", "concat"] = "best_fit",
        too_long: Literal["error", "cut", "split"] = "error",
        pad: float = 0,
    ) -> Self:
        """Returns data whose rows have `length` values, from several records each.

        Rows also have `segment_ids`, which count their records from 1 and are 0 in padding, and `positions`, which
        count from 0 in each record. Other columns are left out. The datasets of a mix are each packed by themselves.

        Args:
            columns: A ragged column's name, or several whose lengths are equal.
            method: "best_fit" keeps records whole. "concat" cuts them at each row's end, and loses no value.
            too_long: Under "best_fit", for a record longer than a row: "error", "cut" it, or "split" it over rows.
            pad: What fills the rest of a row.
        """
        return self._with(checked_pack(columns, length, method, too_long, pad))

    def holdout(self, fraction: float, *, by: str | None = None, seed: int = 0) -> tuple[Self, Self]:
        """Returns `(rest, held)`, where about `fraction` of the records are held out.

        A record's side follows from a hash of its integer or string in column `by`. It is the same in every format,
        order, epoch and release, and when files are added. Without `by`, it follows from its file's name and its place.
        """
        if not (isinstance(fraction, Real) and 0 <= float(fraction) <= 1):
            raise UsageError(f"fraction must be a number from 0 to 1, not {fraction!r}.")
        if not isinstance(by, str | None):
            raise TypeError(f"by must be the name of a column, or None, not {by!r}.")
        side = partial(Holdout, float(fraction), by, check_count("seed", seed, -(1 << 63)))
        return self._with(side(False)), self._with(side(True))

    def rows(self) -> Iterator[dict[str, Any]]:
        """Yields each row as a dict of Python values, in order. The datasets of a mix come one after another.

        Each value has the shape of its spec. Parquet columns without a spec of yours keep their own types: text,
        dicts, times, decimals and None.
        """
        return python_rows(self._as_stored()._parts())

    def load(
        self,
        *,
        rank: int = 0,
        world_size: int = 1,
        partition: Partition = "bytes",
        to: Framework = "numpy",
        threads: int | None = None,
        progress: bool = False,
    ) -> Any:
        """Returns a rank's share as one batch, in file order. It needs little more memory than the result.

        A rank with no records gets empty columns of the right dtypes and widths; after `map` or `pack`, no columns.

        Args:
            rank, world_size: Which share, and of how many. They are never looked up: by default it is everything.
            partition: Shares that are equal in "bytes", or in "records" (files are counted once), or whole "files".
            to: "numpy", "torch" or "jax" for a dict of columns, or "arrow" for a table.
            threads: By default the CPUs that this process may use.
            progress: Show a progress bar.
        """
        options = load_options(rank, world_size, partition, threads, progress)
        return load((self._as_stored() if to == "arrow" else self)._parts(partition), options, to)

    def __repr__(self) -> str:
        return f"<headrace data: {self._summary()}>"

    def _summary(self) -> str:
        """It reads nothing, and shows no path, since a URL may hold a secret."""
        parts = [
            ", ".join([_summary_of(source), *(type(edit).__name__.lower() for edit in edits)])
            for source, edits in zip(self._sources, self._edits, strict=True)
        ]
        if self._weights is None:
            return parts[0]
        names = [f"{name!r} " for name in self._names] if self._names else [""] * len(parts)
        shares = [weight / sum(self._weights) for weight in self._weights]
        return "a mix of " + ", ".join(map("{:.3g}% {}({})".format, (100 * each for each in shares), names, parts))

    def _with(self, edit: Edit) -> Self:
        data = copy.copy(self)
        data._edits = [(*edits, edit) for edits in self._edits]
        return data

    def _as_stored(self) -> "Data":
        return self

    def _parts(self, partition: str = "bytes") -> list[Part]:
        """For reading without a loader."""
        data = for_loader(self, OrderOptions(1, partition=partition), None, as_columns=True, divided=False)
        return list(compress(map(Part, data._sources, data._counts, data._editors), data._in_use))

    def _counted(self, index: int) -> Counted:
        editor = self._editors[index]
        return Counted(self._sources[index], self._counts[index], editor is not None and editor.rewrites)

    @property
    def _edited(self) -> bool:
        return any(self._edits) or any(self._editors)

    @property
    def _rewritten(self) -> bool:
        return any(editor is not None and editor.rewrites for editor in self._editors)

    def _gives_examples(self, index: int) -> bool:
        """Whether a source's rows stay Python objects until they are a batch."""
        only_holdouts = all(isinstance(edit, Holdout) for edit in self._edits[index])
        return isinstance(self._sources[index], PythonSource) and only_holdouts and not self._counted(index).rewritten

    @property
    def _in_python(self) -> bool:
        return self._gives_examples(0)

    @property
    def _in_use(self) -> list[bool]:
        return [weight > 0 for weight in self._weights or [1]]

    @property
    def _keys(self) -> list[int]:
        """For each source's draws. A named one keeps its key when others come and go."""
        if self._names is None:
            return list(range(len(self._sources)))
        return [int.from_bytes(hashlib.blake2b(os.fsencode(name), digest_size=8).digest()) for name in self._names]

    def _finisher(self) -> Finisher:
        """A batch is finished once, after mixing, so all sources that have data must ask for the same."""
        filled = [index for index, source in enumerate(self._sources) if source.shards().weights.any()] or [0]
        first, *others = (None if self._counted(index).rewritten else self._sources[index] for index in filled)
        for other in others:
            if odd := sorted(_padded_by_batch(first).items() ^ _padded_by_batch(other).items()):
                name, spec = odd[0]
                raise SchemaError(
                    f"Column {name!r} is {spec} in only some datasets of the mix. That pads each batch as a whole, so "
                    "declare it alike in all of them, or give it a fixed length or size.",
                    feature=name,
                )
        return Finisher() if first is None else finisher_of(first)


def _summary_of(source: Source) -> str:
    if isinstance(source, FileSource):
        files = source.fileset.files
        return f"{len(files):,} file{'s' * (len(files) != 1)}, {sum(file.size for file in files):,} bytes"
    if isinstance(source, IndexedSource):
        return f"{source.size()[1]:,} examples"
    return f"a stream of {len(source.shards().weights):,} shards"


def _padded_by_batch(source: Source | None) -> dict[str, str]:
    features = source.features() if isinstance(source, FileSource) else None
    specs: Any = features.items() if isinstance(features, dict) else ()
    return {
        name: repr(replace(spec, key=None) if getattr(spec, "key", None) else spec)
        for name, spec in specs
        if spec._finisher(name)
    }


def _of(source: Any) -> Data:
    return Data([source], [RecordCounts(source)])


def stream(open_shard: Callable[..., Iterable[Any]], shards: int) -> Data:
    """Returns data for a loader whose examples are those of `open_shard(index)`, for each index below `shards`.

    The loader divides the shards among ranks and processes, and opens each where it is read, once an epoch. A shard
    resumes through its own `state_dict` and `load_state_dict` if it has them, and else by being read again. If
    `open_shard` has a parameter `rng`, it gets a NumPy generator that follows the seed, the epoch and the shard.
    """
    if not callable(open_shard):
        raise TypeError(f"open_shard must be a function from a shard's index to an iterable, not {open_shard!r}.")
    return _of(StreamSource(open_shard, check_count("shards", shards, 0)))


def as_data(data: Any) -> Data:
    if isinstance(data, Data):
        return data
    if isinstance(data, str | bytes | os.PathLike):
        raise TypeError(f"A loader takes a dataset, not a path. Pass hr.dataset({os.fspath(data)!r}).")
    if isinstance(data, Set):
        raise TypeError("A set has no order that ranks and epochs could agree on. Pass sorted(data).")
    if isinstance(data, Mapping) and data and 0 not in data:
        raise TypeError("A loader indexes its data from 0, and this dict has other keys. Pass a list of examples.")
    # Torch's IterableDataset inherits a __getitem__ that only raises.
    only_iterable = isinstance(data, getattr(sys.modules.get("torch.utils.data"), "IterableDataset", ()))
    if hasattr(type(data), "__len__") and hasattr(type(data), "__getitem__") and not only_iterable:
        return _of(IndexedSource(data))
    if isinstance(data, Iterator) and not has_state(data) and not only_iterable:
        return stream(Once(data), 1)
    if isinstance(data, Iterable):
        return stream(OnlyShard(data), 1)
    hint = " For a function that yields examples, pass hr.stream(lambda _: function(), 1)." if callable(data) else ""
    raise TypeError(
        "A loader takes the result of hr.dataset, hr.stream or hr.mix, an object with __len__ and __getitem__, or an "
        f"iterable, not {type(data).__name__}.{hint}"
    )


def for_loader(
    data: Data,
    options: OrderOptions,
    collate: Callable[[list[Any]], Any] | None,
    *,
    as_columns: bool,
    divided: bool,
    single_rows: bool = False,
    filtered: bool = False,
    padded: bool = False,
    processes: Processes | None = None,
) -> Data:
    """Binds Python datasets and edits to one loader. With `as_columns`, examples become columns as they are read."""
    examples = data._in_python and not as_columns
    if collate is not None:
        if not callable(collate):
            raise TypeError(f"collate must be a function from a list of examples to a batch, not {collate!r}.")
        if not examples:
            raise UsageError(
                "Files, .map, .pack and a budget give columns, so there is nothing to collate. Use transform=."
            )
        if single_rows and not filtered:  # a filter still sees collated examples
            raise UsageError("batch_size=None yields examples as they are, so it takes no collate. Use transform=.")
    bound = Data(list(data._sources), list(data._counts), data._weights, data._names, data._edits)
    shared, mixed = Assembly(collate), len(data._sources) > 1
    for index, (source, edits) in enumerate(zip(data._sources, data._edits, strict=True)):
        to_columns = isinstance(source, PythonSource) and not examples
        if edits or to_columns:
            bound._editors[index] = Editor(edits, to_columns, processes)
        if not isinstance(source, PythonSource):
            continue
        use = Binding(options, shared, index, mixed, filtered, padded, divided, processes)
        if to_columns:  # the order of its rows may not rest on the batch size
            whole = replace(options, batch_size=Rules.POOL_STEP)
            use = Binding(
                whole, Assembly(examples_as_columns), 0, False, False, padded, divided, processes, rewritten=True
            )
        if processes is not None and (to_columns or not index):
            processes.share(use.assembly)
        own: Any = source.bound(use)
        bound._sources[index], bound._counts[index] = own, RecordCounts(own)
    return bound


def default_threads(data: Data, processes: Processes | None) -> int:
    """Python datasets are seldom safe on several threads. With processes, threads mostly wait for them."""
    if any(isinstance(source, PythonSource) for source in data._sources):
        return 1 if processes is None else 2 * processes.count
    return max(usable_cpus(), 0 if processes is None else processes.count * (1 + data._rewritten))
