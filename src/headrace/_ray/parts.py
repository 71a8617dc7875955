"""Cuts a source into parts that can be read apart, and reads one.

Unlike ranks, tasks need not be equal. So what cannot be cut goes whole to one part, and no byte is read twice.
"""

import warnings
from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np

from headrace._order.keys import FULL, derive
from headrace._order.options import OrderOptions, lay_out
from headrace._order.windows import Window
from headrace._records.source import RecordSet, Source, Span
from headrace._stages.edits.editor import Editor
from headrace._tally import Tally
from headrace._types import Columns

_STORED_BYTES, _DECODED_BYTES = 8 << 20, 16 << 20  # the most that is decoded at a time


def divide(source: Source, count: int, *, cut_files: bool) -> list[list[Span]]:
    """At most `count` parts of about equal weight, in file order. Only files longer than a part are opened."""
    weights = source.shards().weights.tolist()
    step = max(-(-sum(weights) // count), 1)
    long = [shard for shard, weight in enumerate(weights) if cut_files and weight > step]
    extents = dict(zip(long, source.extents(long), strict=True))
    placed, base = [], 0
    for shard, weight in enumerate(weights):
        bounds = [each[:3] for each in extents[shard]] if shard in extents else [(0, weight, False)] * (weight > 0)
        for start, stop, cuttable in bounds:
            cuts = range(start + step - (base + start) % step, stop, step) if cuttable else ()
            for low, high in zip([start, *cuts], [*cuts, stop], strict=True):
                placed.append(((base + (low + high) // 2) // step, Span(shard, low, high)))
        base += weight
    return [[span for _, span in part] for _, part in groupby(placed, lambda each: each[0])]


def read_part(source: Source, part: Sequence[Span], editor: Editor | None = None) -> Iterator[Columns]:
    """The part's rows in order, any number at a time. Random specs and maps draw the same whenever it is read."""
    finish = None if editor and editor.rewrites else source.finisher()
    for chunks in _bundles(_chunks(source, part)):
        refs = np.concatenate([np.arange(len(chunk)) + (index << 32) for index, chunk in enumerate(chunks)])
        key = derive(int(chunks[0].shards[0]), int(chunks[0].positions[0]))
        window = Window(source, chunks, refs, (0, FULL), max, 0, key, Tally())
        window = window if editor is None else editor.edit(window, map, lambda rows, _: rows)
        _warn(window.tally.warnings)
        most = max(int(_DECODED_BYTES // max(window.source.row_bytes(), 1)), 1)
        for start in range(0, len(window.refs), most):
            decoded = window.source.decode(window.chunks, window.refs[start : start + most], 0)
            _warn(decoded.warnings)
            if decoded.kept is None or len(decoded.kept):
                yield decoded.columns if finish is None else finish(decoded.columns)


def _chunks(source: Source, part: Sequence[Span]) -> Iterator[RecordSet]:
    grain = lay_out(OrderOptions(1), source.profile()).grain
    for shard, group in groupby(part, lambda span: span.shard):
        spans = list(group)
        for extent in source.extents([shard])[0]:
            start, stop = max(extent.start, spans[0].start), min(extent.stop, spans[-1].stop)
            for chunk in source.read([Span(shard, start, stop)], None, grain) if start < stop else ():
                _warn(chunk.damage)
                if len(chunk.records):
                    yield chunk.records


def _bundles(chunks: Iterator[RecordSet]) -> Iterator[list[RecordSet]]:
    bundle, size = [], 0
    for chunk in chunks:
        bundle.append(chunk)
        size += int(chunk.offsets[-1])
        if size >= _STORED_BYTES:
            yield bundle
            bundle, size = [], 0
    if bundle:
        yield bundle


def _warn(messages: Sequence[str]) -> None:
    for message in messages:
        warnings.warn(message, stacklevel=1)
