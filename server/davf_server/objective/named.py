"""Finds the nodes that a request's own sources, sinks and features refer to."""

from copy import deepcopy
from dataclasses import dataclass, replace

import numpy as np

from davf.arrays import AnyArray, Bools, Floats
from davf.errors import InvalidInput, NotReady
from davf.graph import Graph
from davf.layout import Layout
from davf.table.exact import ExactLookup, canonical
from davf.table.nearest import NearestLookup
from davf.v1 import table_pb2
from davf_server.objective.problem import Problem


@dataclass(frozen=True, eq=False)
class Names:
    """The observations, as rows, that a request gives a part to."""

    sources: AnyArray | None = None
    sinks: AnyArray | None = None
    featured: AnyArray | None = None
    features: AnyArray | None = None
    """A row of node inputs for each of `featured`."""


def apply_names(
    problem: Problem, names: Names, layout: Layout, nearest: table_pb2.Nearest | None
) -> Problem:
    """Return the problem with what the request named in place of what the graph suggests."""
    named = any(rows is not None for rows in (names.featured, names.sources, names.sinks))
    if named and nearest is not None and nearest.HasField("history"):
        raise InvalidInput(
            "this graph's nodes are histories, which observations cannot name; "
            "leave out history=true, or the sources, sinks and features"
        )
    if names.featured is not None and names.features is not None:
        if nearest is None:
            problem = _with_nodes(problem, names.featured, layout)
            features = _exact_features(problem.graph, names.featured, names.features, layout)
        else:
            features = _nearest_features(problem.graph, names.featured, names.features, nearest)
        problem = replace(problem, features=features)
    if names.sources is not None:
        sources = _mark(problem.graph, names.sources, "source", layout, nearest)
        problem = replace(problem, sources=sources)
    if names.sinks is not None:
        sinks = _mark(problem.graph, names.sinks, "sink", layout, nearest)
        problem = replace(problem, sinks=sinks, named_sinks=True)
    return problem


def _mark(
    graph: Graph, rows: AnyArray, part: str, layout: Layout, nearest: table_pb2.Nearest | None
) -> Bools:
    if nearest is None:
        nodes = ExactLookup(layout, graph.nodes).find(rows)
    else:
        shares = NearestLookup(nearest, graph.nodes).share(rows)
        nodes = np.where(shares.known, shares.nodes[:, 0], -1)
    if (nodes < 0).any():
        raise NotReady(
            f"the {part} {layout.member(rows[nodes.argmin()])} is not in the graph; "
            "name only states that have been visited and flushed"
        )
    marked = np.zeros(len(graph.nodes), bool)
    marked[nodes] = True
    return marked


def _with_nodes(problem: Problem, rows: AnyArray, layout: Layout) -> Problem:
    """Add a node with no edges for each unvisited row, so that a network can value it."""
    graph = problem.graph
    new = np.unique(canonical(rows[ExactLookup(layout, graph.nodes).find(rows) < 0]), axis=0)

    def padded(column: AnyArray) -> AnyArray:
        return np.pad(column, (0, len(new)))

    nodes = np.concatenate([graph.nodes, new])
    return replace(
        problem,
        graph=replace(graph, nodes=nodes, starts=padded(graph.starts), goals=padded(graph.goals)),
        sources=padded(problem.sources),
        sinks=padded(problem.sinks),
    )


def _exact_features(graph: Graph, rows: AnyArray, features: AnyArray, layout: Layout) -> Floats:
    given = ExactLookup(layout, rows).find(graph.nodes)
    if (given < 0).any():
        raise InvalidInput(
            f"features has no row for {(given < 0).sum()} of the graph's observations, such as "
            f"{layout.member(graph.nodes[given.argmin()])}; give one for each"
        )
    return features[given].astype(np.float64)


def _nearest_features(
    graph: Graph, rows: AnyArray, features: AnyArray, nearest: table_pb2.Nearest
) -> Floats:
    """Give each node a blend of the features of the observations nearest to it."""
    rule = deepcopy(nearest)
    rule.ClearField("walls")  # They list the graph's nodes, not these rows.
    shares = NearestLookup(rule, rows).share(graph.nodes)
    blend: Floats = np.einsum("nk,nkf->nf", shares.weights, features[shares.nodes])
    return blend
