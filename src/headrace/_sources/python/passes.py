"""One pass over one shard of a stream. It runs in whichever process the shard was given to."""

import copy
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from headrace._errors import StateError, UsageError
from headrace._native import samples
from headrace._order.keys import derive
from headrace._order.seeding import generator, takes_rng
from headrace._sources.python.examples import inside, pickle_each
from headrace._sources.python.held import HeldExamples
from headrace._sources.python.marks import from_json, to_json
from headrace._sources.python.rows import ByteRows, to_rows
from headrace._types import Ints, Json
from headrace._workers.processes import here

_HANDFUL_BYTES = 2 << 20
_CALL_BYTES, _CALL_SECONDS = 512 << 10, 0.005
_LARGEST_ROW = 1024  # bytes of an example from which making a row of it costs more than it saves
_MARK_VERSION = 1
_UNTAKEN = np.iinfo(np.int64).min
AGAIN = "Pass hr.stream(lambda _: make_iterator(), 1), or an object with __iter__, so that it can be opened again."
_reading = threading.local()


def has_state(value: Any) -> bool:
    return hasattr(value, "state_dict") and hasattr(value, "load_state_dict")


def in_divided_stream() -> bool:
    """Whether this thread is reading a stream for a loader that gives each rank only a part of it."""
    return getattr(_reading, "divided", False)


class Opener:
    """Opens shards. This is the part that workers hold."""

    divided = False  # a loader divides the shards among ranks

    def __init__(self, open_shard: Callable[..., Iterable[Any]]) -> None:
        self._open_shard, self._takes_rng = open_shard, takes_rng(open_shard)

    def __call__(self, shard: int, key: int) -> Iterable[Any]:
        return self._open_shard(shard, rng=generator(key)) if self._takes_rng else self._open_shard(shard)


class OnlyShard:
    """Opens an iterable as the only shard."""

    def __init__(self, iterable: Any) -> None:
        self._iterable = iterable
        self._start = copy.deepcopy(iterable.state_dict()) if has_state(iterable) else None

    def __call__(self, shard: int) -> Any:
        if not has_state(self._iterable):
            return self._iterable
        # Reading ahead moves its state on, so each pass starts from the one that it was given in.
        fresh = copy.copy(self._iterable)
        fresh.load_state_dict(copy.deepcopy(self._start))
        return fresh


class Once:
    """Opens an iterator, the one time that is possible."""

    def __init__(self, iterator: Iterator[Any]) -> None:
        self._iterator, self._unused = iterator, threading.Lock()

    def __call__(self, shard: int) -> Iterator[Any]:
        if not self._unused.acquire(blocking=False):
            raise UsageError(f"A {type(self._iterator).__name__} can be read only once, and this one has been. {AGAIN}")
        return self._iterator


class Handful(NamedTuple):
    examples: HeldExamples
    sizes: Ints
    first: int  # examples of the shard before these
    mark: Json  # from which a pass would start with these
    last: bool


class _Taken(NamedTuple):
    """A handful as the stream gave it."""

    examples: list[Any]
    sizes: Ints
    first: int
    mark: Json
    last: bool
    rows: ByteRows | None  # in place of the examples

    def held_as(self, examples: HeldExamples) -> Handful:
        return Handful(examples, self.sizes, self.first, self.mark, self.last)


class _Model(NamedTuple):
    """Examples that are like this one become rows as they come, so that each reuses the memory of the last."""

    example: Any
    layout: str
    width: int

    @classmethod
    def of(cls, rows: ByteRows) -> "_Model":
        return cls(ByteRows(rows.layout, rows.table[:1]).examples()[0], rows.layout, rows.table.shape[1])


