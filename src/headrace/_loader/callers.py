"""Recognises the trainer that is iterating a loader. None of them says so, so this looks at the call stack."""

import sys
import traceback
from collections.abc import Iterator
from typing import Any

from headrace._errors import UsageError
from headrace._loader.place import Place

_LIGHTNING = ("lightning.pytorch", "pytorch_lightning")
_SPLITTERS = {
    ("accelerate.data_loader", "IterableDatasetShard"): "Accelerate",
    ("accelerate.data_loader", "DataLoaderDispatcher"): "Accelerate",
    ("datasets.iterable_dataset", "StepExamplesIterable"): "split_dataset_by_node",
}


def _callers(*modules: str) -> Iterator[tuple[str, Any]]:
    """The objects whose methods are running, innermost first, each with the module of its method."""
    if any(module in sys.modules for module in modules):
        for frame, _ in traceback.walk_stack(None):
            if (name := frame.f_globals.get("__name__", "")).startswith(modules) and "self" in frame.f_locals:
                yield name, frame.f_locals["self"]


def fit_loop_of(loader: object) -> Any:
    """Lightning's fit loop, if it is asking this loader for batches to train on."""
    for module, loop in _callers(*_LIGHTNING):
        if module.endswith(".loops.evaluation_loop"):
            break
        if module.endswith(".loops.fit_loop"):
            trains_on = getattr(getattr(loop, "_combined_loader", None), "flattened", ())
            return loop if any(each is loader for each in trains_on) else None
    return None


def refuse_second_split(place: Place) -> None:
    for module, caller in _callers(*(module for module, _ in _SPLITTERS)):
        if (splitter := _SPLITTERS.get((module, type(caller).__name__))) is None:
            continue
        ranks = place.current_job().ranks
        if ranks.world > 1 and (ranks.group or place.options.rank is None):
            raise UsageError(
                f"This loader reads only its rank's share, and {splitter} is splitting that among the ranks again, so "
                "most records would be lost. Iterate the loader itself, without a DataLoader or a dataset around it. "
                "For Hugging Face's Trainer, pass it to headrace.huggingface.Trainer."
            )
