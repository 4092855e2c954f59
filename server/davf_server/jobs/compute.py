"""The work of one diffusion, from a snapshot to a table's bytes. It runs in a worker."""

import time
from dataclasses import dataclass, replace

import numpy as np

from davf.graph import Graph
from davf.records import TableInfo
from davf.table import SINK, SOURCE, Table
from davf.v1 import table_pb2
from davf_server.diffusion import shaping
from davf_server.diffusion import solve as solvers
from davf_server.diffusion.problem import Problem, Report
from davf_server.graph.build import build
from davf_server.graph.episodes import stitch
from davf_server.graph.routes import is_routed
from davf_server.graph.steps import Steps
from davf_server.jobs.naming import apply_names
from davf_server.jobs.task import Memos, Outcome, Task


@dataclass(frozen=True, eq=False)
class _Staged:
    problem: Problem
    episodes: Steps | None
    """What the graph was built from, unless it is exact."""
    nearest: table_pb2.Nearest | None
    memos: Memos


def diffuse(task: Task, report: Report) -> Outcome:
    """Build the graph if need be, run the method and encode its table."""
    staged = _stage(task)
    problem = apply_names(staged.problem, task.names, task.spec.observations, staged.nearest)
    if task.options.shaping:
        solution = shaping.solve(problem, staged.episodes, task.options, report)
        if staged.nearest is not None and solution.signal == "reward":
            staged.nearest.reach = np.inf  # A cliff at the edge of the data would punish progress.
    else:
        solution = solvers.solve(problem, task.options, report)
    graph = problem.graph
    table = Table(
        info=TableInfo(
            run=task.run,
            run_id=task.run_id,
            version=0,  # The server numbers it as it is stored.
            series=task.series,
            method=task.options.method,
            signal=solution.signal,
            units=solution.units,
            gamma=task.spec.gamma,
            options=task.options.changed(),
            transitions=task.transitions,
            nodes=len(graph.nodes),
            edges=len(graph.tails),
            routed=is_routed(graph, problem.sources, problem.sinks),
            potential_range=float(np.ptp(solution.potentials)),
            created_at=time.time(),
        ),
        observations=task.spec.observations,
        actions=task.spec.actions,
        nodes=graph.nodes.view(),
        node_values=solution.values.view(),
        node_potentials=solution.potentials.view(),
        node_action_values=None
        if solution.action_values is None
        else solution.action_values.view(),
        node_labels=(SOURCE * problem.sources + SINK * problem.sinks).astype(np.uint8),
        default_value=solution.default_value,
        default_potential=solution.default_potential,
        nearest=staged.nearest,
    )
    parts = [np.frombuffer(part.SerializeToString(), np.uint8) for part in table.parts()]
    return Outcome(parts, solution.losses, replace(staged.memos, solver=solution.memo))


def build_graph(task: Task, _: Report) -> Graph:
    """Return the graph that `diffuse` would see."""
    return _stage(task).problem.graph


def _stage(task: Task) -> _Staged:
    spec, memos, episodes, nearest = task.spec, task.memos, None, None
    if isinstance(task.content, Graph):
        graph = task.content
        sources, sinks = graph.starts > 0, graph.goals > 0
    else:
        episodes = stitch(task.content)
        built = build(episodes, spec.nodes, task.options, memos.graph)
        graph, sources, sinks, nearest = built.graph, built.sources, built.sinks, built.nearest
        memos = replace(memos, graph=built.memo)
    problem = Problem(
        graph=graph,
        gamma=spec.gamma,
        action_count=spec.actions.action_count,
        sources=sources,
        sinks=sinks,
        exact=nearest is None,
        memo=memos.solver,
    )
    return _Staged(problem, episodes, nearest, memos)
