"""Writes values, episodes and graphs to binary files, in forms that other tools read."""

import csv
import io
from collections.abc import Iterable, Mapping
from dataclasses import fields
from typing import IO, Any

import numpy as np

from davf.arrays import AnyArray
from davf.data.formulas import as_text
from davf.graph import Graph
from davf.records import Episode
from davf.table import SINK, SOURCE, Table

_GRAPHML_TYPES = {"b": "boolean", "i": "long", "u": "long", "f": "double"}
_GRAPHML_ROWS = 1 << 12


def write_values_csv(table: Table, file: IO[bytes]) -> None:
    """Write a row for each node: its observation, value, potential, labels and action values."""
    columns = _node_columns(table.nodes) | {
        "value": table.node_values,
        "potential": table.node_potentials,
        "source": table.node_labels & SOURCE > 0,
        "sink": table.node_labels & SINK > 0,
    }
    if table.node_action_values is not None:
        for action, values in zip(_actions(table), table.node_action_values.T, strict=True):
            columns["_".join(["action_value", *map(str, action.tolist())])] = values
    _write_csv(columns, file)


def write_values_npz(table: Table, file: IO[bytes]) -> None:
    """Write arrays with a row for each node, which `numpy.load` reads without unpickling."""
    arrays: dict[str, Any] = {
        "observations": table.nodes,
        "values": table.node_values,
        "potentials": table.node_potentials,
        "sources": table.node_labels & SOURCE > 0,
        "sinks": table.node_labels & SINK > 0,
        "default_value": np.array(table.default_value),
    }
    if table.node_action_values is not None:
        arrays |= {"actions": _actions(table), "action_values": table.node_action_values}
    np.savez(file, **arrays)


def write_episodes_csv(episodes: Iterable[Episode], file: IO[bytes]) -> None:
    """Write a row for each episode."""
    names = [field.name for field in fields(Episode)]
    text = io.TextIOWrapper(file, "utf-8", newline="")
    try:
        rows = csv.writer(text)
        rows.writerow(names)
        rows.writerows([_cell(getattr(episode, name)) for name in names] for episode in episodes)
    finally:
        text.detach()  # The file is the caller's to close.


def write_edges_csv(graph: Graph, file: IO[bytes]) -> None:
    """Write a row for each edge. Nodes are numbered from 0."""
    _write_csv({"tail": graph.tails, "head": graph.heads} | _edge_columns(graph), file)


def write_nodes_csv(graph: Graph, file: IO[bytes]) -> None:
    """Write a row for each node, under the number that the edges know it by."""
    _write_csv({"node": np.arange(len(graph.nodes))} | _graph_nodes(graph), file)


def write_graph_npz(graph: Graph, file: IO[bytes]) -> None:
    """Write arrays under the names, and in the types, that PyTorch Geometric's `Data` expects."""
    arrays: dict[str, Any] = {
        "x": graph.nodes.astype(np.float32),
        "edge_index": np.stack([graph.tails, graph.heads]).astype(np.int64),
        "edge_weight": graph.counts.astype(np.float32),
        "observations": graph.nodes,
        "starts": graph.starts,
        "goals": graph.goals,
        **_edge_columns(graph),
    }
    np.savez(file, **arrays)


def write_graphml(graph: Graph, file: IO[bytes]) -> None:
    """Write a directed multigraph, a few rows at a time. It holds only numbers."""
    nodes, edges = _graph_nodes(graph), _edge_columns(graph)
    file.write(b'<?xml version="1.0" encoding="UTF-8"?>\n')
    file.write(b'<graphml xmlns="http://graphml.graphdrawing.org/xmlns">\n')
    for owner, columns in (("node", nodes), ("edge", edges)):
        for name, column in columns.items():
            kind = _GRAPHML_TYPES[column.dtype.kind]
            key = f'<key id="{name}" for="{owner}" attr.name="{name}" attr.type="{kind}"/>\n'
            file.write(key.encode())
    file.write(b'<graph edgedefault="directed">\n')
    _write_elements("node", {"id": np.arange(len(graph.nodes))}, nodes, file)
    _write_elements("edge", {"source": graph.tails, "target": graph.heads}, edges, file)
    file.write(b"</graph>\n</graphml>\n")


def _write_elements(
    tag: str, attributes: Mapping[str, AnyArray], data: Mapping[str, AnyArray], file: IO[bytes]
) -> None:
    opening = "".join(f' {name}="%s"' for name in attributes)
    children = "".join(f'<data key="{name}">%s</data>' for name in data)
    element = f"<{tag}{opening}>{children}</{tag}>\n"
    columns = [*attributes.values(), *data.values()]
    for start in range(0, len(columns[0]), _GRAPHML_ROWS):
        parts = (column[start : start + _GRAPHML_ROWS].tolist() for column in columns)
        text = "".join(element % row for row in zip(*parts, strict=True))
        file.write(text.lower().encode())  # XML spells True as true.


def _write_csv(columns: Mapping[str, AnyArray], file: IO[bytes]) -> None:
    import pyarrow as pa  # Slow to import, and only CSV needs it.
    import pyarrow.csv

    file.write(",".join(columns).encode() + b"\n")
    options = pyarrow.csv.WriteOptions(include_header=False)
    pyarrow.csv.write_csv(pa.table(dict(columns)), file, options)


def _node_columns(nodes: AnyArray) -> dict[str, AnyArray]:
    if nodes.shape[1] == 1:
        return {"obs": nodes[:, 0]}
    return {f"obs_{index}": column for index, column in enumerate(nodes.T)}


def _graph_nodes(graph: Graph) -> dict[str, AnyArray]:
    return _node_columns(graph.nodes) | {"starts": graph.starts, "goals": graph.goals}


def _edge_columns(graph: Graph) -> dict[str, AnyArray]:
    return {
        "edge_action": graph.actions.astype(np.int64),
        "edge_count": graph.counts,
        "edge_reward": graph.reward_sums / graph.counts,
        "edge_terminated": graph.terminated,
    }


def _actions(table: Table) -> AnyArray:
    return table.actions.from_index(np.arange(table.actions.action_count))


def _cell(value: object) -> object:
    if isinstance(value, str):
        return as_text(value)
    return str(value).lower() if isinstance(value, bool) else value
