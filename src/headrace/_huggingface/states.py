"""The loader's states in a checkpoint's folder. Each process writes its own, so that saving waits for no other."""

import json
from pathlib import Path
from typing import Any

from headrace._errors import StateError

_NAME = "loader_state_{}.json"


def write_state(folder: Path, state: Any, process: int, processes: int) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    draft = folder / f".{_NAME.format(process)}"
    draft.write_text(json.dumps(state))
    draft.replace(folder / _NAME.format(process))
    ours = {_NAME.format(each) for each in range(processes)}
    for path in folder.glob(_NAME.format("*")):
        if path.name not in ours:  # a larger job saved here before
            path.unlink(missing_ok=True)


def read_states(folder: Path) -> list[Any]:
    if not (paths := sorted(folder.glob(_NAME.format("*")))):
        raise StateError(
            f"The checkpoint {folder} holds no loader state ({_NAME.format(0)}). To resume the model and start the "
            "data anew, set ignore_data_skip=True in the TrainingArguments."
        )
    return [json.loads(path.read_text()) for path in paths]
