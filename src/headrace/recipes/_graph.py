"""All the tables of a graph, with or without types."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from headrace._errors import UsageError
from headrace.recipes._graph_table import GraphTable, PlannedTable, plan_table

_UNTYPED = object()
_IDS_ONLY: dict[str, Any] = {"features": (), "labels": (), "packed": None, "packed_width": None, "weight": None}


class Graph(NamedTuple):
    """Each is one array, or for a group with types a dict of the types that have it. What no table has is None."""

    node_ids: Any
    node_features: Any
    node_labels: Any
    node_packed: Any
    edge_ids: Any
    edge_features: Any
    edge_packed: Any
    edge_weights: Any
    positive_ids: Any
    negative_ids: Any


def _is_table(value: Any) -> bool:
    return isinstance(value, Mapping) and "paths" in value and not isinstance(value["paths"], Mapping)


def _tables(group: str, given: Any) -> dict[Any, dict[str, Any]]:
    if given is None:
        return {}
    tables = {_UNTYPED: given} if _is_table(given) else given
    if not isinstance(tables, Mapping) or not all(_is_table(each) and "ids" in each for each in tables.values()):
        raise UsageError(
            f'{group} must be a table, such as {{"paths": ..., "ids": ...}}, or a dict of type to table, not {given!r}.'
        )
    for kind, table in tables.items():
        expected = 1 if group == "nodes" else 2
        if (1 if isinstance(table["ids"], str) else len(table["ids"])) != expected:
            needed = "one name" if group == "nodes" else "two names, the source's and the destination's"
            raise UsageError(f"The ids of {group} are {needed}, not {table['ids']!r}.")
        if group != "nodes" and kind is not _UNTYPED and not (isinstance(kind, tuple) and len(kind) == 3):
            raise UsageError(f"A type of {group} is (source type, relation, destination type), not {kind!r}.")
        if group != "nodes" and table.get("labels"):
            raise UsageError(f"Edges have no labels, but a table of {group} names {table['labels']!r}.")
    return {kind: dict(table) for kind, table in tables.items()}


def _add_weights(edges: dict[Any, dict[str, Any]], weight: Any) -> None:
    if not isinstance(weight, Mapping):
        if len(edges) != 1:
            raise UsageError(f"There are {len(edges)} types of edges, so weight must be a dict of edge type to name.")
        weight = dict.fromkeys(edges, weight)
    for kind, name in weight.items():
        if kind not in edges:
            known = "The edges have no types." if _UNTYPED in edges else f"The types are {list(edges)}."
            raise UsageError(f"weight names the edge type {kind!r}, which has no table. {known}")
        edges[kind]["weight"] = name


def _column(tables: dict[Any, GraphTable], name: str) -> Any:
    found = {kind: array for kind, table in tables.items() if (array := getattr(table, name)) is not None}
    return found.get(_UNTYPED, found or None)


def graph(
    nodes: Any, edges: Any, positive: Any = None, negative: Any = None, *, weight: Any = None, **options: Any
) -> Graph:
    """Returns this rank's share of each table of a graph.

    All arguments are checked first. The tables then load one after another, edges first, each on all threads.

    Args:
        nodes, edges: A table, which is a dict of `graph_table`'s arguments; or a dict of type to table. An edge's
            type is (source type, relation, destination type).
        positive, negative: Label edges, given like `edges`. Only their ids are read.
        weight: The name of the edges' weight if they are one table, or a dict of edge type to name.
        options: Arguments of `graph_table` for all tables, such as `rank`, `world_size` and `to`. A table's own win.
    """
    given = {"edges": edges, "nodes": nodes, "positive": positive, "negative": negative}
    groups = {group: _tables(group, tables) for group, tables in given.items()}
    if weight is not None:
        _add_weights(groups["edges"], weight)
    plans: dict[str, dict[Any, PlannedTable]] = {}
    for group, tables in groups.items():
        forced = _IDS_ONLY if group in ("positive", "negative") else {}
        plans[group] = {kind: plan_table(**(options | table | forced)) for kind, table in tables.items()}
    # One table at a time: each already keeps every CPU busy.
    loaded = {group: {kind: plan.load() for kind, plan in each.items()} for group, each in plans.items()}
    return Graph(
        *(_column(loaded["nodes"], name) for name in ("ids", "features", "labels", "packed")),
        *(_column(loaded["edges"], name) for name in ("ids", "features", "packed", "weights")),
        *(_column(loaded[group], "ids") for group in ("positive", "negative")),
    )
