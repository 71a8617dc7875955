"""The decoder for `hr.Raw()`, for every format whose records are byte strings."""

from headrace import _native
from headrace._columns import Bytes
from headrace._features.base import DrawKeys
from headrace._types import Columns, Ints


class RawDecoder:
    def decode(
        self, chunks: list[_native.Records], refs: Ints, draw_keys: DrawKeys, *, all_faults: bool = False
    ) -> tuple[Columns, list[str]]:
        return {"record": Bytes(*_native.gather_records(chunks, refs))}, []

    def row_bytes(self, sample: _native.Records) -> float:
        return 8 + int(sample.offsets[-1]) / max(len(sample), 1)
