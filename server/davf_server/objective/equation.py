"""The equation of a signal, for each way of moving over the graph."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import sparse

from davf_server.kernels.model import Model
from davf_server.objective import novelty, undirected
from davf_server.objective.problem import Problem
from davf_server.objective.rewards import rewarded


@dataclass(frozen=True, eq=False)
class Equation:
    """A model to solve, and what its solution will mean."""

    model: Model
    signal: Literal["reward", "novelty"]
    units: Literal["return", "score"]
    default_value: float
    """Of a state that is not in the graph."""


def of_choices(problem: Problem, signal: str) -> Equation:
    """Return `V(s) = max over actions of r + γ·E[V(s')]`, which `bellman` solves."""
    model = Model.of(problem.graph, problem.gamma, problem.action_count)
    if signal == "novelty":
        return Equation(novelty.of_actions(problem, model), "novelty", "score", 1.0)
    returns, default = rewarded(problem, model)
    return Equation(returns, "reward", "score" if problem.named_sinks else "return", default)


def with_hope(
    problem: Problem, returns: Equation, top: float, hope: float | None = None
) -> Equation:
    """Return the returns, where an untried action is worth `hope` and a barely tried one `top`.

    By default an untried action might pay the best reward so far at every step, so a large goal
    far away is still sought once a small one is known.
    """
    model = returns.model
    if hope is None:
        largest = float(model.rewards.max(where=model.counts > 0, initial=0.0))
        hope, top = (largest / (1 - problem.gamma), top) if largest > 0 else (1.0, 1.0)
    hopeful = novelty.optimistic(problem, model, np.where(model.counts > 0, top, hope))
    return Equation(hopeful, novelty.resolve(problem, "auto"), "return", hope)


def of_walk(problem: Problem, signal: str, links: sparse.csr_array | None = None) -> Equation:
    """Return `V = r + γPV` on undirected `links`, or without them on the observed walk."""
    if links is None:
        walk = Model.of(problem.graph, problem.gamma)
    else:
        walk = undirected.walk(problem, links)
    if novelty.resolve(problem, signal) == "novelty":
        return Equation(novelty.of_states(problem, walk), "novelty", "score", 1.0)
    model, default = rewarded(problem, walk)
    if links is not None:
        model = undirected.hold_goals(problem, model)
    return Equation(model, "reward", "score" if problem.named_sinks else "return", default)
