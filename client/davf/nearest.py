"""Shares an observation among the nodes nearest to it."""

from dataclasses import dataclass

from davf.arrays import AnyArray, Bools, Floats, Ints
from davf.v1 import table_pb2


@dataclass(frozen=True)
class Shares:
    """For each of n observations, its k nodes and their weights, which sum to 1."""

    nodes: Ints
    weights: Floats
    known: Bools


class NearestLookup:
    """The rule that both builds a landmarks or radius graph and evaluates its tables."""

    def __init__(self, rule: table_pb2.Nearest, nodes: AnyArray) -> None:
        self.rule = rule
        self.nodes = nodes

    def share(self, rows: AnyArray) -> Shares:
        """Return the nodes that each row belongs to."""
        raise NotImplementedError
