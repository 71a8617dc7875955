"""Reads one claimed file from start to end."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

from headrace._coordination.delivered import Delivered
from headrace._coordination.sampling import pass_key
from headrace._order.keys import Use
from headrace._order.options import OrderOptions
from headrace._order.reads import KeptChunk, Read
from headrace._records.source import Source, Span
from headrace._stages.read_ahead import bytes_fetched, start_read

_BYTES_AHEAD, _READS_AHEAD = 32 << 20, 16  # for each open file


@dataclass(eq=False)
class ClaimedFile:
    ticket: int
    inherited: Delivered  # by the workers that held it before; "its records" are the others
    passed: int = 0  # its records in the windows that are behind the user


def _requested_early(source: Source, reads: list[Read]) -> Iterator[Iterator[KeptChunk]]:
    """Each read's reader, made a few turns early, which hides a store's delay."""
    open_bytes = source.profile().open_bytes
    largest = max((bytes_fetched(read.spans, open_bytes) for read in reads), default=0)
    lead = min(_BYTES_AHEAD // max(largest, 1), _READS_AHEAD)
    readers: deque[Iterator[KeptChunk]] = deque()
    for read in reads:
        readers.append(start_read(source, read))
        if len(readers) > lead:
            yield readers.popleft()
    while readers:
        yield readers.popleft()


def read_file(source: Source, options: OrderOptions, file: ClaimedFile) -> Iterator[KeptChunk]:
    number, shard = divmod(file.ticket, len(source.shards().weights))
    if not source.shards().weights[shard]:
        return
    keep_key = pass_key(options, number, Use.KEEP_RECORD)
    spans, start = [Span(shard, each.start, each.stop) for each in source.extents([shard])[0]], 0
    reads = [Read((span,), 0, options.keep_rate, keep_key) for span in spans]
    for chunks in _requested_early(source, reads):
        for chunk in chunks:
            count = len(chunk.records)
            if start < file.inherited.first or file.inherited.scattered:
                rows = file.inherited.rows_left(start, count)
                if len(rows) < count:
                    records = chunk.records.take(rows)
                    chunk = chunk._replace(records=records, offsets=records.offsets)
                    if chunk.tally:  # the last holder counted these; damage is better told twice than never
                        chunk.tally.counts.pop("sampled_out", None)
            start += count
            yield chunk
