"""Headrace's datasets as a source for Ray Data."""

from typing import Any, Literal

from headrace._dataset import Dataset
from headrace._errors import check_choice, check_count
from headrace._extras import require

__all__ = ["read"]


def read(dataset: Dataset, *, partition: Literal["bytes", "files"] = "bytes", **options: Any) -> Any:
    """Returns a `ray.data.Dataset` with one row for each record, read and decoded on Ray's workers.

    Every node needs Headrace, and the files at the same paths. A task that Ray runs again gives the same rows.

    Args:
        dataset: The result of `hr.dataset`.
        partition: "bytes" cuts large files into several tasks, where their format allows. "files" never cuts one.
        **options: For `ray.data.read_datasource`, such as `override_num_blocks` or `concurrency`.
    """
    if not isinstance(dataset, Dataset):
        raise TypeError(f"headrace.ray.read takes the result of hr.dataset, not {type(dataset).__name__}.")
    check_choice("partition", partition, ("bytes", "files"))
    if (blocks := options.get("override_num_blocks")) not in (None, -1):  # -1 is Ray's word for its own choice
        check_count("override_num_blocks", blocks, 1)
    require("ray", extra="ray", purpose="headrace.ray.read")
    from ray.data import read_datasource

    from headrace._ray.datasource import HeadraceDatasource

    (part,) = dataset._as_stored()._parts()
    source = HeadraceDatasource(part.source, part.editor, cut_files=partition == "bytes")
    if blocks is None:
        options["override_num_blocks"] = source.default_blocks()
    return read_datasource(source, **options)
