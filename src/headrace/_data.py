"""What a loader reads: one source, or several with weights."""

import hashlib
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from dataclasses import replace
from typing import Any

from headrace._errors import SchemaError, UsageError, check_count
from headrace._order.options import OrderOptions
from headrace._records.finisher import Finisher
from headrace._records.source import Source
from headrace._sources.counts import RecordCounts
from headrace._sources.files import FileSource
from headrace._sources.python.base import PythonSource, Use
from headrace._sources.python.examples import Assembly
from headrace._sources.python.indexed import IndexedSource
from headrace._sources.python.passes import Once, Whole, has_state
from headrace._sources.python.streams import StreamSource
from headrace._workers.cpus import usable_cpus
from headrace._workers.processes.pool import Processes


class Data:
    def __init__(
        self,
        sources: list[Source],
        counts: list[RecordCounts],
        weights: list[float] | None = None,
        names: list[str] | None = None,
    ) -> None:
        self._sources, self._counts, self._weights, self._names = sources, counts, weights, names

    @property
    def _in_python(self) -> bool:
        return isinstance(self._sources[0], PythonSource)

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
        first, *others = [source for source in self._sources if source.shards().weights.any()] or self._sources[:1]
        for other in others:
            if odd := sorted(_padded_by_batch(first).items() ^ _padded_by_batch(other).items()):
                name, spec = odd[0]
                raise SchemaError(
                    f"Column {name!r} is {spec} in only some datasets of the mix. That pads each batch as a whole, so "
                    "declare it alike in all of them, or give it a fixed length or size.",
                    feature=name,
                )
        finish = first.finisher()
        return finish if isinstance(finish, Finisher) else Finisher(finish)


def _padded_by_batch(source: Source) -> dict[str, str]:
    features = source.features() if isinstance(source, FileSource) else None
    specs: Any = features.items() if isinstance(features, dict) else ()
    return {
        name: repr(replace(spec, key=None) if getattr(spec, "key", None) else spec)
        for name, spec in specs
        if spec._finisher(name)
    }


def _of(*sources: Any, weights: list[float] | None = None, names: list[str] | None = None) -> Data:
    return Data(list(sources), [RecordCounts(source) for source in sources], weights, names)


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
        return stream(Whole(data), 1)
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
    single_rows: bool,
    filtered: bool,
    padded: bool,
    divided: bool,
    processes: Processes | None,
) -> Data:
    """Binds Python datasets to one loader. Files are the same for all."""
    if collate is not None:
        if not callable(collate):
            raise TypeError(f"collate must be a function from a list of examples to a batch, not {collate!r}.")
        if not data._in_python:
            raise UsageError("Files are decoded straight into columns, so there is nothing to collate. Use transform=.")
        if single_rows and not filtered:  # a filter still sees collated examples
            raise UsageError("batch_size=None yields examples as they are, so it takes no collate. Use transform=.")
    if not data._in_python:
        return data
    assembly, mixed = Assembly(collate), len(data._sources) > 1
    if processes is not None:
        processes.share(assembly)
    sources = [
        source.bound(Use(options, assembly, part, mixed, filtered, padded, divided, processes))
        for part, source in enumerate(data._sources)
        if isinstance(source, PythonSource)
    ]
    return _of(*sources, weights=data._weights, names=data._names)


def default_threads(data: Data, processes: Processes | None) -> int:
    """Python datasets are seldom safe on several threads. With processes, threads mostly wait for them."""
    if data._in_python:
        return 1 if processes is None else 2 * processes.count
    return max(usable_cpus(), 0 if processes is None else processes.count)
