"""What code that runs in a worker process can use. In any other process each of these does the plain thing."""

import importlib.util
import random
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._columns import empty_array
from headrace._types import Array
from headrace._workers.processes.pickling import Packer

# Set when a worker starts.
packer: Packer | None = None
empty: Callable[[tuple[int, ...], Any], Array] = empty_array

residents: dict[int, Any] = {}  # objects that a worker keeps between calls
_key = 0


def seed(key: int) -> None:
    """Seeds a worker's global generators. Those of the user's own process are left alone."""
    global _key
    if packer is None:
        return
    _key = key
    random.seed(key)
    np.random.seed((key & 0xFFFFFFFF, key >> 32, 1))  # without the third word it would draw just what `random` does
    if (torch := sys.modules.get("torch")) is not None:
        torch.default_generator.manual_seed(key)


def settle(number: int, make: Callable[..., Any], *arguments: Any) -> None:
    residents[number] = make(*arguments)


def visit(number: int, method: Callable[[Any], Any]) -> Any:
    return method(residents[number])


class TorchWatch:
    """An import hook. Torch takes seconds to import, so a worker sets it up only if the user's code asks for it."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> Any:
        if name != "torch" or self not in sys.meta_path:
            return None
        sys.meta_path.remove(self)
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            sys.meta_path.insert(0, self)
        if spec is not None:
            run = spec.loader.exec_module

            def exec_module(module: Any) -> None:
                run(module)
                module.set_num_threads(1)
                module.default_generator.manual_seed(_key)

            spec.loader.exec_module = exec_module
        return spec
