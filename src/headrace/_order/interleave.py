"""Takes records from the open reads in turn. The result depends on counts and sizes, never on how reads fell."""

from collections.abc import Iterator
from typing import Generic, Protocol, TypeVar

import numpy as np

from headrace import _native
from headrace._order.options import Layout
from headrace._order.reads import KeptChunk
from headrace._records.source import RecordSet
from headrace._tally import Tally
from headrace._types import Ints

_LONG_RUN = 256  # shorter runs are taken many rounds at a time

R = TypeVar("R", covariant=True)


class Reads(Protocol[R]):
    """Opens one read after another. `R` is whatever names a read."""

    def open(self, tally: Tally) -> tuple[R, Iterator[KeptChunk]] | None: ...

    def restart(self) -> None:
        """Forgets what it has read ahead."""


class WindowDraft:
    """The records of one window, in the order taken."""

    def __init__(self) -> None:
        self.chunks: list[RecordSet] = []
        self.count = 0
        self.size = 0  # bytes
        self.tally = Tally()
        self._parts: list[Ints] = []
        self._runs: list[int] = []

    def base_of(self, slot: "Slot[object]") -> int:
        """The ref of row 0 of the slot's chunk."""
        if slot.listed_in is not self.chunks:
            assert slot.chunk is not None
            slot.listed_in, slot.base = self.chunks, len(self.chunks) << 32
            self.chunks.append(slot.chunk.records)
        return slot.base

    def add_run(self, first: int, count: int) -> None:
        self._runs += (first, count)
        self.count += count

    def add_refs(self, refs: Ints) -> None:
        self._parts += (_native.expand_runs(self._runs), refs)
        self._runs = []
        self.count += len(refs)

    def refs(self) -> Ints:
        last = _native.expand_runs(self._runs)
        return np.concatenate([*self._parts, last]) if self._parts else last


class Slot(Generic[R]):
    """An open read."""

    def __init__(self, read: R, chunks: Iterator[KeptChunk]) -> None:
        self.read, self.chunks = read, chunks
        self.chunk: KeptChunk | None = None
        self.row = self.rows = 0
        self.listed_in: list[RecordSet] | None = None
        self.base = 0


class Interleaver(Generic[R]):
    def __init__(self, reads: Reads[R], layout: Layout, opened: int = 0, turn: int = 0, used: int = 0) -> None:
        """The first `opened` reads were open at a restart point. Without any, it opens as many as the layout says."""
        self._reads, self._run = reads, layout.run
        self.slots: list[Slot[R]] = []
        self._unopened = opened or layout.slots
        self._single = layout.slots == 1
        self.turn, self.used = turn, used

    def fill(self, draft: WindowDraft, count: int, max_bytes: int) -> bool:
        """Adds records until there are `count`, or they take `max_bytes`. False if they ran out first."""
        while self._unopened and (slot := self._open(draft)):
            self.slots.append(slot)
            self._unopened -= 1
        self._unopened = 0
        while draft.count < count and draft.size < max_bytes:
            if (slot := self._ready(draft)) is None:
                return False
            at_round = not self._single and self._run < _LONG_RUN and self.turn == self.used == 0
            if not (at_round and self._take_rounds(draft, count, max_bytes)):
                self._take_run(slot, draft, count, max_bytes)
        return True

    def _open(self, draft: WindowDraft) -> Slot[R] | None:
        opened = self._reads.open(draft.tally)
        return None if opened is None else Slot(*opened)

    def _ready(self, draft: WindowDraft) -> Slot[R] | None:
        """The slot whose turn it is, with a record in hand. A read that ends leaves its turn to the next read."""
        while self.slots:
            slot = self.slots[self.turn]
            if slot.row < slot.rows:
                return slot
            if (chunk := next(slot.chunks, None)) is not None:
                slot.chunk, slot.row, slot.rows, slot.listed_in = chunk, chunk.first, len(chunk.offsets) - 1, None
                if chunk.tally:
                    draft.tally.add(chunk.tally)
                if chunk.realigns:
                    self._reads.restart()
                continue
            if following := self._open(draft):
                self.slots[self.turn] = following
            else:
                del self.slots[self.turn]
                self.turn, self.used = self.turn % max(len(self.slots), 1), 0
        return None

    def _take_run(self, slot: Slot[R], draft: WindowDraft, count: int, max_bytes: int) -> None:
        assert slot.chunk is not None
        offsets, row = slot.chunk.offsets, slot.row
        length = min(slot.rows - row, count - draft.count)
        if not self._single:
            length = min(length, self._run - self.used)
        start = offsets.item(row)
        if draft.size + offsets.item(row + length) - start >= max_bytes:
            length = int(np.searchsorted(offsets, start + max_bytes - draft.size)) - row
        draft.add_run(draft.base_of(slot) + row, length)
        draft.size += offsets.item(row + length) - start
        slot.row += length
        if not self._single:
            self.used += length
            if self.used == self._run:
                self.turn, self.used = (self.turn + 1) % len(self.slots), 0

    def _take_rounds(self, draft: WindowDraft, count: int, max_bytes: int) -> bool:
        """Takes as many whole rounds as every slot has in hand, if that is several."""
        slots, run = self.slots, self._run
        rounds = min(min(slot.rows - slot.row for slot in slots), (count - draft.count) // len(slots)) // run
        while rounds > 1:
            length = rounds * run
            size = sum(
                slot.chunk.offsets.item(slot.row + length) - slot.chunk.offsets.item(slot.row)
                for slot in slots
                if slot.chunk
            )
            if draft.size + size < max_bytes:
                firsts = np.array([draft.base_of(slot) + slot.row for slot in slots])
                draft.add_refs((np.arange(length).reshape(rounds, 1, run) + firsts[:, None]).reshape(-1))
                draft.size += size
                for slot in slots:
                    slot.row += length
                return True
            rounds //= 2
        return False
