"""The `reward` signal: what was paid, or the sinks that a request named in its place."""

from dataclasses import replace

import numpy as np

from davf.arrays import Bools
from davf_server.diffusion.model import Model, best
from davf_server.diffusion.problem import Problem


def arriving(problem: Problem) -> Problem:
    """Return the problem in which a step into a named sink arrives, even if it ended the task."""
    graph = problem.graph
    terminated = graph.terminated & ~problem.sinks[graph.heads]
    return replace(problem, graph=replace(graph, terminated=terminated))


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
