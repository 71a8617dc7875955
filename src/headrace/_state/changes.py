"""What may differ between a state and the loader that is given it, and how the state is made to fit."""

import json
import warnings
from collections.abc import Sequence
from typing import NoReturn

import numpy as np

from headrace._errors import StateError
from headrace._order.cursor import Cursor
from headrace._order.plan import Counted
from headrace._records.source import Source
from headrace._sources.counts import RecordCounts
from headrace._sources.files import FileSource
from headrace._state.identity import data_difference, describe_source, option_differences
from headrace._state.model import Baseline, Cursors, LaneState, Position, Unfinished
from headrace._state.resume import ALL_STATES
from headrace._storage.files import File
from headrace._types import Json

_WHOSE = "the saved state"
_NEVER = 1 << 62
_SIZES, _MIX = ("batch_size", "global_batch_size"), ("weights", "sources")
_RESTORE, _LENIENT = "Restore what it was saved with", "Pass strict=False to go on with the change"


def _refuse(difference: str, advice: str) -> NoReturn:
    raise StateError(f"The state does not fit this loader: {difference}. {advice}.")


def earlier_data(source: Source, files: Json, known: dict[str, Counted]) -> Counted:
    if (key := json.dumps([id(source), files])) not in known:
        if (old := _earlier_source(source, files)) is None:
            _refuse("the files that its pass began with cannot be told from those added since", _RESTORE)
        known[key] = Counted(old, RecordCounts(old))
    return known[key]


def _earlier_source(source: Source, files: Json) -> Source | None:
    """A state holds no names. Its files are the oldest, the first or the last of today's, and their digest tells."""
    if not isinstance(source, FileSource):
        return None
    listed, count = list(source.fileset.files), files["files"]
    oldest = np.sort(np.argsort([file.modified or 0 for file in listed], kind="stable")[:count])
    for candidate in (_former(source), [listed[index] for index in oldest], listed[:count], listed[::-1][:count][::-1]):
        if len(candidate) == count and sum(file.size for file in candidate) >= files["bytes"]:
            old = source.with_files(candidate)
            if describe_source(old).items() <= files.items():
                return old
    return None


def _former(source: Source) -> list[File]:
    """What release 0.1 listed for the same paths, if that differs."""
    return (getattr(source.fileset.files, "former", None) if isinstance(source, FileSource) else None) or []