class Pass:
    """Where handfuls end depends on the content alone, so that seeds and marks are the same in any process."""

    def __init__(self, opener: Opener, shard: int, key: int, most: int, mark: Json) -> None:
        self._shard, self._key, self._most = shard, key, most
        self._error: Exception | None = None
        self._model: _Model | None = None
        if mark is not None and mark[0] != _MARK_VERSION:
            raise StateError(f"The state of shard {shard} has format version {mark[0]}. Upgrade Headrace.")
        self._count: int = mark[1] if mark else 0
        states = mark[2] if mark else [None, None]
        here.seed(key)
        self._divided = opener.divided
        iterable = opener(shard, key)
        if not isinstance(iterable, Iterable) and not hasattr(iterable, "__getitem__"):
            raise TypeError(f"open_shard({shard}) must return an iterable, not {iterable!r}.")
        self._restore(iterable, states[0])
        self._iterator = iter(iterable)
        self._restore(self._iterator, states[1])
        holders = (iterable, None if self._iterator is iterable else self._iterator)
        self._holders: list[Any] = [each if has_state(each) else None for each in holders]

    def _restore(self, holder: Any, state: Json) -> None:
        if state is None:
            return
        if not has_state(holder):
            raise StateError(f"Shard {self._shard} was saved with a state, but now has no load_state_dict.")
        holder.load_state_dict(from_json(state[0]))

    def _mark(self) -> Json:
        if not self._count or all(holder is None for holder in self._holders):
            return None
        states = [None if holder is None else [holder.state_dict()] for holder in self._holders]
        try:
            return [_MARK_VERSION, self._count, to_json(states)]
        except TypeError as error:
            self._holders = []
            warnings.warn(f"A stream's state cannot be stored, as {error}. Resuming will replay it.", stacklevel=1)
            return None

    def take(self, *, as_rows: bool) -> Handful:
        """With `as_rows`, small examples become rows of bytes if they can."""
        taken = self._take()
        if (rows := taken.rows) is None:
            rows = to_rows(taken.examples) if as_rows and sum(taken.sizes[:1]) <= _LARGEST_ROW else None
            self._model = rows and _Model.of(rows)
        return taken.held_as(HeldExamples(rows or taken.examples, packed=False))

    def take_packed(self) -> list[Handful]:
        """In a worker: as many handfuls as are small and quick, since a call costs as much as making one."""
        end, taken = perf_counter() + _CALL_SECONDS, [self._take()]
        size = taken[0].sizes.sum()
        while size < _CALL_BYTES and perf_counter() < end and not taken[-1].last and self._error is None:
            more = self._take()
            size += more.sizes.sum()
            if more.mark is None and not more.last:  # no state can tell where it began
                taken[-1].examples.extend(more.examples)
                taken[-1] = taken[-1]._replace(sizes=np.concatenate([taken[-1].sizes, more.sizes]))
            else:
                taken.append(more)
        return [
            each.held_as(HeldExamples(to_rows(each.examples) or pickle_each(each.examples), True)) for each in taken
        ]

    def _take(self) -> _Taken:
        """The examples before an error come before it."""
        if self._error is not None:
            raise self._error
        first, mark = self._count, self._mark()
        examples: list[Any] = []
        (model, layout, width), last = self._model or (None, "", 0), False
        sizes, table = np.full(self._most, _UNTAKEN), np.empty((self._most, width), np.uint8)
        here.seed(derive(self._key, first))
        _reading.divided = self._divided
        try:
            last = samples.take(self._iterator, _HANDFUL_BYTES, inside, sizes, examples, model, table)
        except Exception as error:
            self._error = error
        _reading.divided = False
        sizes = sizes[sizes != _UNTAKEN]
        self._count += len(sizes)
        if self._error is not None:
            self._error.add_note(f"This was raised by shard {self._shard}, after {self._count:,} examples.")
        rows = ByteRows(layout, table[: len(sizes) - len(examples)]) if len(sizes) > len(examples) else None
        if rows is not None and examples:
            examples, rows = rows.examples() + examples, None
        return _Taken(examples, sizes, first, mark, last, rows)
