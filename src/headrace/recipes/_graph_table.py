"""One table of nodes or edges, loaded whole."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Any, Literal, NamedTuple

from headrace._adapters.convert import converter
from headrace._dataset import Dataset, dataset
from headrace._errors import SchemaError, UsageError, check_choice, check_count
from headrace._features.base import Spec
from headrace._features.dtypes import dtype_name
from headrace._features.infer import check_features
from headrace._features.specs import Buffer, Concat, Fixed, VarLen, stored_key
from headrace._features.survey import Seen
from headrace._features.tensor import Tensor
from headrace._features.tensorflow import FeatureOrList
from headrace._loading.buffers import ArrayBuffer
from headrace._loading.load import LoadOptions, fill_buffers, load_options
from headrace._loading.scan import Part
from headrace._types import Partition
from headrace.recipes._tfx_schema import read_schema


class GraphTable(NamedTuple):
    """Row i of each array comes from the same record. What was not asked for is None."""

    ids: Any  # int64: [N] for nodes, and [2, N] for edges, with the sources first
    features: Any = None  # [N, total width]
    labels: Any = None  # [N, total width]
    packed: Any = None  # uint8 [N, packed_width]
    weights: Any = None  # float32 [N]


@dataclass(frozen=True)
class PlannedTable:
    """A table whose arguments are checked, and whose files are listed."""

    data: Dataset
    specs: dict[str, Spec]
    share: LoadOptions
    to: str
    share_memory: bool

    def load(self) -> GraphTable:
        buffers = fill_buffers([Part(self.data._source.with_features(self.specs), self.data._counts[0])], self.share)
        edges = "destinations" in buffers
        if edges:
            buffers["ids"].absorb(buffers.pop("destinations"))
        columns = {
            name: _in_shared_memory(buffer) if self.share_memory else buffer.finish()
            for name, buffer in buffers.items()
        }
        if edges:
            columns["ids"] = columns["ids"].reshape(2, len(columns["ids"]) // 2)
        convert = converter(self.to)()
        return GraphTable(**(columns if convert is None else convert(columns)))


def _in_shared_memory(buffer: ArrayBuffer) -> Any:
    import torch

    shape = (buffer.rows, *buffer.inner)
    # `share_memory_` would copy the whole tensor while the original is still held.
    storage = torch.UntypedStorage._new_shared(max(math.prod(shape) * buffer.dtype.itemsize, 1))
    octets = torch.empty(0, dtype=torch.uint8).set_(storage)[: math.prod(shape) * buffer.dtype.itemsize]
    buffer.drain_into(octets.numpy())
    return torch.empty(0, dtype=getattr(torch, buffer.dtype.name)).set_(storage, 0, shape)


def _names(argument: str, given: str | Sequence[str] | None) -> list[str]:
    if isinstance(given, set | frozenset):
        raise TypeError(f"{argument} must be a list, whose order is that of the columns, not a set.")
    names = [given] if isinstance(given, str) else [] if given is None else list(given)
    if not all(isinstance(name, str) for name in names) or len(set(names)) < len(names):
        raise UsageError(f"{argument} must hold names, each once, not {given!r}.")
    return names


class _Columns:
    """Finds the spec of each named feature, in the schema or else in a sample of the files."""

    def __init__(self, data: Dataset, schema: dict[str, Spec] | None, names: list[str]) -> None:
        self._sampled = schema is None
        if schema is None and names and data._source.survey().records:
            schema = _check_schema(data._source.with_features(list(dict.fromkeys(names))).features())
            schema = {
                name: _fixed_if_even(spec, data._source.survey().features.get(name)) for name, spec in schema.items()
            }
        self._known = schema

    def part(self, name: str) -> Fixed:
        if self._known is None:  # with neither a schema nor a record, nothing says that it is wider
            return Fixed("float32")
        if name not in self._known:
            close = get_close_matches(name, self._known, 1)
            hint = f"Did you mean {close[0]!r}?" if close else "Add it, or leave it out."
            raise SchemaError(f"Feature {name!r} is not in the schema. {hint}", feature=name)
        spec = self._known[name]
        if not isinstance(spec, Fixed) or spec.dtype == "bytes":
            origin = "judging by the files" if self._sampled else "in the schema"
            raise SchemaError(
                f"Feature {name!r} is {spec!r} {origin}, but a column needs the same count of numbers in every "
                "record. Give it an hr.Fixed in schema=, with a default if it can be absent.",
                feature=name,
            )
        return replace(spec, key=_key(spec, name))

    def matrix(self, names: list[str], dtype: str) -> Concat:
        parts = [self.part(name) for name in names]
        if self._known is None:
            parts = [Fixed(dtype, key=name) for name in names]
        # A name may come twice, as a feature and as a label.
        return Concat(
            {name if name not in names[:at] else f"{name} ": parts[at] for at, name in enumerate(names)}, dtype
        )


def _fixed_if_even(spec: Spec, seen: Seen | None) -> Spec:
    """Parquet's schema does not say that a list always has one length, but its rows can."""
    if isinstance(spec, Tensor) and None not in spec.shape:  # of a DataRecord, whose elements `Fixed` reads too
        return Fixed(spec.dtype, spec.shape)
    if isinstance(spec, VarLen) and seen is not None and seen.shortest == seen.longest > 0:
        return Fixed(spec.dtype, (seen.longest,), key=spec.key)
    return spec


