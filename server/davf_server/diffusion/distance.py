"""How far each node is from a goal, counting risk and the size of each reward."""

import math
from dataclasses import replace

import numpy as np

from davf.arrays import Floats
from davf_server.diffusion import novelty
from davf_server.diffusion.model import Model
from davf_server.diffusion.problem import Problem, Report
from davf_server.diffusion.rewards import rewarded
from davf_server.diffusion.sweeps import fixed_point

_TOLERANCE = 1e-6


def distances(problem: Problem, signal: str = "reward", report: Report = lambda _: None) -> Floats:
    """Return `log(V / V_max) / log γ` for each node; infinity where no goal can be reached.

    V is the best return on exact nodes with listed actions, and that of the observed walk on
    others. Costs are left out of it. With one goal and no noise the result is a count of steps.
    """
    gains = replace(problem.graph, reward_sums=np.maximum(problem.graph.reward_sums, 0.0))
    actions = problem.action_count if problem.exact else 0
    model = Model.of(gains, problem.gamma, actions)
    if novelty.resolve(problem, signal) == "reward":
        model, _ = rewarded(problem, model)
    else:
        model = (novelty.of_actions if actions else novelty.of_states)(problem, model)
    logs = fixed_point(model, problem.gamma, _TOLERANCE, report).logs
    top = logs.max()
    if top == -np.inf:
        return np.full(len(logs), np.inf)
    steps: Floats = (top - logs) / -math.log(problem.gamma)
    return steps
