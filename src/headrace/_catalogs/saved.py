"""The folders of Hugging Face's `save_to_disk`. They may also hold the caches of `map`, which are no data."""

import warnings

from headrace._catalogs.folder import Folder
from headrace._errors import UsageError


def saved_splits(folder: Folder) -> list[str] | None:
    """None unless the folder holds a `DatasetDict`."""
    found = folder.load("dataset_dict.json")
    return list(found["splits"]) if isinstance(found, dict) and "splits" in found else None


def saved_shards(folder: Folder) -> list[str] | None:
    """The names of a saved dataset's shards. None for any other folder."""
    state = folder.load("state.json")
    if isinstance(state, dict) and "_data_files" in state:
        if state.get("_indices_data_files") or state.get("_indices_files"):
            raise UsageError(f"{folder} was saved with a selection of its rows. Save it again after flatten_indices().")
        return [each["filename"] for each in state["_data_files"]]
    if (splits := saved_splits(folder)) is None:
        return None
    if len(splits) > 1:
        names = ", ".join(map(repr, splits))
        warnings.warn(f"{folder} holds the splits {names}, and all will be read. Choose one with split=.", stacklevel=5)
    return [f"{split}/{name}" for split in splits for name in saved_shards(folder.child(split)) or ()]
