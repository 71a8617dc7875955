"""A small language model, trained on packed text. The run is the same on any number of ranks.

    torchrun --standalone --nproc-per-node 1 examples/language_model.py /tmp/alone
    torchrun --standalone --nproc-per-node 2 examples/language_model.py /tmp/job --die-at 7
    torchrun --standalone --nproc-per-node 3 examples/language_model.py /tmp/job

Each step prints a checksum of its global batch and its loss. The last two commands print what the first does.
"""

import argparse
import json
import os
import signal
import zlib
from pathlib import Path
from pydoc_data.topics import topics

import pyarrow as pa
import torch
import torch.distributed as dist
from transformers import AutoTokenizer, LlamaConfig, LlamaForCausalLM

import headrace as hr

LENGTH, GLOBAL_BATCH = 64, 12


def write_text(folder: Path) -> None:
    """The paragraphs of Python's own help stand in for a corpus."""
    paragraphs = [each for _, text in sorted(topics.items()) for each in text.split("\n\n") if len(each) > 40]
    folder.mkdir(parents=True, exist_ok=True)
    for shard in range(6):
        with pa.output_stream(folder / f"part-{shard}.jsonl.zst") as file:
            file.write("".join(json.dumps({"text": each}) + "\n" for each in paragraphs[shard::6]).encode())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tokenizer", default="google-t5/t5-small", help="a name on the Hugging Face Hub, or a folder")
    parser.add_argument("--steps", type=int, default=12)
    parser.add_argument("--die-at", type=int, help="kill the last rank after this step")
    args = parser.parse_args()

    dist.init_process_group("gloo")
    rank, world = dist.get_rank(), dist.get_world_size()
    if rank == 0 and not (args.folder / "text").exists():
        write_text(args.folder / "text")
    dist.barrier()
    tokenizer = AutoTokenizer.from_pretrained(args.tokenizer)

    def tokenize(columns: dict) -> dict:
        return {"tokens": tokenizer(columns["text"].decode(), verbose=False)["input_ids"]}

    data = hr.dataset(args.folder / "text", ["text"]).map(tokenize).pack("tokens", LENGTH, too_long="split")
    loader = hr.Loader(
        data,
        global_batch_size=GLOBAL_BATCH,
        shuffle=True,
        steps_per_epoch=args.steps,
        transform=hr.transforms.causal_lm("tokens"),
        to="torch",
    )

    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
    model = torch.nn.parallel.DistributedDataParallel(LlamaForCausalLM(LlamaConfig(vocab_size=len(tokenizer), **sizes)))
    optimizer = torch.optim.SGD(model.parameters(), lr=1.0)
    path, done = args.folder / "checkpoint.pt", 0
    if path.exists():
        checkpoint = torch.load(path, weights_only=True)
        model.load_state_dict(checkpoint["model"])
        loader.load_state_dict(checkpoint["data"])
        done = checkpoint["step"]

    for step, batch in enumerate(loader if done < args.steps else (), done + 1):
        # The loss is a mean over the labels of the whole global batch, however many of them this rank has.
        labels = (batch["labels"] != -100).sum()
        dist.all_reduce(labels)
        loss = model(**batch, num_items_in_batch=labels).loss
        optimizer.zero_grad()
        (loss * world).backward()
        optimizer.step()

        tokens = torch.empty(GLOBAL_BATCH, LENGTH, dtype=torch.int64)
        dist.all_gather(list(tokens.chunk(world)), batch["input_ids"])
        dist.all_reduce(loss := loss.detach())
        if rank == 0:
            print(f"step {step}: batch {zlib.crc32(tokens.numpy()):08x}, loss {loss:.6f}", flush=True)
        if step % 5 == 0:
            states = loader.state_dict(all_ranks=True)
            if rank == 0:
                torch.save({"model": model.state_dict(), "data": states, "step": step}, path.with_suffix(".draft"))
                path.with_suffix(".draft").replace(path)
        if step == args.die_at and rank == world - 1:
            os.kill(os.getpid(), signal.SIGKILL)
    dist.barrier()


if __name__ == "__main__":
    main()
    dist.destroy_process_group()  # once the model is gone: Gloo can hang if the model outlives its group
