"""Forms the windows that follow a cursor. Shuffling permutes references: no record is moved."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from headrace import _native
from headrace._order.cursor import Cursor, Slice, WindowStart
from headrace._order.interleave import Interleaver, Reads, WindowDraft
from headrace._order.keys import FULL, Use, derive, permutation
from headrace._order.options import Layout
from headrace._order.plan import Plan, Schedule
from headrace._order.reads import Read
from headrace._records.source import RecordSet, Source
from headrace._tally import Tally
from headrace._types import Ints


class Window(NamedTuple):
    source: Source
    chunks: list[RecordSet]
    refs: Ints  # in delivery order
    rows: tuple[int, int]  # those of them that are this rank's to deliver
    # From a row and the end of `rows`, what is left once the rows before it are delivered. It holds no records.
    cursor_at: Callable[[int, int], Any]
    pass_key: int
    key: int
    tally: Tally
    ends_pass: bool = False  # a pass that was read from its start ends here

    @property
    def is_new(self) -> bool:
        """False if some of its rows were delivered before a restart. What it passed over was counted then."""
        return self.rows[1] == FULL


class SliceReads(Reads[tuple[Slice, Read]], Protocol):
    def unopened(self) -> tuple[Slice, ...]: ...


def windows(
    schedule: Schedule,
    rank: int,
    world: int,
    cursor: Cursor,
    open_reads: Callable[[Plan, tuple[Slice, ...]], SliceReads],
) -> Iterator[Window]:
    starts, next_pass = list(cursor.starts), cursor.next_pass
    reached: WindowStart | None = None
    while starts or next_pass == 0 or schedule.options.repeat:
        whole_pass, draft = not starts, WindowDraft()
        plan = schedule.plan(next_pass if whole_pass else starts[0].pass_number)
        if whole_pass:
            starts.append(plan.start(rank, world))
            next_pass += 1
            _note_share(plan, rank, world, draft.tally)
        start = starts.pop(0)
        # After a resume, what follows the half-delivered window goes on with the same open readers.
        if reached is None or _place(reached) != _place(start):
            reads = open_reads(plan, start.opened + start.unopened)
            interleaver = Interleaver(reads, plan.layout, len(start.opened), start.turn, start.used)
        more = True
        while more:
            failure = None
            try:
                more = (
                    _fill(interleaver, draft, plan.layout, None if plan.rewritten else start.rows)
                    and start.rows is None
                )
            except Exception as error:
                # In file order, the records before the damage can still be delivered.
                if plan.layout.permutes or plan.rewritten or start.rows is not None:
                    raise
                failure = error
            reached = _next_start(start, reads, interleaver)
            after = Cursor((reached, *starts) if more else tuple(starts), next_pass)
            key = derive(plan.key, Use.WINDOW, start.salt, start.window)
            yield Window(
                plan.source,
                draft.chunks,
                permute(draft.refs(), plan.layout, key),
                start.rows or (0, FULL),
                partial(_cursor_at, start, after),
                plan.key,
                key,
                draft.tally if start.rows is None else Tally(),  # it was counted when the window was first entered
                whole_pass and not more,
            )
            if failure is not None:
                raise failure
            start, draft = reached, WindowDraft()


def _cursor_at(start: WindowStart, after: Cursor, row: int, stop: int) -> Cursor:
    return after if row >= stop else Cursor((start._replace(rows=(row, stop)), *after.starts), after.next_pass)


def _next_start(start: WindowStart, reads: SliceReads, interleaver: Interleaver[tuple[Slice, Read]]) -> WindowStart:
    opened = []
    for slot in interleaver.slots:
        part, read = slot.read
        if slot.chunk is not None:
            part = Slice(*part[:4], slot.chunk.offset(slot.row, read, part.stop - part.start))
        opened.append(part)
    turn = interleaver.turn, interleaver.used
    return WindowStart(start.pass_number, start.salt, start.window + 1, reads.unopened(), tuple(opened), *turn)


def _place(start: WindowStart) -> tuple[object, ...]:
    opened = [(part[:4], part.offset.taken if part.offset else 0) for part in start.opened]
    return start.pass_number, start.unopened, opened, start.turn, start.used


def _note_share(plan: Plan, rank: int, world: int, tally: Tally) -> None:
    tally.count("files_sampled_out", plan.division(world).left_out)
    files = len(plan.source.shards().weights)
    if plan.options.partition == "files" and 0 < files <= rank:
        tally.warn([f'Rank {rank} has no data: there are only {files} files. Use partition="bytes".'])


def _fill(interleaver: Interleaver[Any], draft: WindowDraft, layout: Layout, rows: tuple[int, int] | None) -> bool:
    # A window in file order holds whole batches, so it may have been longer under another batch size.
    count = layout.window if rows is None or layout.permutes else max(layout.window, rows[1])
    more = interleaver.fill(draft, count, layout.max_bytes)
    if more and layout.batch_group:
        return interleaver.fill(draft, draft.count + -draft.count % layout.batch_group, FULL)
    return more


def permute(refs: Ints, layout: Layout, key: int) -> Ints:
    if layout.record_group:
        _native.shuffle(refs, key, layout.record_group)
    if layout.batch_group:
        count = len(refs) // layout.batch_group
        batches = refs[: count * layout.batch_group].reshape(count, layout.batch_group)
        batches[:] = np.take(batches, permutation(count, derive(key, Use.BATCH_ORDER)), axis=0)
    return refs
