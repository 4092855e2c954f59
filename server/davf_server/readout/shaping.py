"""Potentials in the units of the reward, so that `r + γΦ' − Φ` needs no scale from the user.

Any fixed Φ leaves the best policy alone. But Φ changes as data arrive, and a learner must then
unlearn what the last one taught it. So Φ is never much louder than the rewards may prove to be,
and it promises a little less than a goal pays, so that the goal itself always wins.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from davf.arrays import Floats
from davf.diffusion import Options
from davf.v1.table_pb2 import Episodic
from davf_server.objective import novelty
from davf_server.objective.equation import of_choices, with_hope
from davf_server.objective.problem import Problem
from davf_server.objective.rewards import gaining, of_gains
from davf_server.readout.values import Solution
from davf_server.solvers.distance import distances_to, roughly

Solve = Callable[[Problem, Options], Solution]

_FARTHEST = 0.99  # With a discount nearer to 1, slopes are too slight for a learner to feel.
_PROMISE = 0.7
_COSTS = 30  # What exploring is worth, in ordinary steps.
_QUIET_STEPS = 30_000  # With no cost to measure it by, exploring grows loud over so many steps.
_PER_SIGHT = 0.01  # What an observation that is new to its episode is worth, beside all novelty.
_MEMORY = (
    0.97  # That fades by this in each step, or a goal would have to repay the whole episode's.
)
_STEEPEST = 0.3  # The mean change of Φ in a step, as a share of a goal's reward.
_CURIOUS_GOALS, _GUIDED_GOALS = 3, 200  # After so many goals, novelty and guidance are halved.


def shape(problem: Problem, options: Options, solve: Solve) -> Solution:
    """Return a method's solution, with potentials that are ready to add to rewards."""
    near = replace(problem, gamma=min(problem.gamma, _FARTHEST), memo={})
    curious, greedy = (options.model_copy(update={"signal": s}) for s in ("novelty", "reward"))
    exploring = novelty.resolve(problem, options.signal) == "novelty"
    solution = solve(near, curious) if exploring else solve(problem, greedy)
    # Here Φ has one more entry at its end, for a state that is not known.
    if exploring:
        # Without momentum, costs drive a learner to new places. With it, they only bury the slope.
        potentials = problem.momentum * _floor(near) + _curiosity(near, solution)
    elif problem.named_sinks:
        potentials = _PROMISE * (problem.profile.scale or 1) * _padded(solution)
    elif problem.profile.density == 1 or not (gains := of_gains(near)).graph.reward_sums.any():
        potentials = np.zeros(len(solution.values) + 1)
    elif problem.exact and options.method == "bellman":
        potentials = _optimum(problem, gains, hopeful=options.signal == "auto")
    else:
        fading = 1 + near.graph.goals.sum() / _CURIOUS_GOALS
        potentials = _guidance(near, gains.graph.reward_sums, solve(gains, greedy))
        potentials += _curiosity(near, solve(near, curious)) / fading
    # Where the level changes, the graph mixes levels up, and only an episode's own sights count.
    sparse, churn = 1 - problem.profile.density, problem.churn * (not problem.named_sinks)
    potentials *= sparse * (1 - churn)
    size = sparse * churn * _PER_SIGHT * _loudness(problem)
    return replace(
        solution,
        potentials=potentials[:-1],
        default_potential=float(potentials[-1]),
        episodic=Episodic(size=size, decay=_MEMORY) if size else None,
        network=None,
    )


def _curiosity(problem: Problem, novel: Solution) -> Floats:
    """Return novelty. Where steps are free, 1 is added: expecting too much, a learner explores."""
    return _loudness(problem) * ((not problem.profile.step_reward) + _padded(novel))


def _loudness(problem: Problem) -> float:
    """Return how much reward novelty may safely stand for.

    Where steps are free, nothing says how small a goal's reward may be. A table feels the faintest
    novelty and chance finds a near goal, so it starts faint. But in a body with momentum, dithering
    goes nowhere, and there is nothing to wait for.
    """
    if step := problem.profile.step_reward:
        return _COSTS * abs(step)
    waited = problem.transitions / _QUIET_STEPS
    loudness = max(waited, 100 ** (problem.momentum - 1), problem.knows_scale)
    return float((problem.profile.scale or 1) * min(loudness, 1) ** 4)


def _optimum(problem: Problem, gains: Problem, hopeful: bool) -> Floats:
    """Return the optimal values, looking twice as far as the goal.

    A learner that is exploring is `hopeful` of untried actions. In an expert's log nearly every
    state has some, and hope would make them all alike.
    """
    steps = distances_to(gains)
    starts = problem.graph.starts * np.isfinite(steps)
    steps = np.where(np.isfinite(steps), steps, 0)
    far = np.average(steps, weights=starts) if starts.any() else steps.max()
    problem = replace(problem, gamma=min(problem.gamma, 1 - 1 / max(10, 2 * far)))
    returns = of_choices(problem, "reward")
    values, unknown = roughly(returns, problem).plain, returns.default_value
    if hopeful:
        unknown = max(0, values.max()) + _COSTS * abs(problem.profile.step_reward)
        values = roughly(with_hope(problem, returns, unknown, unknown), problem).plain
    return np.append(_PROMISE * values, _PROMISE * unknown)


def _guidance(problem: Problem, gains: Floats, solution: Solution) -> Floats:
    """Return a slope up to the gains, from a method that only knows how near each node is."""
    graph, nearness = problem.graph, _padded(solution)
    values = np.append(solution.values, 0) * (solution.units == "return")
    won, going = gains > 0, ~graph.terminated
    gain = np.average(gains[won] / graph.counts[won], weights=gains[won])
    ending = float(np.average(graph.terminated, weights=gains))
    # How much of the slope is lost on reaching a goal: all if the task ends, none if it can stay.
    lost = np.average(nearness[graph.tails] - going * nearness[graph.heads], weights=gains)
    lost = np.clip(lost, 1e-9, 1)

    # A goal must pay for the height that it loses.
    high = ending * min(problem.profile.step_reward, 0) / (1 - problem.gamma)
    high, low = high + min(max(gain, values.max()), gain / lost), ending * _floor(problem)
    # Gains that go on come whatever the latest action was, and the values cancel that noise.
    potentials: Floats = low + (high - low) * nearness + (1 - ending) * (1 - lost) * values

    # Φ varies within what the learner takes for one state. That is noise, once it knows the way.
    goals = min(graph.goals.sum(), gains.sum() / gain)
    share = _PROMISE / (1 + (lost * goals / _GUIDED_GOALS) ** 2)
    changes = np.abs(potentials[graph.tails] - potentials[graph.heads])
    if (moved := changes @ (ordinary := graph.counts * (going & ~won))) > 0:
        share = min(share, _STEEPEST * gain * ordinary.sum() / moved)
    return float(share) * potentials


def _floor(problem: Problem) -> float:
    """Return what the costs come to for ever, or what dying pays if that is more."""
    graph, failing = problem.graph, problem.graph.terminated & ~gaining(problem)
    costs = problem.profile.step_reward / (1 - problem.gamma)
    return min(0.0, float((graph.reward_sums[failing] / graph.counts[failing]).max(initial=costs)))


def _padded(solution: Solution) -> Floats:
    return np.append(solution.potentials, solution.default_potential)
