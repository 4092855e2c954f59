"""The `novelty` and `auto` signals: rarely visited states and untried actions act as reward."""

from dataclasses import replace
from typing import Literal

import numpy as np

from davf.arrays import Floats
from davf_server.kernels.model import Model
from davf_server.objective.problem import Problem
from davf_server.objective.rewards import finished

_RETRIES = 0.4  # With less, some seeds of slippery FrozenLake 8×8 never find its safe route.


def resolve(problem: Problem, signal: str) -> Literal["reward", "novelty"]:
    """Return what a signal comes to: `auto` is novelty until there is something to aim for."""
    aimless = not (problem.sinks.any() or problem.profile.density == 1)
    return "novelty" if signal == "novelty" or (signal == "auto" and aimless) else "reward"


def of_states(problem: Problem, walk: Model) -> Model:
    """Return `N = (1 − γ)/√(1 + count) + γPN` on a walk, with 1 at nodes never left."""
    model = replace(walk, rewards=(1 - problem.gamma) / np.sqrt(1 + walk.counts))
    return model.hold(walk.counts[:, 0] == 0, np.where(finished(problem, walk), 0.0, 1.0))


def of_actions(problem: Problem, model: Model) -> Model:
    """Return the model in which an action with n tries may be cashed in for `1/√(1 + n)`.

    Cashing in happens with the chance that its next try shows something new, and at least with
    the chance 1 − γ that discounting stands for, so that well-known graphs still have a slope.
    """
    doubt = _doubt(problem, model)
    bonus = np.maximum(doubt, 1 - problem.gamma) / np.sqrt(1 + model.counts)
    curious = replace(model, rewards=bonus, discounts=model.discounts * (1 - doubt))
    return curious.hold(finished(problem, model), 0.0)


def optimistic(problem: Problem, returns: Model, hopes: Floats) -> Model:
    """Return `returns`, in which each action may be worth its hope as long as it is in doubt."""
    doubt = np.maximum(_doubt(problem, returns), _doubt_of_risks(problem, returns))
    paid = np.where(returns.rewards > -np.inf, returns.rewards, 0.0)
    rewards, discounts = paid + doubt * (hopes - paid), returns.discounts * (1 - doubt)
    hopeful = replace(returns, rewards=rewards, discounts=discounts)
    hopeful = hopeful.hold(finished(problem, returns), 0.0)
    return hopeful.hold(problem.sinks & problem.named_sinks, 1.0)


def _doubt(problem: Problem, model: Model) -> Floats:
    """Return [N, C], the chance that every try of an action so far has gone an unusual way."""
    doubt: Floats = _noise(problem, model) ** model.counts
    return doubt


def _doubt_of_risks(problem: Problem, model: Model) -> Floats | float:
    """Return a doubt that fades slowly, if luck can end the task unpaid, and otherwise 0.

    There, a few unlucky tries make the safest action look ruinous, and it would never be tried
    again. As in UCB, the doubt about a neglected action grows with the log of all the tries.
    """
    risky = (model.endings > 0) & (model.endings < 1) & (model.rewards <= 0)
    if not (problem.exact and risky.any()):
        return 0.0
    tries = _RETRIES * np.log1p(model.counts.mean(where=model.counts > 0))
    doubt: Floats = tries / np.maximum(model.counts, tries)
    return doubt


def _noise(problem: Problem, model: Model) -> float:
    """Return the chance that two tries of one action end differently, over the whole graph."""
    graph = problem.graph
    if not problem.exact:
        return 0.5  # Shared counts say nothing of it.
    pairs = float(np.vdot(model.counts, model.counts - 1))
    alike = float(np.vdot(graph.counts, graph.counts - 1))
    return min(1 - alike / pairs, 0.9) if pairs else 0.0
