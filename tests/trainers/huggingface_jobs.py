"""Runs the jobs of test_huggingface.py. The first argument is their folder."""

import signal
import sys
from pathlib import Path

import datasets.distributed
import torch
import torch.distributed as dist
import transformers
from support.forks import die, launch, note

import headrace as hr
from headrace.huggingface import Trainer

FOLDER = Path(sys.argv[1])


class Line(torch.nn.Module):
    """A regression, so no label can be ignored. It notes what it is trained on."""

    def __init__(self, folder):
        super().__init__()
        self.weight, self.folder = torch.nn.Parameter(torch.zeros(())), folder

    def forward(self, id, labels):
        if self.training:
            note(self.folder, "batches", id.tolist())
        return {"loss": (self.weight * id / 100 - labels).square().mean(), "logits": id}


class Killer(transformers.TrainerCallback):
    def __init__(self, step):
        self.step = step

    def on_step_begin(self, args, state, control, **_):
        if state.global_step == self.step:
            dist.barrier()
            die()


class Terminator(transformers.TrainerCallback):
    """Does what SIGTERM does, between a step's batches being taken and the optimizer's step."""

    def __init__(self, manager):
        self.manager = manager

    def on_step_begin(self, args, state, control, **_):
        if state.global_step == 3:
            self.manager.is_checkpoint_requested = True


def labelled(batch):
    return batch | {"label": (batch["id"] % 7).astype("float32"), "unused": batch["id"]}


def loader(name, size=4, **options):
    return hr.Loader(hr.dataset(FOLDER / name), size, transform=labelled, **options)


def trainer_for(name, model=None, train=None, evaluate=None, callbacks=(), metrics=None, **arguments):
    quiet = {"use_cpu": True, "report_to": "none", "disable_tqdm": True, "logging_strategy": "no"}
    arguments = transformers.TrainingArguments(FOLDER / name, optim="sgd", learning_rate=0.1, **quiet | arguments)
    model = model or Line(FOLDER / name)
    return Trainer(model, arguments, None, train, evaluate, callbacks=list(callbacks), compute_metrics=metrics)


def train(name, options, arguments, die_at=None, resume=None):
    data = loader("train", shuffle=True, **options)
    trainer = trainer_for(name, train=data, callbacks=[Killer(die_at)], **arguments)
    trainer.train(resume and transformers.trainer_utils.get_last_checkpoint(FOLDER / resume))
    note(FOLDER / name, "weight", trainer.model.weight.item())


def killed_and_resumed(name, options, arguments, kills):
    assert launch(2, train, name, options, arguments | {"save_strategy": "no"}) == 0
    for moment, (saving, die_at) in kills.items():
        killed = f"{name}-{moment}-killed"
        assert launch(2, train, killed, options, arguments | saving, die_at) == -signal.SIGKILL
        assert launch(2, train, f"{name}-{moment}", options, arguments | saving, None, killed) == 0


def evaluate():
    def metrics(results):
        note(FOLDER / "evaluate", "scored", results.predictions.tolist())
        return {}

    def batch_metrics(results, compute_result):
        note(FOLDER / "evaluate", "batched", [results.predictions.tolist(), compute_result])
        return {}

    whole_files = {"uneven": "pad", "partition": "files"}
    trainer = trainer_for("evaluate", evaluate={"held": loader("held", **whole_files)}, metrics=metrics)
    note(FOLDER / "evaluate", "loss", trainer.evaluate()["eval_held_loss"])
    note(FOLDER / "evaluate", "predicted", trainer.predict(loader("held", uneven="pad")).predictions.tolist())
    trainer_for("evaluate", metrics=batch_metrics, batch_eval_metrics=True).evaluate(loader("held", **whole_files))


def train_with_filler():
    """One step over all of the data, so its gradient is known."""
    data = loader("held", uneven="pad", partition="files")
    trainer = trainer_for("filler", train=data, max_steps=1, gradient_accumulation_steps=3, max_grad_norm=0)
    trainer.train()
    note(FOLDER / "filler", "weight", trainer.model.weight.item())


