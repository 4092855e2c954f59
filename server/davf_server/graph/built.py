"""What building a landmarks or radius graph gives."""

from dataclasses import dataclass, field

from davf.arrays import Bools
from davf.graph import Graph
from davf.v1 import table_pb2
from davf_server.diffusion.problem import Memo


@dataclass(frozen=True, eq=False)
class Built:
    """A graph of N nodes, and the rule that maps observations to them."""

    graph: Graph
    nearest: table_pb2.Nearest
    sources: Bools
    """[N]"""
    sinks: Bools
    """[N]"""
    memo: Memo = field(default_factory=dict)
