"""What every method takes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

from davf.arrays import AnyArray, Bools, Floats
from davf.graph import Graph
from davf.records import RewardProfile
from davf.routes import Routes

Report: TypeAlias = Callable[[float], None]
"""Told the share of the work that is done. It is cheap to call."""

Memo: TypeAlias = Mapping[str, AnyArray]
"""What one diffusion leaves for the next with the same options, to start from."""


@dataclass(frozen=True, eq=False)
class Problem:
    """A graph of N nodes to diffuse over."""

    graph: Graph
    gamma: float
    action_count: int
    """0 where actions cannot be listed."""
    sources: Bools
    """[N] The starts, unless the request named its own."""
    sinks: Bools
    """[N] The nodes that goals were reached from, unless the request named its own."""
    profile: RewardProfile = field(default_factory=RewardProfile)
    knows_scale: bool = False
    """Whether the user has said how large the rewards are."""
    transitions: int = 0
    """Of the run, in all."""
    momentum: float = 0.0
    named_sinks: bool = False
    """Whether the request named the sinks, which then stand in for the rewards."""
    exact: bool = True
    """Whether each node is one observation, seen again only when it truly recurs."""
    features: Floats | None = None
    """[N, F] Node inputs that the request supplied."""
    routes: Routes | None = None
    """For a network to learn actions from. Their observations are as the graph sees them."""
    churn: float = 0.0
    """From 0, where the level stays, to 1, where each episode has its own."""
    memo: Memo = field(default_factory=dict)
    """The last solution's memo. It may come from another graph, so it is only ever a hint."""
