"""The `reward` signal: what was paid, or the sinks that a request named in its place."""

from dataclasses import replace

import numpy as np

from davf.arrays import Bools
from davf.records import RewardProfile
from davf_server.kernels.model import Model, best
from davf_server.objective.problem import Problem


def arriving(problem: Problem) -> Problem:
    """Return the problem in which a step into a named sink arrives, even if it ended the task."""
    graph = problem.graph
    terminated = graph.terminated & ~problem.sinks[graph.heads]
    return replace(problem, graph=replace(graph, terminated=terminated))


def gaining(problem: Problem) -> Bools:
    """Return the edges that are better than an ordinary step."""
    graph, profile = problem.graph, problem.profile
    gains: Bools = profile.is_gain(
        graph.reward_sums / np.maximum(graph.counts, 1e-300), graph.terminated
    )
    if profile.reported:
        return np.where(graph.terminated, graph.goals[graph.tails] > 0, gains)
    return gains


def of_gains(problem: Problem) -> Problem:
    """Return the problem in which a step pays only what it gains over going on as usual."""
    graph, step = problem.graph, problem.profile.step_reward
    usual = graph.counts * np.where(graph.terminated, min(step, 0) / (1 - problem.gamma), step)
    gains = np.maximum(graph.reward_sums - usual, 0.0) * gaining(problem)
    profile = RewardProfile(reported=problem.profile.reported)
    return replace(problem, graph=replace(graph, reward_sums=gains), profile=profile)


def rewarded(problem: Problem, model: Model) -> tuple[Model, float]:
    """Return the model of the returns, and the value declared for a state never left.

    That value is 0 unless most steps cost something. Then it is the usual cost paid for ever, or
    the edge of the data would be the best place to go.
    """
    if problem.named_sinks:
        model = replace(model, rewards=np.where(model.rewards > -np.inf, 0.0, -np.inf))
    if not problem.exact:
        model = _without_slivers(model)
    one_step = best(model.rewards)
    left = one_step > -np.inf
    default = 0.0
    if one_step.min(where=left, initial=0.0) < 0:
        default = min(0.0, float(np.median(one_step[left]))) / (1 - problem.gamma)
    if not left.all():
        model = model.hold(
            ~left, np.where(finished(problem, model), 0.0, default) if default else 0.0
        )
    if problem.named_sinks:
        model = model.hold(problem.sinks, 1.0)
    return model, default


def finished(problem: Problem, model: Model) -> Bools:
    """Return the nodes that were only ever seen once the task had ended."""
    graph = problem.graph
    ended = np.zeros(len(graph.nodes), bool)
    ended[graph.heads[graph.terminated]] = True
    ended &= (best(model.counts) == 0) & (graph.starts == 0)
    if ended.any():
        ended[model.heads] = False
    return ended


def _without_slivers(model: Model) -> Model:
    """Rule out actions that a node knows only from a small share of one transition."""
    enough = np.minimum(best(model.counts), 1.0) / 2
    return replace(model, rewards=np.where(model.counts >= enough[:, None], model.rewards, -np.inf))
