"""What the networks are told about a signal: where it is strongest, and how far away that is."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from davf.arrays import Bools, Floats
from davf.errors import NotReady
from davf_server.objective import novelty
from davf_server.objective.problem import Problem
from davf_server.solvers.distance import distances

_NOVEL_SHARE = 0.05
_UNROUTED_WEIGHT = 0.1  # A trail that found no goal is evidence of being far from one, but weak.
_MOST_DECAY = 0.01  # More would flatten a graph of a few nodes to a constant.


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
        if problem.profile.density == 1 and problem.profile.step_reward and not problem.named_sinks:
            raise NotReady(
                'gcn needs sparse rewards, and this run\'s are dense. Use method="auto", whose '
                "exact solvers take any reward, or name sinks"
            )
        if not problem.sinks.any():
            raise NotReady(
                "gcn needs a goal, and this graph has none yet. Keep exploring, use "
                'signal="auto" to diffuse novelty until then, or name sinks'
            )
        return cls(problem, "reward")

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
    def trust(self) -> Floats:
        """[N] Each node's share of a loss on `closeness`. One that was never visited has none."""
        graph = self.problem.graph
        visited = np.zeros(len(graph.nodes), bool)
        visited[graph.tails] = visited[graph.heads] = True
        trust = np.where(self.routed, 1.0, _UNROUTED_WEIGHT) * visited
        shares: Floats = trust / trust.sum()
        return shares

    @cached_property
    def decay(self) -> float:
        """The weight of the squared weights beside that loss. It fades as the data grows."""
        return min(1 / int(np.count_nonzero(self.trust)), _MOST_DECAY)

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
