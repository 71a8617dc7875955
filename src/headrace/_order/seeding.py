"""The seeded generator that a user's function gets by naming the parameter `rng`."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np


def takes_rng(function: Callable[..., Any]) -> bool:
    try:
        return "rng" in inspect.signature(function).parameters
    except (TypeError, ValueError):  # some built-in callables have no signature
        return False


def generator(key: int) -> "np.random.Generator":  # quoted, or it would import numpy.random
    return np.random.Generator(np.random.PCG64(key))