def train_a_language_model(name, **options):
    def tokens(batch):
        ids = (batch["id"][:, None] * [1, 2, 3, 5]) % 16
        return batch | {"input_ids": ids, "labels": ids}

    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=16, **sizes))
    data = hr.Loader(hr.dataset(FOLDER / "held"), transform=tokens, **options)
    trainer = trainer_for(name, model, data, max_steps=1, gradient_accumulation_steps=3, save_strategy="no")
    trainer.train()
    note(FOLDER / name, "weights", model.lm_head.weight.flatten().tolist())
    note(FOLDER / name, "loss", trainer.evaluate(data)["eval_loss"])


def refusals():
    class Wrapped(torch.utils.data.IterableDataset):
        def __iter__(self):
            yield from rows()

    def rows():
        import headrace  # datasets pickles the function's globals

        yield from headrace.Loader(headrace.dataset(FOLDER / "train"), None, uneven="allow")

    def refusal(name, action):
        try:
            action()
        except hr.HeadraceError as error:
            note(FOLDER / "refusals", name, str(error))

    def plain_trainer(dispatch):
        arguments = trainer_for("refusals", max_steps=1, accelerator_config={"dispatch_batches": dispatch}).args
        transformers.Trainer(Line(FOLDER / "refusals"), arguments, train_dataset=Wrapped()).train()

    refusal("length", lambda: trainer_for("refusals", train=loader("train", shuffle=True)))
    refusal("alone", lambda: trainer_for("refusals").evaluate(loader("held", world_size=1)))
    refusal("allow", lambda: trainer_for("refusals").evaluate(loader("held", uneven="allow")))
    stream = datasets.IterableDataset.from_generator(rows)
    refusal("by_node", lambda: list(datasets.distributed.split_dataset_by_node(stream, dist.get_rank(), 2)))
    refusal("sharded", lambda: plain_trainer(False))
    refusal("dispatched", lambda: plain_trainer(None))  # only rank 0 reads, and the other waits for its batches
    die()


def terminated():
    trainer = trainer_for("terminated", train=loader("train", shuffle=True), max_steps=9, enable_jit_checkpoint=True)
    (saver,) = (each for each in trainer.callback_handler.callbacks if hasattr(each, "jit_manager"))
    trainer.add_callback(Terminator(saver.jit_manager))
    trainer.train()


def in_one_launch():
    evaluate()
    train_with_filler()
    train_a_language_model("llama-2", batch_size=4, uneven="pad", partition="files")
    refusals()


if __name__ == "__main__":
    transformers.LlamaForCausalLM  # noqa: B018  # imports it before the forks
    counted, by_epoch = {"partition": "records"}, {"num_train_epochs": 3, "gradient_accumulation_steps": 2}
    kills = {"within": ({"save_steps": 6}, 7), "end": ({"save_strategy": "epoch"}, 8)}
    killed_and_resumed("counted", counted, by_epoch, kills)
    killed_and_resumed("uncounted", {}, {"max_steps": 12, "gradient_accumulation_steps": 2}, kills)
    assert launch(1, train, "alone", counted, by_epoch, None, "counted-within-killed") == 0
    same, by_step = {"size": None, "global_batch_size": 8}, {"max_steps": 15, "save_steps": 8}
    assert launch(2, train, "global-killed", same, by_step, 9) == -signal.SIGKILL
    assert launch(1, train, "global", same, by_step, None, "global-killed") == 0
    assert launch(2, in_one_launch) == -signal.SIGKILL
    assert launch(1, lambda: train_a_language_model("llama-1", batch_size=16)) == 0
    assert launch(1, terminated) == 0
    assert launch(1, train, "after-sigterm", {}, {"max_steps": 9}, None, "terminated") == 0
