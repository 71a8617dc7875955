"""State version 2: JSON with named fields. A field at its default is left out, and a long list is compressed."""

import base64
import json
import zlib
from functools import lru_cache
from typing import Any, NamedTuple

from headrace._errors import StateError
from headrace._order.cursor import Cursor, Offset, Slice, WindowStart
from headrace._order.rules import Rules
from headrace._state.model import Baseline, Checkpoint, Lanes, LaneState, Position, Unfinished
from headrace._types import Json

VERSION = 2
_LONGEST_PLAIN, _LONGEST_BASELINE = 1500, 2000  # characters
_MOST_BASELINE_LANES = 512  # more never fit


class _Field(NamedTuple):
    attribute: str
    kind: Any  # a function that checks a value, a class of `_FIELDS`, or a list of one kind


def _pair(stored: Json) -> tuple[int, int]:
    low, high = stored
    return int(low), int(high)


def _same(stored: Json) -> Json:
    return stored


def _named(**kinds: Any) -> dict[str, _Field]:
    return {name: _Field(name, kind) for name, kind in kinds.items()}


# The stored name of each field. An attribute may be renamed; these names may not.
_FIELDS: dict[Any, dict[str, _Field]] = {
    Offset: _named(mark=_same, at_mark=int, taken=int, left=int, density=float),
    Slice: _named(rank=int, world=int, start=int, stop=int, offset=Offset),
    WindowStart: {"pass": _Field("pass_number", int)}
    | _named(salt=int, window=int, unopened=[Slice], opened=[Slice], turn=int, used=int, rows=_pair),
    Cursor: _named(starts=[WindowStart], next_pass=int),
    Unfinished: _named(
        cursors=[Cursor], rank=int, world=int, number=int, size=int, batches=_pair, done=int, weights=[float]
    ),
    LaneState: _named(cursors=[Cursor], number=int, unfinished=[Unfinished], replay=int),
    Position: _named(
        epoch=int,
        step=int,
        finished=bool,
        earlier=[[tuple]],
        yields=bool,
        end=int,
        shares=int,
        shared_from=int,
        dropping=bool,
        legacy=bool,
    ),
}


def _encode(value: Any, kind: Any) -> Json:
    if type(kind) is list:
        return [_encode(each, kind[0]) for each in value]
    if kind not in _FIELDS:
        return value
    defaults = kind._field_defaults
    return {
        name: _encode(each, inner)
        for name, (attribute, inner) in _FIELDS[kind].items()
        if (each := getattr(value, attribute)) != defaults.get(attribute, NotImplemented)
    }


def _decode(stored: Json, kind: Any) -> Any:
    if type(kind) is list:
        return tuple([_decode(each, kind[0]) for each in stored])
    if (fields := _FIELDS.get(kind)) is None:
        return kind(stored)
    arguments = {}
    for name, value in stored.items():
        attribute, inner = fields[name]
        arguments[attribute] = int(value) if inner is int else _decode(value, inner)  # most are, and there are many
    return kind(**arguments)


def _text(stored: Json) -> str:
    return json.dumps(stored, separators=(",", ":"))


def _squeeze(stored: Json) -> Json:
    text = _text(stored)
    return stored if len(text) <= _LONGEST_PLAIN else base64.b64encode(zlib.compress(text.encode())).decode()


def _unsqueeze(stored: Json) -> Json:
    return json.loads(zlib.decompress(base64.b64decode(stored))) if isinstance(stored, str) else stored


@lru_cache(maxsize=1)
def _write_baseline(baseline: Baseline) -> Json:
    lanes = _squeeze(_encode(baseline.lanes, [LaneState])) if len(baseline.lanes) <= _MOST_BASELINE_LANES else []
    return {"step": baseline.step, "lanes": lanes if len(_text(lanes)) <= _LONGEST_BASELINE else []}


@lru_cache(maxsize=1)  # all ranks store the same
def _read_baseline(text: str) -> Baseline:
    stored = json.loads(text)
    return Baseline(_decode(_unsqueeze(stored["lanes"]), [LaneState]), int(stored["step"]))


def write_lanes(lanes: Lanes) -> Json:
    return _squeeze({str(lane): _encode(each, LaneState) for lane, each in lanes.items()})


def read_lanes(stored: Json) -> dict[int, LaneState]:
    return {int(lane): _decode(each, LaneState) for lane, each in _unsqueeze(stored).items()}


def write(checkpoint: Checkpoint) -> str:
    identity, rank, world, position = checkpoint
    stored = {"version": VERSION, "order_version": Rules.VERSION, "rank": rank, "world_size": world}
    stored |= {"position": _encode(position, Position), **identity}
    stored["lanes"] = write_lanes(position.lanes)
    if position.baseline is not None:
        stored["baseline"] = _write_baseline(position.baseline)
    return _text(stored)


def read(stored: Json) -> Position:
    if stored["order_version"] != Rules.VERSION:
        raise StateError(f"The state rests on order version {stored['order_version']}. Upgrade Headrace.")
    position: Position = _decode(stored["position"], Position)
    return position._replace(
        lanes=read_lanes(stored["lanes"]),
        baseline=_read_baseline(_text(stored["baseline"])) if "baseline" in stored else None,
    )
