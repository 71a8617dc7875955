"""Decoding images late, once it is known which of them are needed."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from headrace._columns import Bytes, Ragged
from headrace._columns.ragged import as_flat
from headrace._errors import CorruptDataError, SchemaError, UsageError
from headrace._features.base import BadRows, Stored
from headrace._images.spec import Image
from headrace._transforms.columns import Transform, column_of, wrong_column
from headrace._types import Column, Columns, Keys


def decode_image(column: str, spec: Image) -> Transform:
    """Returns a transform that decodes a column of encoded images as `spec`, an `hr.Image`, would from a file.

    A list of images in each row gives a `Ragged`, or `[B, N, H, W, C]` if `spec` has `count=N`. The spec's `key` or
    `keys` name the columns to read, if they are not `column`. Random draws come from the transform's generator.
    """
    if not isinstance(spec, Image):
        raise TypeError(f"spec must be an hr.Image, such as hr.Image(224), not {spec!r}.")
    return _DecodeImage(column, spec)


@dataclass(frozen=True)
class _DecodeImage:
    column: str
    spec: Image

    def __call__(self, batch: Columns, rng: np.random.Generator | None = None) -> Columns:
        spec, names = self.spec, [request.key for request in self.spec._requests(self.column)]
        columns = [as_flat(column_of(batch, name)) for name in names]
        if isinstance(columns[0], Ragged) and spec.count is None and spec.keys is None:
            spec = spec._for_lists
        stored = list(map(_stored, names, columns))
        try:
            built = spec._build(self.column, stored, partial(_row_keys, rng, len(columns[0])))
        except BadRows as bad:
            error = CorruptDataError if bad.corrupt else SchemaError
            raise error(f"Row {bad.rows[0]} of column {bad.feature!r} {bad.problem}", feature=bad.feature) from None
        finish = spec._finisher(self.column)
        return batch | built | ({} if finish is None else finish(built))


def _stored(name: str, column: Column) -> Stored:
    present = np.ones(len(column), bool)
    if isinstance(column, Bytes):
        return Stored(column, np.arange(len(column) + 1), present)
    if isinstance(column, Ragged) and isinstance(column.values, Bytes):
        return Stored(column.values, column.offsets, present)
    raise wrong_column(name, column, "decode_image", "an encoded image, or a list of them, in each row")


def _row_keys(rng: np.random.Generator | None, rows: int) -> Keys:
    if rng is None:
        raise UsageError("This hr.Image draws at random, so call the transform with a generator: step(batch, rng).")
    return rng.integers(2**64, size=rows, dtype=np.uint64)
