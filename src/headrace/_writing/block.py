"""Writes block files."""

import numpy as np

from headrace._columns import Bytes, offsets_of
from headrace._errors import UsageError
from headrace._native import block as kernel
from headrace._storage.compression import lzop
from headrace._writing.compress import Deflater
from headrace._writing.datarecord import DataRecordEncoder
from headrace._writing.encoder import Batch, Encoder, Output

_CLASS_NAME = b"com.twitter.ml.api.DataRecord"
_BLOCK_RECORDS = 100  # as twml and elephant-bird write them
_BLOCK_BYTES = 16 << 20  # a block ends early at the record that passes this
_LARGEST_RECORD = (1 << 31) - 2 * _BLOCK_BYTES


class BlockEncoder(Encoder):
    compressions = ("none", "gzip", "lzop")

    def __init__(self, compression: str) -> None:
        super().__init__(compression)
        self._datarecords = DataRecordEncoder()

    def encode(self, batch: Batch) -> Bytes:
        return self.encode_records(self._datarecords.encode(batch))

    def encode_records(self, records: Bytes) -> Bytes:
        if (size := int(records.lengths.max(initial=0))) > _LARGEST_RECORD:
            raise UsageError(f"A record has {size:,} bytes, but a block holds at most {_LARGEST_RECORD:,}. Split it.")
        return records

    def open(self, output: Output) -> "_Shard":
        compressed = self.compression == "lzop"
        return _Shard(lzop.Compressor(output.write) if compressed else Deflater(output, self.compression))


class _Shard:
    def __init__(self, output: Deflater | lzop.Compressor) -> None:
        self._output = output
        self._data = bytearray()
        self._lengths: list[int] = []

    def write(self, records: Bytes) -> None:
        offsets, values, row = records.offsets, np.ascontiguousarray(records.values), 0
        while row < len(records):
            full = int(np.searchsorted(offsets, offsets[row] + _BLOCK_BYTES - len(self._data)))
            stop = min(row + _BLOCK_RECORDS - len(self._lengths), full, len(records))
            self._data += values[offsets[row] : offsets[stop]].data
            self._lengths += np.diff(offsets[row : stop + 1]).tolist()
            row = stop
            if len(self._lengths) == _BLOCK_RECORDS or len(self._data) >= _BLOCK_BYTES:
                self._end_block()

    def finish(self) -> None:
        if self._lengths:
            self._end_block()
        self._output.finish()

    def _end_block(self) -> None:
        self._output.write(kernel.frame(_CLASS_NAME, self._data, offsets_of(self._lengths)).data)
        self._data, self._lengths = bytearray(), []


ENCODER = BlockEncoder
