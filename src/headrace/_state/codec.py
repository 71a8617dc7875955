"""The dict that users store. Every version that was ever released stays readable."""

import json
import zlib
from collections.abc import Mapping
from typing import Any

from headrace._errors import StateError
from headrace._state import v1, v2
from headrace._state.model import Checkpoint


def to_state(checkpoint: Checkpoint) -> dict[str, str]:
    # One string under a key of its own: torch.distributed.checkpoint keeps only one rank's copy of a shared key.
    return {f"rank{checkpoint.rank}": v2.write(checkpoint)}


def from_states(states: Any, yields: bool) -> list[Checkpoint]:
    """Reads one state, or a list of them."""
    listed = list(states) if isinstance(states, list | tuple) else [states]
    if not listed or not all(isinstance(state, Mapping) and state for state in listed):
        raise StateError("A state is the dict that Loader.state_dict() returns, or a list of those of all ranks.")
    return [_read(key, text, yields) for state in listed for key, text in state.items()]


def _read(key: str, text: str, yields: bool) -> Checkpoint:
    try:
        stored = json.loads(text)
        if stored["version"] not in (1, v2.VERSION):
            raise StateError(
                f"The state has format version {stored['version']}, and this Headrace reads up to {v2.VERSION}. "
                "Upgrade it."
            )
        position = v1.read(stored, yields) if stored["version"] == 1 else v2.read(stored)
        identity = {"data": list(stored["data"]), "options": dict(stored["options"])}
        return Checkpoint(identity, int(stored["rank"]), int(stored["world_size"]), position)
    except (ValueError, TypeError, LookupError, AttributeError, zlib.error) as error:
        raise StateError(f"Entry {key!r} is not a Headrace loader state, or is damaged ({error!r}).") from None
