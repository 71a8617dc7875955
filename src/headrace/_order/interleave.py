"""Takes records from the open pieces in turn. The result depends on counts and sizes, never on how reads fell."""

from collections.abc import Iterator
from typing import Protocol

import numpy as np

from headrace import _native
from headrace._order.options import Layout
from headrace._order.pieces import Fetched, Piece
from headrace._order.route import Lot
from headrace._records.source import RecordSet
from headrace._tally import Tally
from headrace._types import Ints

_LONG_RUN = 256  # shorter runs are taken many rounds at a time


class Supply(Protocol):
    """A feed's pieces, each with its reader. It may read ahead."""

    def take(self) -> tuple[Piece, Iterator[Fetched]] | None: ...

    def restart(self) -> None:
        """Reads the pieces not yet taken again."""

    def state(self) -> tuple[Lot, ...]:
        """The lots not yet taken."""


class Taken:
    """The records of one window, in the order taken."""

    def __init__(self) -> None:
        self.chunks: list[RecordSet] = []
        self.count = 0
        self.size = 0  # bytes
        self.tally = Tally()
        self.finished: list[Piece] = []  # pieces with no record after this window
        self._parts: list[Ints] = []
        self._runs: list[int] = []

    def base_of(self, slot: "_Slot") -> int:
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


class _Slot:
    def __init__(self, piece: Piece, reader: Iterator[Fetched]) -> None:
        self.piece, self.reader = piece, reader
        self.chunk: Fetched | None = None
        self.row = self.rows = 0
        self.listed_in: list[RecordSet] | None = None
        self.base = 0

    def lot(self) -> Lot:
        lot = self.piece.lot
        return lot if self.chunk is None else Lot(*lot[:4], self.chunk.cursor(self.row))


class Interleaver:
    def __init__(self, supply: Supply, layout: Layout, opened: int, turn: int, used: int) -> None:
        """The first `opened` pieces of the supply are a leg's slots. Without any, it fills the slots anew."""
        self._supply, self._run = supply, layout.run
        self._slots: list[_Slot] = []
        self._unopened = opened or layout.slots
        self._single = layout.slots == 1
        self.turn, self.used = turn, used

    def state(self) -> tuple[tuple[Lot, ...], tuple[Lot, ...]]:
        """The lots not yet opened, and those being read."""
        return self._supply.state(), tuple(slot.lot() for slot in self._slots)

    def fill(self, taken: Taken, count: int, max_bytes: int) -> bool:
        """Adds records until there are `count`, or they take `max_bytes`. False if they ran out first."""
        while self._unopened and (slot := self._open(taken)):
            self._slots.append(slot)
            self._unopened -= 1
        self._unopened = 0
        while taken.count < count and taken.size < max_bytes:
            if (slot := self._ready(taken)) is None:
                return False
            at_round = not self._single and self._run < _LONG_RUN and self.turn == self.used == 0
            if not (at_round and self._take_rounds(taken, count, max_bytes)):
                self._take_run(slot, taken, count, max_bytes)
        return True

    def _open(self, taken: Taken) -> _Slot | None:
        if (opened := self._supply.take()) is None:
            return None
        if opened[0].warning:
            taken.tally.warn([opened[0].warning])
        return _Slot(*opened)

    def _ready(self, taken: Taken) -> _Slot | None:
        """The slot whose turn it is, with a record in hand. A piece that ends leaves its turn to the next piece."""
        while self._slots:
            slot = self._slots[self.turn]
            if slot.row < slot.rows:
                return slot
            if (chunk := next(slot.reader, None)) is not None:
                slot.chunk, slot.row, slot.rows, slot.listed_in = chunk, chunk.first, len(chunk.offsets) - 1, None
                if chunk.tally:
                    taken.tally.add(chunk.tally)
                if chunk.realigns:
                    self._supply.restart()
                continue
            taken.finished.append(slot.piece)
            if following := self._open(taken):
                self._slots[self.turn] = following
            else:
                del self._slots[self.turn]
                self.turn, self.used = self.turn % max(len(self._slots), 1), 0
        return None

    def _take_run(self, slot: _Slot, taken: Taken, count: int, max_bytes: int) -> None:
        assert slot.chunk is not None
        offsets, row = slot.chunk.offsets, slot.row
        length = min(slot.rows - row, count - taken.count)
        if not self._single:
            length = min(length, self._run - self.used)
        start = offsets.item(row)
        if taken.size + offsets.item(row + length) - start >= max_bytes:
            length = int(np.searchsorted(offsets, start + max_bytes - taken.size)) - row
        taken.add_run(taken.base_of(slot) + row, length)
        taken.size += offsets.item(row + length) - start
        slot.row += length
        if not self._single:
            self.used += length
            if self.used == self._run:
                self.turn, self.used = (self.turn + 1) % len(self._slots), 0

    def _take_rounds(self, taken: Taken, count: int, max_bytes: int) -> bool:
        """Takes as many whole rounds as every slot has in hand, if that is several."""
        slots, run = self._slots, self._run
        rounds = min(min(slot.rows - slot.row for slot in slots), (count - taken.count) // len(slots)) // run
        while rounds > 1:
            length = rounds * run
            size = sum(
                slot.chunk.offsets.item(slot.row + length) - slot.chunk.offsets.item(slot.row)
                for slot in slots
                if slot.chunk
            )
            if taken.size + size < max_bytes:
                firsts = np.array([taken.base_of(slot) + slot.row for slot in slots])
                taken.add_refs((np.arange(length).reshape(rounds, 1, run) + firsts[:, None]).reshape(-1))
                taken.size += size
                for slot in slots:
                    slot.row += length
                return True
            rounds //= 2
        return False
