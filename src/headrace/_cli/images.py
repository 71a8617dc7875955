"""Finds the features that hold encoded images, for `headrace inspect`."""

import warnings
from contextlib import suppress

import numpy as np

from headrace._columns import Bytes, Ragged
from headrace._errors import DataError
from headrace._features.base import Spec
from headrace._features.specs import Steps
from headrace._records.source import Span
from headrace._sources.files import FileSource

_RECORDS = 16
_SIGNATURES = (b"\xff\xd8\xff", b"\x89PNG\r\n", b"RIFF")


def _is_image(data: bytes) -> bool:
    return data.startswith(_SIGNATURES) and (data[:4] != b"RIFF" or data[8:12] == b"WEBP")


def image_specs(source: FileSource, shards: list[int], specs: dict[str, Spec]) -> dict[str, str]:
    """The spec that would decode each feature whose first values are all images."""
    found = {}
    strings = {name: spec for name, spec in specs.items() if spec._requests(name)[0].dtype == "bytes"}
    for name, column in _first_rows(source, shards, strings).items():
        levels, steps = 0, isinstance(specs[name], Steps)
        while isinstance(column, Ragged):
            column, levels = column.values, levels + 1
        if isinstance(column, Bytes) and len(column) and all(map(_is_image, column[:_RECORDS].tolist())):
            spec = 'hr.Image(224, count="any")' if levels > steps else "hr.Image(224)"
            found[name] = f"hr.Steps({spec})" if steps else spec
    return found


def _first_rows(source: FileSource, shards: list[int], specs: dict[str, Spec]) -> dict[str, object]:
    for shard in shards if specs else ():
        alone = source.alone(shard).with_features(specs)
        with suppress(DataError), warnings.catch_warnings(action="ignore"):  # this file may lack some
            for chunk in alone.read([Span(0, *alone.extents([0])[0][0][:2])], None, 0):
                if rows := min(len(chunk.records), _RECORDS):
                    return alone.decode([chunk.records], np.arange(rows), 0).columns
    return {}
