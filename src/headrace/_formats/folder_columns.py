"""Gives serialized records the values of the partition folders that they lie in, where a spec asks for them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from headrace._columns import Bytes, offsets_of
from headrace._columns.ops import concat_column
from headrace._features.base import BadRows, DrawKeys, Request, Spec, Stored
from headrace._features.dtypes import convert, numpy_dtype
from headrace._features.feature_ids import id_of
from headrace._features.infer import Features
from headrace._features.specs import Fixed, VarLen
from headrace._features.survey import Survey
from headrace._formats.format import Decoder, Format
from headrace._formats.partitions import Partitions
from headrace._records.refs import places_of
from headrace._types import Column, Columns, Ints


def resolve_with_folders(format: Format, names: list[str], survey: Callable[[], Survey]) -> Features:
    """Infers the named features, of which some may be folders."""
    partitions = format.fileset.partitions
    folders = [
        name
        for name in names
        if name in partitions.names and not {name, str(id_of(name))} & {*survey().features, *survey().feature_lists}
    ]
    if not folders:
        return format.resolve(names, survey)
    specs = format.resolve(stored, survey) if (stored := [name for name in names if name not in folders]) else {}
    assert isinstance(specs, dict)
    specs |= {name: (VarLen if name in partitions.incomplete else Fixed)(partitions.dtype(name)) for name in folders}
    return {name: specs[name] for name in names if name in specs} | specs


def decoder_with_folders(format: Format, features: Features, *, watch: bool) -> Decoder:
    plain, names = format.decoder(features, watch=watch), format.fileset.partitions.names
    if not names or not isinstance(features, dict):
        return plain
    asking = {name: spec for name, spec in features.items() if any(each.key in names for each in spec._requests(name))}
    if not asking:
        return plain
    inner = format.decoder(features | {name: _Unbuilt(spec) for name, spec in asking.items()}, watch=watch)
    return _FolderDecoder(inner, asking, format.fileset.partitions, plain.row_bytes)


@dataclass(frozen=True, repr=False)
class _Unbuilt(Spec):
    """Makes a spec's requests, and leaves the answers in place of its column."""

    spec: Spec

    def _requests(self, name: str) -> list[Request]:
        return self.spec._requests(name)

    def _build(self, name: str, stored: Sequence[Stored], draw_keys: DrawKeys) -> Columns:
        return {name: stored}


class _FolderDecoder:
    def __init__(
        self, inner: Decoder, specs: dict[str, Spec], partitions: Partitions, row_bytes: Callable[[Any], float]
    ) -> None:
        self._inner, self._specs, self._partitions, self._row_bytes = inner, specs, partitions, row_bytes

    def decode(
        self, chunks: list[Any], refs: Ints, draw_keys: DrawKeys, *, all_faults: bool = False
    ) -> tuple[Columns, list[str]]:
        columns, missed = self._inner.decode(chunks, refs, draw_keys, all_faults=all_faults)
        shards = places_of(chunks, refs)[0]
        for name, spec in self._specs.items():
            answers = zip(spec._requests(name), columns[name], strict=True)
            columns |= spec._build(name, [self._filled(*answer, shards) for answer in answers], draw_keys)
        return columns, missed

    def row_bytes(self, sample: Any) -> float:
        return self._row_bytes(sample)

    def _filled(self, request: Request, stored: Stored, shards: Ints) -> Stored:
        """A record's own feature hides a folder of the same name."""
        if request.steps or request.key not in self._partitions.names:
            return stored
        parts, starts, lengths = [stored.values], stored.offsets[:-1].copy(), np.diff(stored.offsets)
        for shard in np.unique(shards[~stored.present]).tolist():
            if (text := self._partitions.of(shard).get(request.key)) is not None:
                rows = np.flatnonzero((shards == shard) & ~stored.present)
                starts[rows], lengths[rows] = len(stored.values) + len(parts) - 1, 1
                parts.append(self._value(request, text, rows))
        offsets = offsets_of(lengths)
        sources = np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], lengths)
        return Stored(concat_column(request.key, parts)[sources], offsets, stored.present | (lengths > 0))

    def _value(self, request: Request, text: str, rows: Ints) -> Column:
        if request.dtype == "bytes":
            return Bytes.from_list([text])
        value = self._partitions.scalar(request.key, text, request.dtype).as_py()
        if not isinstance(value, str):
            is_time = numpy_dtype(request.dtype).kind == "M"
            converted, changed = convert(np.array([value], "datetime64" if is_time else None), request.dtype)
            if changed is None:
                return converted
        problem = f'is {text!r} in the name of a folder, which {request.dtype} cannot hold. Declare it as "bytes".'
        raise BadRows(rows, request.key, problem)
