"""Parses records into Arrow tables only when they are decoded, and hands those to the Arrow decoder.

So a shuffle moves references to bytes, a rank parses only its own records, and the order never rests on the features.
"""

from abc import ABC, abstractmethod
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from headrace import _native
from headrace._decoders.arrow.carried import Carried
from headrace._decoders.arrow.decoder import TableDecoder, stored_keys
from headrace._decoders.arrow.leaves import leaves_of
from headrace._decoders.arrow.table import PARSED, Table, TableMaker
from headrace._features.base import BadRows, DrawKeys, Spec
from headrace._records.refs import places_of
from headrace._types import Columns, Ints


class Parsed(NamedTuple):
    batches: list[Any]  # of consecutive records
    left_out: tuple[str, ...] = ()  # fields that were met and are not wanted


class Parser(ABC):
    """Gives columns with the wanted names, and with the wanted types where the records allow."""

    BYTES_AT_A_TIME: int | None = 4 << 20

    @abstractmethod
    def parse(self, chunks: list[_native.Records], refs: Ints) -> Parsed:
        """Raises `pa.ArrowInvalid` if any of the records needs attention."""

    @abstractmethod
    def parse_one(self, chunks: list[_native.Records], refs: Ints) -> Parsed:
        """Attends to one record that `parse` refused. Raises `BadRows` if it is unusable."""

    def _rows_at_a_time(self, chunks: list[_native.Records], refs: Ints) -> int:
        if not len(refs) or self.BYTES_AT_A_TIME is None:
            return max(len(refs), 1)
        chunk = chunks[refs.item(0) >> 32]
        return max(self.BYTES_AT_A_TIME * len(chunk) // max(chunk.offsets.item(-1), 1), 1)

    def parse_all(
        self, chunks: list[_native.Records], refs: Ints, *, all_faults: bool
    ) -> tuple[Parsed, BadRows | None]:
        """The usable records, and the faults. A parser says little of where it fails, so that is found by halving."""
        parts, faults, step = [], dict[int, BadRows](), self._rows_at_a_time(chunks, refs)
        pending = [(low, min(low + step, len(refs))) for low in reversed(range(0, len(refs), step))]
        while pending and (all_faults or not faults):
            low, high = pending.pop()
            try:
                parts.append(self.parse(chunks, refs[low:high]))
            except pa.ArrowInvalid:
                if high - low > 1:
                    pending += [((low + high) // 2, high), (low, (low + high) // 2)]
                    continue
                try:
                    parts.append(self.parse_one(chunks, refs[low:high]))
                except BadRows as bad:
                    faults[low] = bad
        if first := next(iter(faults.values()), None):
            first.rows = np.array(list(faults))
        batches = [batch for part in parts for batch in part.batches if len(batch)]
        return Parsed(batches, tuple({name: None for part in parts for name in part.left_out})), first


def is_carried(features: dict[str, Spec]) -> bool:
    return any(isinstance(spec, Carried) for spec in features.values())


def table_of(batch: Any, maker: TableMaker | None = None) -> Table:
    """Its place and its sizes are never asked for."""
    maker = maker or TableMaker()
    return maker.table(batch, maker.form(batch.schema, PARSED), 0, 0, np.arange(len(batch) + 1))


def wanted_types(features: dict[str, Spec]) -> dict[str, Any]:
    """The stored names that the features ask for, each with the Arrow type to parse it as."""
    carried = {name: spec.type for name, spec in features.items() if isinstance(spec, Carried)}
    return carried or {key: _type_for(str(dtype)) for key, dtype in stored_keys(features).items()}


def inferred_names(wanted: dict[str, Any], features: dict[str, Spec] | None) -> frozenset[str]:
    """The stored names whose type the user did not choose, so that no value may change to fit it."""
    if features is None:
        return frozenset([*wanted, *(leaf.name for leaf in leaves_of(pa.schema(wanted)))])
    return frozenset(each.key for name, spec in features.items() for each in spec._requests(name) if each.strict)


def _type_for(dtype: str) -> Any:
    if dtype.startswith("datetime"):
        unit = np.datetime_data(dtype)[0]
        return pa.timestamp(unit if unit in ("ms", "us", "ns") else "s")
    if dtype.startswith(("int", "uint", "bool", "float32", "float64")):
        return pa.from_numpy_dtype(dtype)
    return pa.string() if dtype == "bytes" else pa.int64() if dtype.startswith("timedelta") else pa.float64()


def from_text(texts: Any, type: Any) -> Any:
    """An array of strings as another type. A time with a zone becomes UTC."""
    if pa.types.is_timestamp(type):
        with suppress(pa.ArrowInvalid):
            return texts.cast(pa.timestamp(type.unit, "UTC")).cast(type)
    return texts.cast(type)


def unfit(value: object, type: Any) -> str:
    """The problem with a value that cannot be parsed as `type`."""
    shown = repr(value) if len(repr(value)) <= 60 else f"{repr(value)[:60]}..."
    return f"holds {shown}, which cannot be read as {str(type).replace('double', 'float64')}. Give it another dtype."


class ParsedDecoder:
    def __init__(self, parser: Parser, features: dict[str, Spec], folders: Any, *, watch: bool) -> None:
        """`folders` is a `Partitions`."""
        self._parser, self._features, self._folders = parser, features, folders
        self._decoder, self._maker = TableDecoder(features, watch=False), TableMaker()
        self._keys, self._watch = stored_keys(features), watch

    def decode(
        self, chunks: list[_native.Records], refs: Ints, draw_keys: DrawKeys, *, all_faults: bool = False
    ) -> tuple[Columns, list[str]]:
        parsed, bad = self._parser.parse_all(chunks, refs, all_faults=all_faults)
        if bad is not None:
            raise bad
        tables, rows, done = list[Table](), [np.zeros(0, np.int64)], 0
        for batch in parsed.batches:
            if self._keys.keys() & self._folders.names:
                batch = self._with_folders(batch, places_of(chunks, refs[done : done + len(batch)])[0])
            rows.append(np.arange(len(batch)) + (len(tables) << 32))
            tables.append(table_of(batch, self._maker))
            done += len(batch)
        return self._decoder.decode(tables, np.concatenate(rows), draw_keys)[0], list(
            parsed.left_out if self._watch else ()
        )

    def _with_folders(self, batch: Any, shards: Ints) -> Any:
        """A record's own value hides a folder of the same name."""
        distinct, indices = np.unique(shards, return_inverse=True)
        for name in sorted(self._keys.keys() & self._folders.names):
            texts = [self._folders.of(shard).get(name) for shard in distinct.tolist()]
            scalars = [self._folders.scalar(name, text, self._keys[name]) for text in texts]
            types = {scalar.type for scalar in scalars}
            column = (pa.array(scalars, *types) if len(types) == 1 else pa.array(texts, pa.string())).take(indices)
            if name not in batch.schema.names:
                batch = batch.append_column(name, column)
                continue
            if (own := batch.column(name)).null_count < len(own):
                try:
                    column = own.fill_null(column.cast(own.type))
                except pa.ArrowException:
                    column = own
            batch = batch.set_column(batch.schema.get_field_index(name), name, column)
        return batch

    def row_bytes(self, sample: _native.Records) -> float:
        size = max(int(sample.offsets[-1]) / max(len(sample), 1), 8 * len(self._keys))
        return size + sum(spec._extra_bytes() for spec in self._features.values())
