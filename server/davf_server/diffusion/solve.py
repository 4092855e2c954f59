"""Runs the method that a diffusion's options name."""

import numpy as np

from davf.graph import Graph
from davf_server.diffusion import bellman, laplacian, pvf
from davf_server.diffusion.acceleration import compare
from davf_server.diffusion.problem import Problem, Report, Solution
from davf_server.diffusion.rewards import arriving
from davf_server.options import Options


def solve(problem: Problem, options: Options, report: Report) -> Solution:
    """Return the solution of a problem whose graph has at least one edge."""
    if problem.named_sinks and options.signal != "novelty":
        problem = arriving(problem)
    if options.method == "gcn":
        from davf_server.diffusion.gcn import solve as gcn  # torch takes seconds to import.

        return gcn.solve(problem, options, report)
    methods = {"bellman": bellman.solve, "laplacian": laplacian.solve, "pvf": pvf.solve}
    return methods[options.method](problem, options, report)


def warm() -> None:
    """Load or compile every kernel of the exact solvers, so that no request waits for that."""
    first, goal = np.array([True, False]), np.arange(5) == 4
    graph = Graph(
        nodes=np.arange(2)[:, None],
        starts=1.0 * first,
        goals=1.0 * ~first,
        tails=np.array([0, 0, 0, 0, 1]),
        actions=np.array([0, 0, 1, 1, 0]),
        heads=np.array([0, 1, 0, 1, 0]),
        terminated=goal,
        counts=np.ones(5),
        reward_sums=1.0 * goal,
    )
    problem = Problem(graph, gamma=0.5, action_count=2, sources=first, sinks=~first)
    solve(problem, Options(method="bellman"), lambda _: None)
    compare(graph.counts, graph.counts, graph.counts)
