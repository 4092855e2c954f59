"""What every way of making nodes gives."""

from dataclasses import dataclass

from davf.arrays import Bools
from davf.graph import Graph
from davf.v1 import table_pb2
from davf_server.experience.kept import Counted


@dataclass(frozen=True, eq=False)
class Abstraction:
    """A graph of N nodes, and the rule that maps observations to them."""

    graph: Graph
    nearest: table_pb2.Nearest | None
    """None where each node is one observation."""
    sources: Bools
    """[N]"""
    sinks: Bools
    """[N]"""
    counted: Counted | None = None
    """If later graphs are to start from this one."""
    momentum: float = 0.0
    """From 0, where each step is a move of its own, to 1, where each continues the last."""

    @classmethod
    def of(cls, graph: Graph, nearest: table_pb2.Nearest | None = None) -> "Abstraction":
        """Take the starts as sources, and the nodes that goals were reached from as sinks."""
        return cls(graph, nearest, graph.starts > 0, graph.goals > 0)

    @property
    def on_history(self) -> bool:
        """Whether the nodes stand for histories, not for observations."""
        return self.nearest is not None and self.nearest.HasField("history")
