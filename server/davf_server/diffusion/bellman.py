"""`bellman`: the best return that the observed transitions allow, and each action's."""

import numpy as np

from davf_server.diffusion import novelty, potentials
from davf_server.diffusion.model import Model, best
from davf_server.diffusion.problem import Problem, Report, Solution
from davf_server.diffusion.rewards import rewarded
from davf_server.diffusion.sweeps import fixed_point
from davf_server.options import Options


def solve(problem: Problem, options: Options, report: Report) -> Solution:
    """Solve `V(s) = max over tried actions of r + γ·E[V(s')]`."""
    model = Model.of(problem.graph, problem.gamma, problem.action_count)
    if options.signal == "novelty":
        return _novelty(problem, model, options, report)
    returns, default = rewarded(problem, model)
    if novelty.resolve(problem, options.signal) == "novelty":
        hopeful, hope = novelty.optimistic(problem, model, returns, 0.0)
        values = fixed_point(hopeful, problem.gamma, options.tolerance, report).plain
        shaping, unknown = potentials.of_novelty(values)
        return Solution(
            values, shaping, "return", "novelty", hope, unknown, hopeful.back_up(values)
        )

    found = fixed_point(returns, problem.gamma, options.tolerance, report, problem.memo)
    values = found.plain
    shaping, unknown = potentials.of_returns(found, default)
    if options.signal == "auto":
        returns, default = novelty.optimistic(problem, model, returns, values.max())
        values = fixed_point(returns, problem.gamma, options.tolerance, report).plain
    action_values = returns.back_up(values)
    if (closed := action_values == -np.inf).any():
        worst = -best(np.where(closed, -default, -action_values))
        action_values = np.where(closed, np.minimum(worst, default)[:, None], action_values)
    is_score = problem.named_sinks and options.signal == "reward"
    return Solution(
        values=values,
        potentials=shaping,
        units="score" if is_score else "return",
        signal="reward",
        default_value=default,
        default_potential=unknown,
        action_values=action_values,
        memo=found.memo,
    )


def _novelty(problem: Problem, model: Model, options: Options, report: Report) -> Solution:
    curious = novelty.of_actions(problem, model)
    values = fixed_point(curious, problem.gamma, options.tolerance, report).plain
    shaping, unknown = potentials.of_novelty(values)
    return Solution(values, shaping, "score", "novelty", 1.0, unknown, curious.back_up(values))
