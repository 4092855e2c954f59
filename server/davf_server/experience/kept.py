"""What a run keeps of its last graph on landmarks, for the next to start from."""

from dataclasses import dataclass

from davf.arrays import AnyArray, Floats
from davf.graph import Graph
from davf.v1 import table_pb2
from davf_server.experience.steps import Steps


@dataclass(frozen=True, eq=False)
class Counted:
    """A graph on landmarks, with all that it takes to count steps into it and out of it."""

    graph: Graph
    rule: table_pb2.Nearest
    paid: Floats
    """[E] How much of each edge's count had a reward."""
    momentum: float = 0.0
    turnover: int = 0
    """How many steps have come or gone since the rule and the landmarks were chosen."""


@dataclass(frozen=True, eq=False)
class Kept:
    """Landmarks, which keep their places, and perhaps the graph of some steps on them."""

    nodes: AnyArray
    counted: Counted | None = None
    steps: Steps | None = None
