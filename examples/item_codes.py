"""Batches for a generative recommender: windows of a user's items, two codes an item, the last item held out."""

import tempfile

import numpy as np

import headrace as hr

CODES = {1: [10, 11], 2: [20, 21], 3: [30, 31]}
PAD, MASK, UNKNOWN = -1, -2, 99
MOST_WINDOWS = 128


def drop_unknown(batch: dict) -> dict:
    items = batch["items"]
    known = items.values != UNKNOWN
    return {"items": hr.Ragged(items.values[known], np.append(0, known.cumsum())[items.offsets])}


def sample_windows(batch: dict, rng: np.random.Generator) -> dict:
    windows = [row[i:j] for row in batch["items"] for i in range(len(row)) for j in range(i + 2, len(row) + 1)]
    if len(windows) > MOST_WINDOWS:
        windows = [windows[index] for index in np.unique(rng.integers(len(windows), size=MOST_WINDOWS))]
    return {"items": hr.Ragged(np.concatenate(windows), np.cumsum([0, *map(len, windows)]))}


def hold_out_last_item(batch: dict) -> dict:
    codes = batch["items"]  # its values are [items, 2]
    labels = codes.values[codes.offsets[1:] - 1]
    codes.values[codes.offsets[1:] - 1] = [MASK, PAD]
    return {"input": codes.to_padded(3, pad=PAD, keep="last").reshape(len(codes), -1), "labels": labels.ravel()}


def first_batch(folder: str) -> dict:
    hr.write(folder, [{"user": user, "items": [1, 2, UNKNOWN, 3][: 4 - user]} for user in range(4)])
    return hr.Loader(
        hr.dataset(folder, {"items": hr.VarLen("int64")}),
        batch_size=32,
        filter=lambda batch: batch["items"].lengths >= 2,
        transform=[drop_unknown, sample_windows, hr.transforms.lookup("items", CODES), hold_out_last_item],
    ).peek()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        print({name: column.tolist() for name, column in first_batch(folder).items()})
