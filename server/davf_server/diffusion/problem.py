"""What every method takes and gives."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from davf.arrays import AnyArray, Bools, Floats
from davf.graph import Graph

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
    named_sinks: bool = False
    """Whether the request named the sinks, which then stand in for the rewards."""
    exact: bool = True
    """Whether each node is one observation, seen again only when it truly recurs."""
    features: Floats | None = None
    """[N, F] Node inputs that the request supplied."""
    memo: Memo = field(default_factory=dict)
    """The last solution's memo. It may come from another graph, so it is only ever a hint."""


@dataclass(frozen=True, eq=False)
class Solution:
    """A method's answer for each of N nodes."""

    values: Floats
    """[N] What is still to come from each node."""
    potentials: Floats
    """[N] For shaping."""
    units: Literal["return", "score"]
    signal: Literal["reward", "novelty"]
    default_value: float = 0.0
    """The value, and every action value, of a state that is not in the graph."""
    default_potential: float = 0.0
    action_values: Floats | None = None
    """[N, action_count]"""
    losses: tuple[float, ...] = ()
    memo: Memo = field(default_factory=dict)
