"""A loader's checked arguments."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from itertools import compress
from threading import TIMEOUT_MAX
from types import SimpleNamespace
from typing import Any, get_args

from headrace._adapters.convert import Convert, converter, row_split
from headrace._adapters.mover import RowSplit
from headrace._data import Data, as_data, default_threads, for_loader
from headrace._dataset import Dataset
from headrace._errors import UsageError, check_choice, check_count
from headrace._order.options import IN_ORDER, OrderOptions, Shuffle
from headrace._order.rules import Rules
from headrace._sources.lane_count import default_lanes
from headrace._stages.budget import Budget
from headrace._stages.callbacks import Callback
from headrace._state.identity import describe_source
from headrace._types import Json, Partition, Uneven
from headrace._workers.processes.pool import Processes

YIELDS_IN_GLOBAL_BATCH = (
    "With global_batch_size, each step is one global batch, so a transform must return one batch for each. To make "
    "more or fewer rows, use .map on the dataset."
)


@dataclass(frozen=True, kw_only=True)
class Options:
    data: Data
    order: OrderOptions
    single_rows: bool
    budget: Budget | None
    global_batch_size: int | None
    steps_per_epoch: int | None
    drop_last: bool
    predicate: Callback | None
    transforms: tuple[Callback, ...]
    rank: int | None
    world_size: int | None
    uneven: str | None
    coordinator: str | None
    make_converter: Callable[[], Convert | None]
    on_device: bool
    row_split: RowSplit | None
    threads: int
    processes: Processes | None
    prefetch: int
    timeout: float | None
    progress: bool
    _identity: Json = field(default_factory=dict)  # not a cached_property, whose one lock all loaders would share

    @property
    def identity(self) -> Json:
        """All that the order rests on, except the ranks. It takes a sample of the files, once."""
        if not self._identity:
            self._identity.update(self._described())
        return self._identity

    def _described(self) -> Json:
        """An option that is None is left out, so that new ones can be added."""
        options, unsized = asdict(self.order), self.single_rows or self.global_batch_size is not None
        options |= {f"shuffle.{name}": value for name, value in options.pop("shuffle").items()}
        options |= {
            "batch_size": asdict(self.budget) if self.budget else None if unsized else self.order.batch_size,
            "global_batch_size": self.global_batch_size,
            "steps_per_epoch": self.steps_per_epoch,
            "drop_last": self.drop_last,
            "filter": self.predicate is not None,
            "weights": self.data._weights,
            "sources": self.data._names,
        }
        described = {name: value for name, value in options.items() if value is not None}
        data = [
            describe_source(source) | ({"edits": editor.described} if editor and editor.described else {})
            for source, editor in zip(self.data._sources, self.data._editors, strict=True)
        ]
        return {"data": data, "options": described}

    @property
    def shuffled(self) -> bool:
        shuffle = self.order.shuffle
        return shuffle.files or shuffle.records > 1 or shuffle.batches > 1

    @cached_property
    def yields(self) -> bool:
        """Whether a transform is written to give several batches for one."""
        return any(transform.yields for transform in self.transforms)

    @property
    def thinned(self) -> bool:
        """Whether some records that are counted are not delivered."""
        skips = any(source.skips for source in self.data._sources)
        return skips or self.predicate is not None or self.order.keep_rate < 1

    @property
    def countable(self) -> bool:
        """Whether the number of steps follows from the number of records."""
        return not (self.thinned or self.yields or self.budget or self.data._edited)

    @property
    def random_filter(self) -> bool:
        return self.predicate is not None and self.predicate.takes_rng


def checked_options(owner: object, arguments: dict[str, Any]) -> Options:
    """`arguments` are those of `Loader`. Worker processes last as long as `owner`."""
    given = SimpleNamespace(**arguments)
    _check_sizes(given)
    _check(given)
    data, budget = as_data(given.data), given.batch_size if isinstance(given.batch_size, Budget) else None
    total, lanes = _count(given, "global_batch_size", 1), _count(given, "lanes", 1)
    if total is not None:
        sources = list(compress(data._sources, data._in_use))
        lanes = lanes or default_lanes(total, sources, given.partition == "files")
        if total % lanes:
            raise UsageError(f"lanes must divide global_batch_size, which is {total}, and {lanes} does not.")
    size = total // lanes if total and lanes else Rules.POOL_STEP if budget else _count(given, "batch_size", 1)
    order = OrderOptions(
        batch_size=size or 1,
        lanes=lanes,
        shuffle=given.shuffle if isinstance(given.shuffle, Shuffle) else Shuffle() if given.shuffle else IN_ORDER,
        seed=check_count("seed", given.seed, -(1 << 63)),
        partition=given.partition,
        keep_rate=float(given.keep_rate),
        file_keep_rate=float(given.file_keep_rate),
        repeat=bool(given.repeat) or given.steps_per_epoch is not None,
    )
    if given.coordinator is not None:  # its list is never shuffled
        order = replace(order, shuffle=replace(order.shuffle, files=False))
    transform, single_rows = given.transform, size is None
    transforms = transform if isinstance(transform, list | tuple) else [] if transform is None else [transform]
    processes = Processes(owner, int(given.processes)) if check_count("processes", given.processes, 0) else None
    if given.to == "arrow" and isinstance(data, Dataset) and given.filter is None and not (transforms or budget):
        data = data._as_stored()
    data = for_loader(
        data,
        order,
        given.collate,
        single_rows=single_rows,
        filtered=given.filter is not None,
        padded=given.uneven == "pad",
        as_columns=budget is not None,
        divided=given.world_size != 1,
        processes=processes,
    )
    options = Options(
        data=data,
        order=order,
        single_rows=single_rows,
        budget=budget,
        global_batch_size=total,
        steps_per_epoch=_count(given, "steps_per_epoch", 1),
        drop_last=bool(given.drop_last),
        predicate=None if given.filter is None else Callback("filter", given.filter, processes),
        transforms=tuple(Callback("transform", each, processes) for each in transforms),
        rank=_count(given, "rank", 0),
        world_size=_count(given, "world_size", 1),
        uneven=given.uneven,
        coordinator=given.coordinator,
        make_converter=converter(given.to, given.device),
        on_device=given.device is not None,
        row_split=row_split(given.to, given.device),
        threads=_count(given, "threads", 1) or default_threads(data, processes),
        processes=processes,
        prefetch=check_count("prefetch", given.prefetch, 0),
        timeout=given.timeout,
        progress=given.progress,
    )
    if options.rank is not None and options.world_size is not None and options.rank >= options.world_size:
        raise UsageError(f"rank must be below world_size, which is {options.world_size}, not {options.rank}.")
    if total is not None:
        _check_global(options, total)
    if options.coordinator is not None:
        _check_coordinated(options, given.data)
    return options


def _count(given: SimpleNamespace, name: str, least: int) -> int | None:
    value = getattr(given, name)
    return None if value is None else check_count(name, value, least)


def _check(given: SimpleNamespace) -> None:
    if not isinstance(given.shuffle, bool | Shuffle):
        raise TypeError(f"shuffle must be True, False or an hr.Shuffle, not {given.shuffle!r}.")
    check_choice("partition", given.partition, get_args(Partition))
    check_choice("uneven", given.uneven, (None, *get_args(Uneven)))
    for name in ("keep_rate", "file_keep_rate"):
        if not (hasattr(rate := getattr(given, name), "__float__") and 0 < rate <= 1):
            raise UsageError(f"{name} must be a number above 0 and at most 1, not {rate!r}.")
    if (timeout := given.timeout) is not None and not (hasattr(timeout, "__float__") and 0 < timeout <= TIMEOUT_MAX):
        raise UsageError(f"timeout must be a finite number of seconds above 0, or None, not {timeout!r}.")
    if given.batch_size is None and given.global_batch_size is None and given.to == "arrow":
        raise UsageError('to="arrow" gives record batches, so it needs a batch_size.')
    if given.uneven == "pad" and given.drop_last:
        raise UsageError('uneven="pad" fills the last batch, and drop_last=True leaves it out. Choose one.')


def _check_sizes(given: SimpleNamespace) -> None:
    if given.global_batch_size is None and given.batch_size is ...:
        raise TypeError("A loader needs a batch_size or a global_batch_size. For single rows, pass batch_size=None.")
    if given.global_batch_size is None and given.lanes is not None:
        raise UsageError("lanes feed a global batch, so pass global_batch_size= in place of batch_size.")
    if isinstance(given.batch_size, Budget):
        if given.global_batch_size is not None:
            raise UsageError(
                "A budget gives batches of any number of rows, so it cannot be part of a global batch. For the same "
                "run on any world size, use .pack with global_batch_size; or leave global_batch_size out."
            )
        if given.drop_last or (isinstance(given.shuffle, Shuffle) and given.shuffle.batches > 1):
            raise UsageError(
                "drop_last and hr.Shuffle(batches=) need batches of one size. Leave them out with a budget."
            )
    elif given.global_batch_size is not None:
        if given.batch_size not in (..., None):
            raise UsageError("global_batch_size takes the place of batch_size. Pass only one of them.")
        given.batch_size = None


def check_world(global_batch_size: int, world: int) -> None:
    if global_batch_size % world:
        raise UsageError(
            f"Each rank gets an equal part of a global batch, so the world size must divide global_batch_size. "
            f"{world} does not divide {global_batch_size}."
        )


def _check_global(options: Options, total: int) -> None:
    check_world(total, options.world_size or 1)
    if options.yields:
        raise UsageError(YIELDS_IN_GLOBAL_BATCH)


def _check_coordinated(options: Options, data: object) -> None:
    if options.row_split is not None and options.row_split.has_replicas:
        raise UsageError("Replicas under a sharding need the same rows, and a coordinator gives each worker its own.")
    if options.global_batch_size is not None:
        raise UsageError(
            "A coordinator's workers come and go, so they cannot keep to the lanes of a global batch. Pass batch_size, "
            "or leave out the coordinator."
        )
    if options.budget or options.data._rewritten:
        raise UsageError(
            "A coordinator hands files on by the records delivered, which .map, .pack and a budget would hide from it. "
            "Use transform=, which may yield, or leave out the coordinator."
        )
    if not isinstance(data, Dataset):
        raise UsageError("A coordinator hands out the files of one hr.dataset, so it takes no mix or Python dataset.")
    if options.rank or (options.world_size or 1) > 1 or options.order.partition != "bytes":
        raise UsageError(
            "With a coordinator, workers claim files in place of a fixed share. Leave out rank, world_size and "
            "partition."
        )
    if options.uneven not in (None, "allow"):
        raise UsageError(
            f"uneven={options.uneven!r} cannot work with a coordinator, whose workers come and go. For equal steps, "
            "pass steps_per_epoch."
        )
