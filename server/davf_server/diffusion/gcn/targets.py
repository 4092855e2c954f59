"""What the networks are told about a signal: where it is strongest, and how far away that is."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from davf.arrays import Bools, Floats
from davf.errors import NotReady
from davf.graph import Graph
from davf_server.diffusion import novelty
from davf_server.diffusion.distance import distances
from davf_server.diffusion.problem import Problem

_NOVEL_SHARE = 0.05


@dataclass(frozen=True, eq=False)
class Targets:
    """The labels and distances of one signal. Each is computed only if a network asks for it."""

    problem: Problem
    signal: Literal["reward", "novelty"]

    @classmethod
    def of(cls, problem: Problem, signal: str) -> "Targets":
        """Settle what `auto` means, and refuse rewards that no labels can stand for."""
        if novelty.resolve(problem, signal) == "novelty":
            return cls(problem, "novelty")
        if not problem.named_sinks:
            _require_sparse(problem.graph)
        if problem.sinks.any():
            return cls(problem, "reward")
        if signal == "auto":  # Costs can guide an exact solver, but not a score.
            return cls(problem, "novelty")
        raise NotReady(
            "gcn needs a goal, a positive reward after a step without one, and this graph has none "
            'yet. Keep exploring, use signal="auto" to diffuse novelty until then, or name sinks'
        )

    @cached_property
    def distances(self) -> Floats:
        """[N] Steps to the signal's peak, from an exact solve; infinity where there is no route."""
        return distances(self.problem, self.signal)

    @cached_property
    def routed(self) -> Bools:
        """[N] Whether the data holds a route from each node."""
        return np.isfinite(self.distances)

    @cached_property
    def closeness(self) -> Floats:
        """[N] `1 − d / d_max`, where having no route counts as one step beyond the farthest."""
        farthest = self.distances.max(where=self.routed, initial=0.0) + 1
        closeness: Floats = np.maximum(1 - self.distances / farthest, 0.0)
        return closeness

    @cached_property
    def sinks(self) -> Bools:
        """[N] The nodes labelled 1."""
        if self.signal == "reward":
            return self.problem.sinks
        return self.distances <= np.quantile(self.distances[self.routed], _NOVEL_SHARE)

    @cached_property
    def sources(self) -> Bools:
        """[N] The nodes labelled 0: the starts, or without any, the farthest nodes."""
        sources = self.problem.sources & ~self.sinks
        if self.signal == "novelty" or not sources.any():
            sources = self.closeness <= np.quantile(self.closeness, _NOVEL_SHARE)
        return sources & ~self.sinks


def _require_sparse(graph: Graph) -> None:
    """Refuse rewards paid on most steps, unless they are paid for staying at a goal."""
    going_on = graph.counts * ~graph.terminated
    paid = going_on[graph.reward_sums != 0].sum()
    if 2 * paid <= going_on.sum():
        return
    costs = going_on[graph.reward_sums < 0].sum()
    paid_at_once = np.minimum(graph.starts, graph.goals).sum()
    if 4 * costs > paid or 4 * paid_at_once > graph.starts.sum():
        raise NotReady(
            f"gcn needs sparse rewards, and {paid / going_on.sum():.0%} of this run's steps have "
            'one. Use method="auto", whose exact solvers take any reward, or name sinks'
        )
