"""A stream's own state as JSON. Pickles would make loading a checkpoint run code."""

import base64
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from headrace._types import Json


def to_json(value: Any) -> Json:
    """Raises TypeError for anything but plain values, containers, arrays and tensors."""
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biufcSUmM":
        kind = "array" if isinstance(value, np.ndarray) else "scalar"
        return {kind: [value.dtype.str, list(value.shape), to_json(value.tobytes())]}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list):
        return [to_json(each) for each in value]
    if isinstance(value, Mapping):
        return {"dict": [[to_json(key), to_json(each)] for key, each in value.items()]}
    if isinstance(value, bytes):
        return {"bytes": base64.b64encode(value).decode()}
    if type(value) in (tuple, set):
        return {type(value).__name__: [to_json(each) for each in value]}
    if (torch := sys.modules.get("torch")) is not None and isinstance(value, torch.Tensor):
        return {"tensor": to_json(value.numpy(force=True))}
    raise TypeError(f"it holds a {type(value).__name__}")


def from_json(stored: Json) -> Any:
    match stored:
        case list():
            return [from_json(each) for each in stored]
        case {"dict": pairs}:
            return {from_json(key): from_json(each) for key, each in pairs}
        case {"bytes": text}:
            return base64.b64decode(text)
        case {"tuple": items}:
            return tuple(from_json(items))
        case {"set": items}:
            return set(from_json(items))
        case {"array": [dtype, shape, octets]}:
            return np.frombuffer(from_json(octets), dtype).reshape(shape).copy()
        case {"scalar": array}:
            return from_json({"array": array})[()]
        case {"tensor": array}:
            import torch

            return torch.from_numpy(from_json(array))
    return stored
