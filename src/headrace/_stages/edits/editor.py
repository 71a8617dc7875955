"""Applies a dataset's edits to windows.

A holdout only removes records, so it works as they are decoded. A map or a pack makes other rows, so a window is then
rewritten as a whole: all its records go through them, and the rows that come out are permuted. Those rows follow from
the window alone, so a cursor can count them as it counts records, and a resume rewrites the window again.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import takewhile
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from headrace._columns import rows_in
from headrace._columns.lists import as_column, concat_alike
from headrace._errors import SchemaError
from headrace._order.keys import Use, derive
from headrace._order.rules import Rules
from headrace._order.windows import Window
from headrace._records.finisher import Finisher, finisher_of
from headrace._records.refs import places_of
from headrace._stages.edits.holdout import HeldOut, Holdout
from headrace._stages.edits.map import Map
from headrace._stages.edits.pack import Pack
from headrace._stages.edits.table import RowTable, table_of
from headrace._tally import Tally
from headrace._types import Columns, Ints
from headrace._workers.meter import charge
from headrace._workers.processes import here
from headrace._workers.processes.pool import Processes

Edit = Map | Pack | Holdout
# Calls a function on each item, perhaps side by side.
MapAll = Callable[[Callable[[int], tuple[Columns, Tally]], Sequence[int]], Iterable[tuple[Columns, Tally]]]

_FILES_NAMED, _RECORDS_NAMED = 8, 4


class _Round(NamedTuple):
    """Edits that see a few rows at a time, and the pack that then needs them all."""

    edits: list[Map | Holdout]
    pack: Pack | None


class Editor:
    def __init__(self, edits: Sequence[Edit], as_columns: bool, processes: Processes | None = None) -> None:
        """With `as_columns`, windows are rewritten even if no edit asks for it."""
        leading = list(takewhile(lambda edit: isinstance(edit, Holdout), edits))
        self._holdouts = [e for e in edits if isinstance(e, Holdout) and (e.by is None or e in leading)]
        self._rounds = [_Round([], None)]
        for edit in edits[len(leading) :]:
            if isinstance(edit, Pack):
                self._rounds[-1:] = [_Round(self._rounds[-1].edits, edit), _Round([], None)]
            elif isinstance(edit, Map) or edit.by is not None:
                self._rounds[-1].edits.append(edit)
        if len(self._rounds) > 1 and not self._rounds[-1].edits:
            self._rounds.pop()
        self.rewrites = as_columns or len(leading) < len(edits)
        self.described = [edit.described() for edit in edits]
        self._processes = processes if self.rewrites else None
        if self._processes is not None:
            self._processes.share(self)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_processes": None}

    def edit(self, window: Window, map_all: MapAll, permute: Callable[[Ints, int], Ints]) -> Window:
        source: Any = HeldOut(window.source, self._holdouts) if self._holdouts else window.source
        if not self.rewrites:
            return window._replace(source=source)
        tally, refs = Tally(), window.refs
        for index, (_, pack) in enumerate(self._rounds):
            source = self._rewritten(window, source, refs, index, pack, map_all, tally)
            refs = permute(np.arange(source.rows), derive(window.key, Use.MAP, index))
        if window.is_new:
            window.tally.add(tally)
        return window._replace(source=source, chunks=[], refs=refs)

    def _rewritten(
        self, window: Window, source: Any, refs: Ints, index: int, pack: Pack | None, map_all: MapAll, tally: Tally
    ) -> RowTable:
        finish, row_bytes = Finisher() if index else self._finisher(window), max(source.row_bytes(), 1)
        size = int(min(max(Rules.MAP_UNIT_BYTES // row_bytes, 1), Rules.MAP_UNIT_ROWS))
        if not (self._rounds[index].edits or finish):  # no code of the user's sees the units, so they can be longer
            size = int(max(Rules.UNIT_BYTES // row_bytes, 1))

        def edit_unit(start: int) -> tuple[Columns, Tally]:
            began, own, counts = perf_counter(), refs[start : start + size], Tally()
            columns, kept, warnings, filtered = source.decode(window.chunks, own, derive(window.pass_key, Use.DECODE))
            charge("decode", perf_counter() - began)
            rows, left_out = len(own if kept is None else kept), 0 if filtered is None else len(filtered)
            counts.warn(warnings)
            counts.count("filtered", left_out)
            counts.count("skipped", len(own) - rows - left_out)
            counts.count("mapped", 0 if index else rows)
            if not rows:
                return {}, counts
            work = (self, index, finish, columns, derive(window.key, Use.MAP, index, start))
            try:
                if self._processes is not None and (self._rounds[index].edits or finish):
                    return self._processes.call(Editor._apply, *work), counts
                return Editor._apply(*work), counts
            except Exception as error:
                given = window.refs if index else own if kept is None else own[kept]
                error.add_note(f"This was raised by .map, on {'rows made of ' * bool(index)}{_named(window, given)}")
                raise

        parts = []
        for columns, counts in map_all(edit_unit, range(0, len(refs), size)):
            tally.add(counts)
            parts += [columns] if rows_in(columns) else []
        if not parts or pack is None:
            return table_of(concat_alike(parts) if parts else {})
        try:
            wanted = [{name: part[name] for name in pack.columns if name in part} for part in parts]
            return pack.table(concat_alike(wanted if len(wanted[0]) == len(pack.columns) else parts[:1]), tally)
        except Exception as error:
            error.add_note(f"This was raised by .pack, on {_named(window, window.refs)}")
            raise

    def _finisher(self, window: Window) -> Finisher:
        """Python examples are collated. Files are not padded by the batch, since there is no batch yet."""
        finish = finisher_of(window.source)
        if type(finish) is not Finisher:
            return finish
        if finish and self._rounds[0].edits:
            raise SchemaError(
                "A feature is padded to the longest of its batch, but .map comes before batching. Give the hr.Padded a "
                "length or the hr.Image a size, or read it as hr.VarLen and pad it in a transform."
            )
        return Finisher()

    def _apply(self, index: int, finish: Finisher, columns: Columns, key: int) -> Columns:
        here.seed(key)
        columns = finish(columns)
        for stage, edit in enumerate(self._rounds[index].edits):
            if not rows_in(columns):
                break
            columns = edit.apply(columns, derive(key, stage))
        return {name: as_column(column) for name, column in columns.items()}


def _named(window: Window, refs: Ints) -> str:
    shards, positions = places_of(window.chunks, refs)
    names, distinct = window.source.shards().names, np.unique(shards).tolist()
    lines = []
    for shard in distinct[:_FILES_NAMED]:
        own = np.sort(positions[shards == shard]).tolist()
        shown = own if len(own) <= _RECORDS_NAMED else [*own[: _RECORDS_NAMED - 1], "...", own[-1]]
        lines.append(f"\n  {len(own):,} of {names[shard]}, at {', '.join(map(str, shown))}")
    more = f"\n  and those of {len(distinct) - _FILES_NAMED:,} more files" if len(distinct) > _FILES_NAMED else ""
    return f"{len(refs):,} records, each placed by its byte offset or row:{''.join(lines)}{more}"
