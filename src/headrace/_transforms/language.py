"""Packed rows as the input of a language model."""

from functools import partial

import numpy as np

from headrace._errors import SchemaError
from headrace._transforms.columns import Transform, column_of, wrong_column
from headrace._types import Columns

_NO_LABEL = -100


def causal_lm(column: str) -> Transform:
    """Returns a transform that makes the rows of `.pack` the arguments of a Hugging Face model: `model(**batch)`.

    They are the int64 arrays "input_ids", "position_ids" and "labels", and `use_cache=False`. Documents do not attend
    to each other. The model shifts the labels, so a document's first token has none, and neither has padding. If a
    column "labels" was packed too, it stands in for the tokens as labels. Other columns stay.
    """
    return partial(_causal_lm, column)


def _causal_lm(name: str, batch: Columns) -> Columns:
    tokens = column_of(batch, name)
    if "segment_ids" not in batch:
        raise SchemaError(f"causal_lm needs packed rows. Call .pack({name!r}, length) on the dataset.", feature=name)
    segments, labels = batch["segment_ids"], batch["labels" if "labels" in batch else name]
    for label, ids in ((name, tokens), ("labels", labels)):
        if not isinstance(ids, np.ndarray) or ids.dtype.kind not in "iu" or ids.shape != segments.shape:
            raise wrong_column(label, ids, "causal_lm", f"packed token ids of shape {segments.shape}")
    starts = np.diff(segments, axis=1, prepend=-1) != 0
    # Models start a document wherever the position does not rise by one. So padding counts upward, as one document.
    places = np.arange(segments.shape[1])
    positions = places - np.maximum.accumulate(places * starts, axis=1)
    # They look for documents only if they have no cache, which they make by default, and no attention mask.
    replaced = (name, "segment_ids", "positions", "labels", "attention_mask")
    return {
        "input_ids": tokens.astype(np.int64),
        "position_ids": positions,
        "labels": np.where(starts | (segments == 0), _NO_LABEL, labels.astype(np.int64)),
        **{other: values for other, values in batch.items() if other not in replaced},
        "use_cache": False,
    }
