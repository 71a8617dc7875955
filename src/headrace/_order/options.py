"""The options that decide the order, and the layout that follows from them. Stored states rest on every number here."""

from dataclasses import dataclass
from typing import NamedTuple

from headrace._errors import check_count
from headrace._records.source import Profile

# A window is drawn from at least `_RUNS` places. More mix sorted data better, but each is a request to a store, so only
# a window of fewer than `_LONG_WINDOW` records gets more, to make up for its length.
_RUNS, _MOST_RUNS, _LONG_WINDOW = 64, 192, 65_536
_RECORDS_PER_EXTRA_RUN = 40  # a request to a store also fetches about 20 records past its range
_SMALLEST_RANGE, _ORDERED_RANGE, _LARGEST_READ = 16 << 10, 4 << 20, 8 << 20
_RECORDS_PER_RANGE = 8  # each range also reads about one record that is not its own
ORDERED_WINDOW, _ORDERED_WINDOW_CAP = 8 << 20, 64 << 20
_OPEN_RANGES_CAP = 128 << 20


@dataclass(frozen=True)
class Shuffle:
    """How a loader shuffles. The order is drawn anew each epoch, from the seed.

    Args:
        files: Put the files in random order. With `records`, also read each from random places where it can seek.
        records: Permute the records within windows of this many. 0 keeps them in the order read.
        max_bytes: End a window early once its records take this much memory.
        interleave: Read this many files (or row groups) at once, each from its start. None chooses.
        run: Take this many records from each of them in turn. None chooses.
        batches: Also permute whole batches, within windows of this many.
    """

    files: bool = True
    records: int = 65_536
    max_bytes: int = 512 << 20
    interleave: int | None = None
    run: int | None = None
    batches: int = 0

    def __post_init__(self) -> None:
        object.__setattr__(self, "files", bool(self.files))
        for name, least in (("records", 0), ("max_bytes", 1), ("interleave", 1), ("run", 1), ("batches", 0)):
            if (value := getattr(self, name)) is not None or name not in ("interleave", "run"):
                object.__setattr__(self, name, check_count(name, value, least))


IN_ORDER = Shuffle(files=False, records=0)


@dataclass(frozen=True)
class OrderOptions:
    batch_size: int
    shuffle: Shuffle = IN_ORDER
    seed: int = 0
    partition: str = "bytes"
    keep_rate: float = 1.0
    file_keep_rate: float = 1.0
    repeat: bool = False


class Layout(NamedTuple):
    grain: int  # the length of the ranges that files are cut into
    whole: bool  # files are not cut, except between ranks
    scatter: bool  # ranges are read in random order
    bundle: int  # ranges in each piece
    slots: int  # pieces open at once
    run: int  # records from each in turn
    window: int  # records
    max_bytes: int
    record_group: int  # records are permuted within groups of this many; 0 for not at all
    batch_group: int  # then groups of this many records are permuted; 0 for not at all

    @property
    def permutes(self) -> bool:
        return bool(self.record_group or self.batch_group)


def lay_out(options: OrderOptions, profile: Profile) -> Layout:
    shuffle, batch_size, weight = options.shuffle, options.batch_size, profile.record_weight
    record_group = shuffle.records if shuffle.records > 1 else 0
    batch_group = batch_size if shuffle.batches > 1 and shuffle.batches * batch_size > record_group else 0
    if record_group or batch_group:
        window, max_bytes = max(record_group, batch_group * shuffle.batches), shuffle.max_bytes
    else:
        window = max(ORDERED_WINDOW // (weight * batch_size), 1) * batch_size
        max_bytes = _ORDERED_WINDOW_CAP

    whole = shuffle.interleave is not None or shuffle.run is not None
    scatter = shuffle.files and bool(record_group) and not whole
    mixed_bytes = max(min(record_group * weight, max_bytes), 1)
    run = shuffle.run or profile.run or max(mixed_bytes // weight // _RUNS, 1)
    smallest = max(_SMALLEST_RANGE, _RECORDS_PER_RANGE * weight)
    grain, bundle, slots = max(_ORDERED_RANGE, smallest), 1, shuffle.interleave or (16 if whole else 1)
    if scatter:
        affordable = min(mixed_bytes // weight // _RECORDS_PER_EXTRA_RUN, _MOST_RUNS)
        places = max(min(_RUNS * _LONG_WINDOW // record_group, affordable), _RUNS)
        grain = max(min(mixed_bytes // places, _LARGEST_READ), smallest)
        # Where ranges are too long to give a window enough runs, several are read side by side.
        needed = min(-(-_RUNS * grain // mixed_bytes), _RUNS, record_group, _OPEN_RANGES_CAP // grain)
        slots = max(needed, profile.interleave, 1)
        bundle = min(max(_LARGEST_READ // grain, 1), _RUNS // 2) if slots == 1 else 1
    return Layout(grain, whole, scatter, bundle, slots, run, window, max_bytes, record_group, batch_group)
