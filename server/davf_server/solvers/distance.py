"""How far each node is from a goal, counting risk and the size of each reward."""

import math

import numpy as np

from davf.arrays import Floats
from davf_server.objective.equation import Equation, of_choices, of_walk
from davf_server.objective.problem import Problem
from davf_server.objective.rewards import of_gains
from davf_server.solvers.fixed_point import Values, fixed_point


def distances(problem: Problem, signal: str = "reward") -> Floats:
    """Return `log(V / V_max) / log γ` for each node; infinity where no goal can be reached.

    V is the best return on exact nodes with listed actions, and that of the observed walk on
    others. Costs are left out of it. With one goal and no noise the result is a count of steps.
    """
    return distances_to(of_gains(problem), signal)


def distances_to(gains: Problem, signal: str = "reward") -> Floats:
    """As `distances`, for a problem that `of_gains` has made."""
    pose = of_choices if gains.exact and gains.action_count else of_walk
    logs = roughly(pose(gains, signal), gains).logs
    if (top := logs.max()) == -np.inf:
        return np.full(len(logs), np.inf)
    steps: Floats = (top - logs) / -math.log(gains.gamma)
    return steps


def roughly(equation: Equation, problem: Problem) -> Values:
    """Solve for values that serve only to make others."""
    return fixed_point(equation.model, problem.gamma, 1e-6, lambda _: None)