def _check_schema(schema: Any) -> dict[str, Spec]:
    specs = check_features(schema)
    assert isinstance(specs, dict)
    return {name: spec.spec if isinstance(spec, FeatureOrList) else spec for name, spec in specs.items()}


def _key(spec: Spec | None, name: str) -> str:
    return stored_key(getattr(spec, "key", None), name)


def _scalar(spec: Spec | None, name: str, dtype: str, role: str) -> Fixed:
    if isinstance(spec, Fixed):
        if math.prod(spec.shape) != 1 or spec.dtype == "bytes":
            raise SchemaError(f"Feature {name!r} is {spec!r}, but {role} is one number.", feature=name)
        return Fixed(dtype, default=spec.default, key=_key(spec, name))
    return Fixed(dtype, key=_key(spec, name))


def plan_table(
    paths: Any,
    ids: str | Sequence[str],
    features: Sequence[str] = (),
    labels: Sequence[str] = (),
    *,
    schema: Any = None,
    packed: str | None = None,
    packed_width: int | None = None,
    weight: str | None = None,
    feature_dtype: Any = "float32",
    label_dtype: Any = "float32",
    join_labels: bool = False,
    rank: int = 0,
    world_size: int = 1,
    partition: Partition = "bytes",
    to: Literal["numpy", "torch", "jax"] = "numpy",
    share_memory: bool = False,
    threads: int | None = None,
    progress: bool = False,
    **options: Any,
) -> PlannedTable:
    share = load_options(rank, world_size, partition, threads, progress)
    check_choice("to", to, ("numpy", "torch", "jax"))
    converter(to)
    id_names, feature_names, label_names = _names("ids", ids), _names("features", features), _names("labels", labels)
    if len(id_names) not in (1, 2):
        raise UsageError(f"ids must be one name for nodes, or the source's and destination's for edges, not {ids!r}.")
    if len(id_names) == 2 and label_names:
        raise UsageError("Edges have no labels. Load those columns as features, or as a table of positive edges.")
    if len(id_names) == 1 and weight is not None:
        raise UsageError("Only edges have a weight. Give ids as (source, destination), or load it as a feature.")
    if (packed is None) != (packed_width is None):
        raise UsageError("packed names a bytes feature and packed_width gives its length, so give both or neither.")
    if share_memory and to != "torch":
        raise UsageError(f'share_memory needs to="torch", not to={to!r}.')

    if schema is not None:
        is_path = not isinstance(schema, Mapping)
        schema = read_schema(schema, filesystem=options.get("filesystem")) if is_path else _check_schema(schema)
    data = dataset(paths, **options)
    feature_names = [name for name in feature_names if name != weight]
    columns = _Columns(data, schema, feature_names + label_names + _names("weight", weight))
    if join_labels:
        feature_names, label_names = feature_names + label_names, []

    specs: dict[str, Spec] = {
        column: _scalar((schema or {}).get(name), name, "int64", "an id")
        for column, name in zip(("ids", "destinations"), id_names, strict=False)
    }
    if feature_names:
        specs["features"] = columns.matrix(feature_names, dtype_name(feature_dtype))
    if label_names:
        specs["labels"] = columns.matrix(label_names, dtype_name(label_dtype))
    if packed is not None:
        width = check_count("packed_width", packed_width, 1)
        specs["packed"] = Buffer("uint8", (width,), key=_key((schema or {}).get(packed), packed))
    if weight is not None:
        specs["weights"] = _scalar(columns.part(weight), weight, "float32", "a weight")
    return PlannedTable(data, specs, share, to, share_memory)


def graph_table(
    paths: Any,
    ids: str | Sequence[str],
    features: Sequence[str] = (),
    labels: Sequence[str] = (),
    **options: Any,
) -> GraphTable:
    """Returns this rank's share of a table of nodes or edges, in file order. It needs little more memory than that.

    Args:
        paths: As for `hr.dataset`.
        ids: The name of the node id, or the names of an edge's source and destination.
        features, labels: Names, in the order of the columns. A feature of k values gives k columns.

    Keyword Args:
        schema: A dict of name to spec, or the path of a TFX `schema.pbtxt`. It gives widths and defaults, and
            entries that are not named are not read. None learns widths from the files, or takes 1 if they are empty.
        packed, packed_width: A bytes feature of quantized values, and the length that it has in every record.
        weight: An edge feature of one number. It is returned apart, and not among the features.
        feature_dtype, label_dtype: "float32" by default. An integer that the dtype cannot hold exactly is an error.
        join_labels: Put the label columns to the right of the features, and return no labels.
        share_memory: With to="torch", put the tensors in shared memory, without holding them twice.
        rank, world_size, partition, to, threads, progress: As for `Dataset.load`, but not `to="arrow"`.
        pattern, allow_empty, and the rest: As for `hr.dataset`.
    """
    return plan_table(paths, ids, features, labels, **options).load()
