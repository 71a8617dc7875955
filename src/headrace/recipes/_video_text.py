"""Video frames with their transcript, in the record layout of MERLOT (github.com/rowanz/merlot)."""

import inspect
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np

import headrace as hr
from headrace import transforms
from headrace._adapters.convert import splits_first_axis
from headrace._columns import empty_array, offsets_of
from headrace._errors import UsageError, check_choice, check_count
from headrace._images.options import COLOR_CHANGES, METHODS, check_chance
from headrace._types import Array, Columns

_TEXTS = ("tokenized_cleaned_asr", "tokenized_raw_asr")
_PER_CHUNK = ("images", "valid_size", "input_ids", "youtube_id", "chunk_num", "mean_time", "is_eoc")
_ID_BYTES = 64
_MIN_SIDE = 64
_SHUFFLED_RECORDS = 256
_RARE = 1e-6
_TRANSPOSED_AT_ONCE = 1 << 16  # values, so that both sides stay in the cache


def video_text(
    files: Any,
    batch_size: int,
    *,
    training: bool,
    image_size: Any,
    chunks: int,
    group: int | None = None,
    scale: Any = (0.95, 1.05),
    methods: Sequence[str] = METHODS,
    augment_prob: float = 0.0,
    augmentations: Sequence[str] = COLOR_CHANGES,
    dtype: Any = "float32",
    layout: Literal["records", "flat", "transposed"] = "records",
    clean_asr_prob: float = 0.5,
    text_length: int = 32,
    start_ids: tuple[int, int] = (2, 5),
    shuffle_chunks: bool = False,
    image_shuffle_prob: float = 0.5,
    shuffled_offset: int = 16,
    unbatch: int = 1,
    **options: Any,
) -> hr.Loader:
    """Returns a loader of records that hold consecutive chunks of video, each a frame and the words spoken.

    Chunk i prefixes its stored names with "c00/", "c01/" and so on. It must have "image/encoded". Its "youtube_id",
    "tokenized_cleaned_asr" and "tokenized_raw_asr" are empty if absent, and its "is_eoc" (the last chunk of its
    video), "chunk_num" and "mean_time" are 1.

    A batch has these columns, which are int32 unless stated:

        images            [B, N, H, W, 3] of `dtype`: RGB, padded with zeros
        valid_size        [B, N, 2]: each frame's height and width before padding
        input_ids         [B, N, text_length]: a start id, the tokens that fit, then zeros
        youtube_id        [B, N, 64]: the id's bytes, cut or padded with zeros
        chunk_num         [B, N], as stored
        mean_time         [B, N] of float32, as stored
        is_eoc            [B, N] of bool: as stored, but true for a record's last chunk
        video_src_ids     [B, N]: which of its record's videos a chunk belongs to, from 0
        shuffled_idx_img  [B*N]: in training, the order targets

    Args:
        files: As for `hr.dataset`.
        batch_size: Records in each batch, B.
        training: Shuffle, augment, leave out a short last batch and add order targets. Otherwise nothing is random,
            and each frame is fitted into `image_size` bilinearly.
        image_size: (H, W).
        chunks: How many chunks of each record to read, N. Further ones are ignored.
        group: Consecutive chunks in each group of the order targets. Training needs it, and it must divide N.
        scale: The range of the factor on `image_size` that each frame is fitted into, with a shorter side of at least
            64, before it is cropped at random.
        methods: The resize methods to draw from. Corners are aligned, and JPEGs are decoded with `fast_dct`.
        augment_prob, augmentations: The chance of a colour change, and the changes to draw from.
        dtype: Of the images: "float32", "bfloat16" or "uint8".
        layout: Images are "records" `[B, N, H, W, 3]`, "flat" `[B*N, H, W, 3]` or "transposed" `[H, W, 3, B*N]`.
        clean_asr_prob: The chance that a record uses its cleaned text. Evaluation uses the likelier text, and the
            cleaned at a tie.
        text_length: Tokens for each chunk, with the start id.
        start_ids: Those of cleaned and of raw text.
        shuffle_chunks: In training, put the videos within each record in random order.
        image_shuffle_prob: The chance that 2 to `group` of a group's targets are `shuffled_offset` plus a random
            position. All others are their own position. Frames do not move.
        shuffled_offset: Added to a shuffled target. At least `group`.
        unbatch: Cut each record into this many shorter ones, and so each batch into this many.
        options: Further arguments of `hr.dataset` and `hr.Loader`. A `transform` runs last. A `filter` runs first,
            and sees the text and the id under their stored names.
    """
    check_count("batch_size", batch_size, 1)
    check_choice("layout", layout, ("records", "flat", "transposed"))
    if layout == "transposed" and splits_first_axis(options.get("to"), options.get("device")):
        raise UsageError(
            'With layout="transposed" the rows of "images" are its last axis, and this sharding would split its '
            'height. Pass device= a dict by column, with PartitionSpec(None, None, None, "data") for "images".'
        )
    if check_count("chunks", chunks, 1) % check_count("unbatch", unbatch, 1):
        raise UsageError(f"unbatch must divide chunks, which is {chunks}, but it is {unbatch}.")
    if image_size is None or len(start_ids) != 2:
        raise UsageError("image_size must be (height, width), and start_ids the ids of cleaned and of raw text.")
    prefixes = [f"c{index:02d}/" for index in range(chunks)]
    if check_chance("augment_prob", augment_prob) and not augmentations:
        raise UsageError("augment_prob has no effect without augmentations. Change one of them.")
    check_chance("clean_asr_prob", clean_asr_prob)
    clean_prob = clean_asr_prob if training else float(clean_asr_prob >= 0.5)

    keys = [f"{prefix}image/encoded" for prefix in prefixes]
    plain = hr.Image(
        image_size, fit="contain", align_corners=True, fast_dct=True, dtype=dtype, valid_size="valid_size", keys=keys
    )
    augmented = replace(
        plain,
        scale=scale,
        min_side=_MIN_SIDE,
        crop="random",
        method=methods,
        color=augmentations,
        color_prob=augment_prob if augmentations else 1.0,
    )
    features = {"images": augmented if training else plain} | _other_features(prefixes)

    pad = transforms.pad_tokens("input_ids", check_count("text_length", text_length, 1), start=0)
    steps: list[Any] = [partial(_assemble, prefixes, clean_prob, start_ids, pad)]
    steps += [transforms.split_records(unbatch, _PER_CHUNK)] if unbatch > 1 else []
    steps += [_number_videos]
    if training:
        _check_groups(group, chunks // unbatch, shuffled_offset)
        check_chance("image_shuffle_prob", image_shuffle_prob)
        steps += [_shuffle_chunks] if shuffle_chunks else []
        steps += [partial(_add_order_targets, group, image_shuffle_prob, shuffled_offset)]
        options = {
            "shuffle": hr.Shuffle(records=_SHUFFLED_RECORDS),
            "drop_last": options.get("uneven") != "pad",
        } | options
    steps += [partial(_lay_out, layout)]

    own = options.pop("transform", None) or []
    reading = {name: options.pop(name) for name in inspect.signature(hr.dataset).parameters if name in options}
    steps += own if isinstance(own, list | tuple) else [own]
    return hr.Loader(hr.dataset(files, features, **reading), batch_size, transform=steps, **options)


def _check_groups(group: int | None, chunks: int, offset: int) -> None:
    if group is None:
        raise UsageError("Training needs group, the number of chunks in each group of the order targets.")
    if chunks % check_count("group", group, 1):
        raise UsageError(f"group must divide the {chunks} chunks of each record delivered, but it is {group}.")
    if check_count("shuffled_offset", offset, 0) < group:
        raise UsageError(f"shuffled_offset={offset} makes shuffled targets look like plain ones. Use {group} or more.")


def _other_features(prefixes: list[str]) -> dict[str, Any]:
    features: dict[str, Any] = {
        name: hr.Concat({prefix + name: hr.Fixed(dtype, default=1) for prefix in prefixes}, dtype)
        for name, dtype in (("chunk_num", "int32"), ("mean_time", "float32"), ("is_eoc", "int64"))
    }
    features |= {prefix + text: hr.VarLen("int32") for text in _TEXTS for prefix in prefixes}
    return features | {f"{prefix}youtube_id": hr.Fixed("bytes", default=b"") for prefix in prefixes}


def _assemble(
    prefixes: list[str], clean_prob: float, start_ids: tuple[int, int], pad: Any, batch: Columns, rng: Any
) -> Columns:
    """Joins the columns of each chunk into `[B, N, ...]`."""
    batch, (records, chunks) = dict(batch), batch["is_eoc"].shape
    texts = _join([batch.pop(prefix + text) for text in _TEXTS for prefix in prefixes])
    ids = _join([batch.pop(f"{prefix}youtube_id") for prefix in prefixes])
    raw = (rng.random(records) >= clean_prob).astype(np.int64)[:, None]
    by_record = np.arange(records)[:, None] + np.arange(chunks) * records
    flat = {"input_ids": texts[(by_record + raw * by_record.size).ravel()], "youtube_id": ids[by_record.ravel()]}
    flat = transforms.bytes_to_ints("youtube_id", _ID_BYTES)(pad(flat))
    batch |= {name: column.reshape(records, chunks, -1) for name, column in flat.items()}
    batch["input_ids"][:, :, 0] = np.array(start_ids, np.int32)[raw]
    batch["is_eoc"] = (batch["is_eoc"] != 0) | (np.arange(chunks) == chunks - 1)
    return batch


def _join(columns: list[Any]) -> Any:
    lengths = np.diff([column.offsets for column in columns]).ravel()
    return type(columns[0])(np.concatenate([column.values for column in columns]), offsets_of(lengths))


def _number_videos(batch: Columns) -> Columns:
    ends = batch["is_eoc"]
    return batch | {"video_src_ids": ends.cumsum(axis=1, dtype=np.int32) - ends}


def _shuffle_chunks(batch: Columns, rng: np.random.Generator) -> Columns:
    videos = batch["video_src_ids"]
    order = np.take_along_axis(rng.random(videos.shape), videos, axis=1).argsort(axis=1, kind="stable")
    rows = (order + np.arange(len(order))[:, None] * order.shape[1]).ravel()
    if (rows == np.arange(len(rows))).all():
        return batch
    return batch | {name: _take_chunks(batch[name], rows) for name in (*_PER_CHUNK, "video_src_ids")}


def _take_chunks(column: Array, rows: Array) -> Array:
    flat = column.reshape(len(rows), -1)
    return np.take(flat, rows, axis=0, out=empty_array(flat.shape, flat.dtype), mode="clip").reshape(column.shape)


def _add_order_targets(group: Any, prob: float, offset: int, batch: Columns, rng: np.random.Generator) -> Columns:
    targets = positions = np.tile(np.arange(group), (batch["is_eoc"].size // group, 1))
    if prob >= _RARE:
        weights = np.array([1 - prob, _RARE, *(prob / (group - 1) for _ in range(group - 1))])
        counts = rng.choice(group + 1, (len(positions), 1), p=weights / weights.sum())
        chosen = rng.permuted(positions, axis=1) < counts
        targets = np.where(chosen, offset + rng.permuted(positions, axis=1), positions)
    return batch | {"shuffled_idx_img": targets.astype(np.int32).ravel()}


def _lay_out(layout: str, batch: Columns) -> Columns:
    if layout == "records":
        return batch
    images = batch["images"].reshape(-1, *batch["images"].shape[2:])
    if layout == "flat":
        return batch | {"images": images}
    transposed = empty_array((*images.shape[1:], len(images)), images.dtype)
    bits = f"u{images.itemsize}"  # NumPy copies its own types faster than bfloat16
    source, target = images.view(bits).reshape(len(images), -1), transposed.view(bits).reshape(-1, len(images))
    step = max(_TRANSPOSED_AT_ONCE // len(images), 256) // 64 * 64
    # Frames often lie whole pages apart and so share one set of the cache. Rows of this scratch array do not.
    scratch = np.empty((len(images), step + 32), bits)
    for start in range(0, len(target), step):
        part = scratch[:, : min(step, len(target) - start)]
        part[...] = source[:, start : start + step]
        target[start : start + step] = part.T
    return batch | {"images": transposed}
