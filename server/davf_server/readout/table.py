"""A solution as the table that travels to agents."""

import numpy as np

from davf.arrays import AnyArray
from davf.diffusion import Options
from davf.layout import Layout
from davf.records import TableInfo
from davf.table import GOAL, SINK, SOURCE, Table
from davf.v1 import table_pb2
from davf_server.kernels.routes import is_routed
from davf_server.objective.problem import Problem
from davf_server.readout.values import Solution


def encode_table(
    problem: Problem,
    solution: Solution,
    options: Options,
    nearest: table_pb2.Nearest | None,
    layouts: tuple[Layout, Layout],
) -> tuple[table_pb2.Table, list[bytes]]:
    """Return a table's header, and the bytes of its other parts."""
    graph, action_values = problem.graph, solution.action_values
    info = table_pb2.TableInfo(
        method=options.method,
        signal=solution.signal,
        units=solution.units,
        gamma=problem.gamma,
        nodes=len(graph.nodes),
        edges=len(graph.tails),
        routed=is_routed(graph, problem.sources, problem.sinks),
        potential_range=float(np.ptp(solution.potentials)) + getattr(solution.episodic, "size", 0),
    )
    parts = Table(
        TableInfo.from_proto(info),
        *layouts,
        nodes=graph.nodes.view(),
        node_values=solution.values.view(),
        node_potentials=solution.potentials.view(),
        node_action_values=None if action_values is None else action_values.view(),
        node_labels=_labels(problem),
        default_value=solution.default_value,
        default_potential=solution.default_potential,
        nearest=nearest,
        trained=solution.network,
        episodic=solution.episodic,
    ).parts()
    return next(parts), [part.SerializeToString() for part in parts]


def _labels(problem: Problem) -> AnyArray:
    graph = problem.graph
    labels = (SOURCE * problem.sources + SINK * problem.sinks).astype(np.uint8)
    if problem.exact and not problem.named_sinks:
        edges = np.flatnonzero(problem.sinks[graph.tails])
        rewards = graph.reward_sums[edges] / graph.counts[edges]
        labels[graph.heads[edges[problem.profile.is_gain(rewards, graph.terminated[edges])]]] |= (
            GOAL
        )
    return labels
