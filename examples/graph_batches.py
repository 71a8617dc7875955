"""Classifies small graphs, in mini-batches that fit a budget of nodes and of edges.

torchrun --standalone --nproc-per-node 2 examples/graph_batches.py /tmp/graphs
"""

import sys
from pathlib import Path

import numpy as np
import torch
import torch.distributed as dist

import headrace as hr

BUDGET = hr.Budget({"nodes": 400, "sources": 900})


def write_graphs(folder: Path) -> None:
    """A graph's label says whether its edges join nodes of like colour."""
    rng, graphs = np.random.default_rng(0), []
    for size in 2 * rng.integers(3, 30, 2000):
        label, sources = rng.integers(2), rng.integers(size, size=size * rng.integers(1, 4))
        targets = (sources + 2 * rng.integers(size, size=len(sources)) + 1 - label) % size
        graphs.append({"nodes": np.arange(size) % 2, "sources": sources, "targets": targets, "label": label})
    columns = {"label": np.array([graph["label"] for graph in graphs])}
    for name in ("nodes", "sources", "targets"):
        lists = [graph[name] for graph in graphs]
        columns[name] = hr.Ragged(np.concatenate(lists), np.cumsum([0, *map(len, lists)]))
    hr.write(folder / "part.tfrecord", columns, shards=4)


def as_one_graph(batch: dict) -> dict:
    """Numbers the nodes through the whole batch."""
    first_node = batch["nodes"].offsets[batch["sources"].row_ids]
    edges = np.stack([batch["sources"].values, batch["targets"].values]) + first_node
    return {"colors": batch["nodes"].values, "graph": batch["nodes"].row_ids, "edges": edges, "label": batch["label"]}


class Classifier(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.colors, self.scores = torch.nn.Embedding(2, 16), torch.nn.Linear(16, 2)

    def forward(self, batch: dict) -> torch.Tensor:
        nodes, (sources, targets) = self.colors(batch["colors"]), batch["edges"]
        heard = torch.zeros_like(nodes).index_add(0, targets, nodes[sources])
        sums = torch.zeros(len(batch["label"]), 16).index_add(0, batch["graph"], torch.tanh(nodes * heard))
        return self.scores(sums / torch.bincount(batch["graph"])[:, None])


def main(folder: Path) -> None:
    dist.init_process_group("gloo")
    if dist.get_rank() == 0 and not folder.exists():
        write_graphs(folder)
    dist.barrier()

    loader = hr.Loader(hr.dataset(folder), BUDGET, shuffle=True, transform=as_one_graph, to="torch")
    torch.manual_seed(0)
    model = torch.nn.parallel.DistributedDataParallel(Classifier())
    optimizer = torch.optim.Adam(model.parameters(), lr=0.05)
    for batch in loader:
        loss = torch.nn.functional.cross_entropy(model(batch), batch["label"])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    stats = loader.stats()
    sys.stdout.write(f"{stats['batches']} steps of {stats['rows']} rows; last loss {loss:.3f}\n")
    dist.barrier()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
    dist.destroy_process_group()  # once the model is gone: Gloo can hang if the model outlives its group
