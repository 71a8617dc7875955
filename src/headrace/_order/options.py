"""The options that decide the order, and the layout that follows from them."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from headrace._errors import check_count
from headrace._order.rules import Rules
from headrace._records.source import Profile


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
    batch_size: int  # of one lane
    shuffle: Shuffle = IN_ORDER
    seed: int = 0
    partition: str = "bytes"
    keep_rate: float = 1.0
    file_keep_rate: float = 1.0
    repeat: bool = False
    lanes: int | None = None  # if they are not the ranks

    @property
    def batch_group(self) -> int:
        """The records that are permuted as one; 0 if the window over records already covers all the batches."""
        batches = self.shuffle.batches
        return self.batch_size if batches > 1 and batches * self.batch_size > self.shuffle.records else 0


class Layout(NamedTuple):
    grain: int  # the length of the spans that shards are cut into
    whole: bool  # shards are not cut, except between ranks
    scatter: bool  # spans are read in random order
    bundle: int  # spans in each read
    slots: int  # reads open at once
    run: int  # records from each in turn
    window: int  # records
    max_bytes: int
    record_group: int  # records are permuted within groups of this many; 0 for not at all
    batch_group: int  # then groups of this many records are permuted; 0 for not at all

    @property
    def permutes(self) -> bool:
        return bool(self.record_group or self.batch_group)


def lay_out(options: OrderOptions, profile: Profile, rewritten_bytes: float = 0) -> Layout:
    """`rewritten_bytes` is the size of a decoded record, if windows are rewritten."""
    layout = _for_one_rank(options, profile)
    if rewritten_bytes:
        budget = layout.max_bytes // Rules.REWRITTEN_PART if layout.permutes else Rules.REWRITTEN_ORDERED_BYTES
        fitting = max(int(budget // max(rewritten_bytes, 1 if profile.run else profile.record_weight)), 1)
        shuffle = replace(options.shuffle, records=min(options.shuffle.records, max(fitting, 2)))
        layout = _for_one_rank(replace(options, shuffle=shuffle), profile)
        layout = layout._replace(window=min(layout.window, fitting) if layout.permutes else fitting, max_bytes=budget)
    if (lanes := options.lanes or 1) == 1:
        return layout
    # The lanes together draw from as many places as one rank would, and hold as much.
    window, most = -(-layout.window // lanes), min(lanes, Rules.MOST_DIVIDED)
    return layout._replace(
        grain=layout.grain
        if layout.scatter
        else max(layout.grain // most, Rules.RECORDS_PER_SPAN * profile.record_weight),
        bundle=min(layout.bundle, max(Rules.PLACES // lanes, 1)),
        slots=layout.slots if options.shuffle.interleave else -(-layout.slots // lanes),
        window=max(window, layout.batch_group * options.shuffle.batches),
        max_bytes=-(-layout.max_bytes // lanes),
        record_group=layout.record_group and max(-(-layout.record_group // lanes), 2),
    )


def _for_one_rank(options: OrderOptions, profile: Profile) -> Layout:
    shuffle, batch_size, weight = options.shuffle, options.batch_size, profile.record_weight
    record_group, batch_group = shuffle.records if shuffle.records > 1 else 0, options.batch_group
    if record_group or batch_group:
        window, max_bytes = max(record_group, batch_group * shuffle.batches), shuffle.max_bytes
    else:
        step = 1 if options.lanes else batch_size
        window = max(Rules.ORDERED_WINDOW_BYTES // (weight * step), 1) * step
        max_bytes = Rules.ORDERED_WINDOW_CAP

    whole = shuffle.interleave is not None or shuffle.run is not None
    scatter = shuffle.files and bool(record_group) and not whole
    mixed_bytes = max(min(record_group * weight, max_bytes), 1)
    run = shuffle.run or profile.run or max(mixed_bytes // weight // Rules.PLACES, 1)
    smallest = max(Rules.SMALLEST_SPAN, Rules.RECORDS_PER_SPAN * weight)
    grain, bundle = max(Rules.ORDERED_SPAN, smallest), 1
    slots = shuffle.interleave or (Rules.WHOLE_SHARDS_OPEN if whole else 1)
    if scatter:
        affordable = min(mixed_bytes // weight // Rules.RECORDS_PER_EXTRA_PLACE, Rules.MOST_PLACES)
        places = max(min(Rules.PLACES * Rules.LONG_WINDOW // record_group, affordable), Rules.PLACES)
        grain = max(min(mixed_bytes // places, Rules.LARGEST_READ), smallest)
        # Where spans are too long to give a window enough places, several are read side by side.
        needed = -(-Rules.PLACES * grain // mixed_bytes)
        slots = max(min(needed, Rules.PLACES, record_group, Rules.OPEN_SPANS_BYTES // grain), profile.interleave, 1)
        bundle = min(max(Rules.LARGEST_READ // grain, 1), Rules.PLACES // 2) if slots == 1 else 1
    return Layout(grain, whole, scatter, bundle, slots, run, window, max_bytes, record_group, batch_group)
