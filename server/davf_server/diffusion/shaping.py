"""Potentials in the units of the reward, so that `r + γΦ' − Φ` needs no scale from the user."""

from dataclasses import dataclass, replace

import numpy as np

from davf.arrays import AnyArray, Floats
from davf_server.diffusion import solve as solvers
from davf_server.diffusion.problem import Problem, Report, Solution
from davf_server.graph.steps import Steps
from davf_server.options import Options

_OPENING_STEPS = 10
_DENSE_SHARE = 0.05
_PRIZE_RATIO = 10
_OPTIMISM = 1.0
"""Added to novelty. A learner that expects too much tries something else; one that expects too
little repeats whatever it did first."""


@dataclass(frozen=True)
class _Routine:
    """What an ordinary step of a sparse task pays."""

    reward: float
    """0, or the cost of a step."""
    ceiling: float
    """Only what a step pays above this is a gain."""


def solve(problem: Problem, steps: Steps | None, options: Options, report: Report) -> Solution:
    """Return the method's solution, with potentials that are ready to add to rewards.

    `steps` are the stitched pieces that the graph was built from, if it was.
    """
    plain = options.model_copy(update={"signal": "reward"}) if options.signal == "auto" else options
    routine = _routine_of_graph(problem) if steps is None else _routine_of_steps(steps)
    if routine is None:  # Dense rewards guide a learner better than an estimate of their sum.
        solution = solvers.solve(problem, plain, report)
        flat = np.zeros(len(solution.values))
        return replace(solution, potentials=flat, default_potential=0.0)

    floor = routine.reward / (1 - problem.gamma)
    gains = _gains(problem, routine, floor)
    if options.signal == "novelty" or not (gains.any() or problem.named_sinks):
        signal = "reward" if options.signal == "reward" else "novelty"
        solution = solvers.solve(problem, options.model_copy(update={"signal": signal}), report)
        scale = (-routine.reward or 1.0) * (signal == "novelty")
        return replace(
            solution,
            potentials=floor + scale * (_OPTIMISM + solution.potentials),
            default_potential=floor + scale * (_OPTIMISM + solution.default_potential),
        )

    solution = solvers.solve(problem, plain, report)
    if problem.exact and options.method == "bellman":  # No potential is better than the optimum.
        return replace(
            solution, potentials=solution.values, default_potential=solution.default_value
        )
    graph, gained = problem.graph, solution
    if not np.allclose(gains * graph.counts, graph.reward_sums, atol=0):
        sinks = problem.sinks.copy()
        sinks[graph.tails[gains > 0]] |= not problem.named_sinks
        graph = replace(graph, reward_sums=gains * graph.counts)
        gained = solvers.solve(replace(problem, graph=graph, sinks=sinks), plain, report)
    values = gained.values * (gained.units == "return")
    scale = max(gains.max(), values.max()) or 1.0
    # Gains that recur come whatever the latest action was, and the values cancel that noise.
    paid = gains * graph.counts
    recurring = paid[~graph.terminated].sum() / (paid.sum() or 1.0)
    potentials = floor + scale * gained.potentials + recurring * values
    return replace(solution, potentials=potentials, default_potential=floor)


def _gains(problem: Problem, routine: _Routine, floor: float) -> Floats:
    """Return what each edge pays above the routine. Ending the task saves its costs for ever."""
    graph = problem.graph
    gains = _edge_rewards(problem) - np.where(graph.terminated, floor, routine.ceiling)
    return np.where(gains > 1e-9 * -floor, gains, 0.0)


def _edge_rewards(problem: Problem) -> Floats:
    return problem.graph.reward_sums / np.maximum(problem.graph.counts, 1e-300)


def _routine_of_steps(steps: Steps) -> _Routine | None:
    """Return None if the rewards are dense.

    The routine is read from how episodes open, which does not change as the agent improves.
    """
    rewards = steps.rewards
    opening = np.arange(len(rewards)) - np.repeat(steps.offsets, steps.lengths) < _OPENING_STEPS
    usual = _lower_median(rewards[opening], np.ones(opening.sum()))
    if usual > 0:
        return None
    steady = np.mean(rewards[opening] == usual) > 0.5
    if not steady and rewards.max() <= -usual * _PRIZE_RATIO:
        return None
    routine = _Routine(usual, usual if steady else 0.0)
    gaining = (rewards > routine.ceiling) & ~steps.terminal
    onsets = np.count_nonzero(gaining[1:] & ~gaining[:-1])
    return routine if onsets <= _DENSE_SHARE * np.count_nonzero(~gaining) else None


def _routine_of_graph(problem: Problem) -> _Routine | None:
    """As `_routine_of_steps`, from an exact graph: only a wage for surviving counts as dense."""
    graph = problem.graph
    opening = (graph.starts[graph.tails] > 0) | ~graph.starts.any()
    rewards = _edge_rewards(problem)
    going = opening & ~graph.terminated
    if not going.any():
        return _Routine(0.0, 0.0)
    if _lower_median(rewards[going], graph.counts[going]) > 0:
        return None
    # The best of the costs, since a learner soon stops paying the penalties among them.
    usual = float(rewards.max(where=going & (rewards <= 0), initial=-np.inf))
    return _Routine(usual, usual)


def _lower_median(values: Floats, weights: AnyArray) -> float:
    return float(np.quantile(values, 0.5, weights=weights, method="inverted_cdf"))