class Changes:
    """Making it raises if a difference is one that no state could bridge."""

    def __init__(self, theirs: Json, ours: Json, sources: Sequence[Source], random_filter: bool, strict: bool) -> None:
        self._old, self._new = old, new = theirs["options"], ours["options"]
        self._strict, self._random_filter = strict, random_filter
        self._differences = differences = option_differences(old, new, _WHOSE)
        named = "sources" in old and "sources" in new
        if not named and len(theirs["data"]) != len(ours["data"]):
            difference = f"{_WHOSE} has {len(theirs['data'])} datasets, but this loader has {len(ours['data'])}"
            _refuse(difference, f"{_RESTORE}. Sources can come and go only in an hr.mix that names them")
        # For each of this loader's sources, its place in the state.
        self._places: list[int | None] = list(range(len(sources)))
        if named:
            self._places = [old["sources"].index(name) if name in old["sources"] else None for name in new["sources"]]
        self._added: dict[int, Json] = {}
        self._relisted = False
        for index, (source, place) in enumerate(zip(sources, self._places, strict=True)):
            if place is not None and (files := theirs["data"][place]) != ours["data"][index]:
                self._added[index] = self._check_files(source, files, ours["data"][index])
        same_kind = all((name in old) == (name in new) for name in (*_MIX, "global_batch_size"))
        if fixed := [text for name, text in differences.items() if name not in _SIZES + _MIX or not same_kind]:
            only_lanes = differences.keys() - {*_SIZES, *_MIX} == {"lanes"} and same_kind
            _refuse(
                "; ".join(fixed), f"A run keeps its lanes, so pass lanes={old['lanes']}" if only_lanes else _RESTORE
            )
        if strict and (mix := [differences[name] for name in _MIX if name in differences]):
            _refuse("; ".join(mix), _LENIENT)

    def _check_files(self, source: Source, files: Json, ours: Json) -> Json:
        difference = data_difference(files, ours, source.shards().names, _WHOSE)
        if any(files.get(name) != ours.get(name) for name in ("edits", "where")):
            _refuse(difference, _RESTORE)
        old = _earlier_source(source, files)
        if old is None:
            _refuse(difference, f"{_RESTORE}. With strict=False, files may be added")
        if list(old.shards().names) == [file.path for file in _former(source)]:
            self._relisted = True
            warnings.warn(
                f"The state lists files that are now known not to be data: {difference}. Its pass goes on with them.",
                stacklevel=5,
            )
        elif self._strict:
            _refuse(difference, _LENIENT)
        return files

    def __bool__(self) -> bool:
        return bool(self._differences or self._added)

    def applied(self, position: Position, count: int) -> Position:
        """For a position within an epoch, on `count` lanes."""
        if not self:
            return position
        self._check_batch_size()
        lanes, repeat = position.lanes, self._new["repeat"]
        complete = len(lanes) == count and not any(lane.replay for lane in lanes.values())
        if repeat and self._added and not (complete or self._relisted):
            _refuse(
                "files were added, and ranks that repeat must all take them up in the same pass", f"Pass {ALL_STATES}"
            )
        old_lists = position.earlier or ((),) * len(self._old.get("weights", [0]))
        earlier = [() if place is None else old_lists[place] for place in self._places]
        lanes = {number: self._lane(lane) for number, lane in lanes.items()}
        for index, files in self._added.items():
            cursors = [lane.cursors[index] for lane in lanes.values()]
            until = max([1, *(cursor.next_pass for cursor in cursors)]) if complete else _NEVER
            starts = [start.pass_number for cursor in cursors for start in cursor.starts]
            first = min([until, *starts, *(cursor.next_pass for cursor in cursors)]) - 1 if repeat else 0
            earlier[index] = (*(each for each in earlier[index] if each[0] > first), (until, files))
        position = position._replace(lanes=lanes, earlier=tuple(earlier) if any(earlier) else ())
        if not (self._differences or (repeat and complete)):
            return position  # this pass is as it was
        if any(lane.replay for lane in lanes.values()):
            _refuse("; ".join(self._differences.values()), f"It was saved before its first batch. {_RESTORE}")
        baseline = Baseline(tuple(lanes[lane] for lane in range(count)) if complete else (), position.step)
        return position._replace(baseline=baseline, end=None, shares=0, dropping=False)

    def _check_batch_size(self) -> None:
        old, new = self._old, self._new
        if not (changed := [self._differences[name] for name in _SIZES if name in self._differences]):
            return
        for options in (old, new):
            size = (
                options["global_batch_size"] // options["lanes"] if "lanes" in options else options.get("batch_size", 1)
            )
            if not isinstance(size, int):
                _refuse(changed[0], "A budget can change only between epochs")
            if options["shuffle.batches"] > 1 and options["shuffle.batches"] * size > options["shuffle.records"]:
                _refuse(changed[0], "hr.Shuffle(batches=) orders whole batches, so change it between epochs")
        if self._strict and ("weights" in new or self._random_filter):
            cause = "A mix" if "weights" in new else "A filter with rng"
            _refuse(changed[0], f"{cause} draws by the batch, so the rows would differ in order. {_LENIENT}")

    def _lane(self, lane: LaneState) -> LaneState:
        if not self._differences.keys() & set(_MIX):
            return lane
        return lane._replace(cursors=self._cursors(lane.cursors), unfinished=tuple(map(self._owed, lane.unfinished)))

    def _cursors(self, cursors: Cursors) -> Cursors:
        return tuple(Cursor() if place is None else cursors[place] for place in self._places)

    def _owed(self, owed: Unfinished) -> Unfinished:
        """Its rows were drawn with the old weights."""
        weights = owed.weights or self._old["weights"]
        if any(weight and place not in self._places for place, weight in enumerate(weights)):
            _refuse("a source was removed while a batch was delivered in part", "Keep the source, with a weight of 0")
        kept = tuple(0.0 if place is None else weights[place] for place in self._places)
        return owed._replace(cursors=self._cursors(owed.cursors), weights=kept)
