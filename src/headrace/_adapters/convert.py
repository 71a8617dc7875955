"""Chooses how batches reach a framework."""

import importlib
from collections.abc import Callable
from functools import partial
from typing import Any, get_args

from headrace._adapters.mover import RowSplit
from headrace._errors import UsageError, check_choice
from headrace._extras import require
from headrace._types import Framework

Convert = Callable[[Any], Any]


def converter(to: str, device: Any = None) -> Callable[[], Convert | None]:
    """Checks the arguments, and returns a maker of the function that converts one batch, if any is needed.

    Call the maker on the user's thread: the current CUDA device and JAX's 64-bit mode belong to a thread.
    """
    check_choice("to", to, get_args(Framework))
    if device is not None and to not in ("torch", "jax"):
        raise UsageError(f'device needs to="torch" or to="jax", not to={to!r}.')
    if to in ("torch", "jax"):
        require(to, extra=to, purpose=f"to={to!r}")
    return partial(_make, to, device)


def _make(to: str, device: Any) -> Convert | None:
    return None if to == "numpy" else importlib.import_module(f"headrace._adapters.{to}").converter(device)


def row_split(to: str, device: Any) -> RowSplit | None:
    """This process's part of the rows, if the device is a sharding over several processes."""
    if to != "jax" or device is None:
        return None
    from headrace._adapters import shardings

    return shardings.row_split(device)


def splits_first_axis(to: str | None, device: Any) -> bool:
    """Whether the device is one sharding for all columns, which splits the first axis of each."""
    if to != "jax" or device is None:
        return False
    from headrace._adapters import shardings

    return shardings.splits_first_axis(device)
