"""A click model in TorchRec, on tab-separated logs in Criteo's layout.

    python examples/click_model.py /tmp/clicks

Each line has a label, 13 counts and 26 ids in hexadecimal, any of which but the label may be empty. If the folder does
not exist, it is filled with made-up lines.
"""

import sys
from pathlib import Path

import numpy as np
import torch
import torchrec

import headrace as hr

COUNTS, IDS = [f"count{index}" for index in range(13)], [f"id{index}" for index in range(26)]
BUCKETS, WIDTH = 1000, 4


def write_logs(folder: Path, lines: int = 4000) -> None:
    """A click follows mostly from the first id."""
    folder.mkdir(parents=True)
    rng = np.random.default_rng(0)
    counts, ids = rng.integers(-1, 50, (lines, len(COUNTS))), rng.integers(0, 20, (lines, len(IDS)))
    cells = np.hstack([counts.astype(str), np.char.mod("%08x", ids * 0x0BADF00D % 2**32)])
    cells[rng.random(cells.shape) < 0.1] = ""
    labels = rng.random(lines) < np.where(ids[:, 0] % 2, 0.9, 0.1)
    np.savetxt(folder / "day_0", np.column_stack([labels.astype(int), cells]), fmt="%s", delimiter="\t")


def by_feature(batch: dict) -> dict:
    """TorchRec lays the ids out one feature after another, which is the ragged columns end to end."""
    ids = [batch[name] for name in IDS]
    return {
        "label": batch["label"],
        "counts": np.log1p(np.stack([batch[name] for name in COUNTS], axis=1).clip(0)),
        "values": np.concatenate([column.values for column in ids]),
        "lengths": np.concatenate([column.lengths for column in ids], dtype=np.int32),
        "length_per_key": [len(column.values) for column in ids],  # so that TorchRec need not wait for the device
    }


def load(folder: Path, batch_size: int, **options: object) -> hr.Loader:
    features = {"label": hr.Fixed("float32")}
    features |= {name: hr.Fixed("float32", default=0) for name in COUNTS}
    features |= {name: hr.VarLen("bytes") for name in IDS}  # an empty cell is a row of no ids
    data = hr.dataset(folder, features, format=hr.CSV(separator="\t", names=list(features)))
    steps = [hr.transforms.hash_ids(IDS, BUCKETS), by_feature]
    return hr.Loader(data, batch_size, transform=steps, to="torch", **options)


def keyed_ids(batch: dict) -> torchrec.KeyedJaggedTensor:
    parts = {name: batch[name] for name in ("values", "lengths", "length_per_key")}
    return torchrec.KeyedJaggedTensor(IDS, stride=len(batch["label"]), **parts)


class ClickModel(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        tables = [torchrec.EmbeddingBagConfig(BUCKETS, WIDTH, name, feature_names=[name]) for name in IDS]
        self.bags = torchrec.EmbeddingBagCollection(tables)
        self.linear = torch.nn.Linear(len(COUNTS) + len(IDS) * WIDTH, 1)

    def forward(self, counts: torch.Tensor, ids: torchrec.KeyedJaggedTensor) -> torch.Tensor:
        return self.linear(torch.cat([counts, self.bags(ids).values()], dim=1))[:, 0]


def main(folder: Path) -> None:
    if not folder.exists():
        write_logs(folder)
    torch.manual_seed(0)
    loader, model = load(folder, 256, shuffle=True), ClickModel()
    optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
    for epoch in range(3):
        losses = []
        for batch in loader:
            logits = model(batch["counts"], keyed_ids(batch))
            loss = torch.nn.functional.binary_cross_entropy_with_logits(logits, batch["label"])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
        print(f"epoch {epoch}: loss {np.mean(losses):.3f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
