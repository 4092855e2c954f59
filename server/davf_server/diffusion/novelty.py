"""The `novelty` and `auto` signals: rarely visited states and untried actions act as reward."""

from dataclasses import replace
from typing import Literal

import numpy as np

from davf.arrays import Floats
from davf_server.diffusion.model import Model
from davf_server.diffusion.problem import Problem
from davf_server.diffusion.rewards import finished

_RETRIES = 0.4  # With less, some seeds of slippery FrozenLake 8×8 never find its safe route.


def resolve(problem: Problem, signal: str) -> Literal["reward", "novelty"]:
    """Return what a request's signal comes to on this graph."""
    wanted = signal == "novelty" or (signal == "auto" and _is_needed(problem))
    return "novelty" if wanted else "reward"


def _is_needed(problem: Problem) -> bool:
    """Return whether the rewards so far leave an agent nothing to aim for.

    That is so until a step pays, unless costs vary from step to step or some ending stops them.
    """
    graph = problem.graph
    if problem.named_sinks or graph.reward_sums.max() > 0:
        return False
    taken = graph.counts > 0
    counts = graph.counts[taken]
    rewards = graph.reward_sums[taken] / counts
    top = rewards.max()
    usual = rewards >= top * (1 + 1e-6)
    if top < 0 and graph.terminated[taken][usual].any():
        return False
    return bool(2 * counts[usual].sum() >= counts.sum())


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


def optimistic(problem: Problem, model: Model, returns: Model, top: float) -> tuple[Model, float]:
    """Return `returns` with the benefit of the doubt, and the value of an untried action.

    An untried action might pay the best reward so far at every step, so a large goal far away is
    still sought once a small one is known. A barely tried one might be worth `top`, the best
    value so far.
    """
    untried = model.counts == 0
    largest = float(returns.rewards.max(where=~untried, initial=0.0))
    hope = largest / (1 - problem.gamma) if largest > 0 else 1.0
    doubt = np.maximum(_doubt(problem, model), _doubt_of_risks(problem, model))
    paid = np.where(returns.rewards > -np.inf, returns.rewards, 0.0)
    rewards = paid + doubt * (np.where(untried, hope, top if largest > 0 else hope) - paid)
    hopeful = replace(returns, rewards=rewards, discounts=returns.discounts * (1 - doubt))
    hopeful = hopeful.hold(finished(problem, model), 0.0)
    return hopeful.hold(problem.sinks & problem.named_sinks, 1.0), hope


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
