"""A run's graph as plain arrays: what every method reads, and what `Run.graph` returns."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from davf.arrays import AnyArray, Bools, Floats, Ints, in_parts, joined
from davf.v1 import run_pb2

_NODE_COLUMNS = {"nodes": None, "starts": "float64", "goals": "float64"}
_EDGE_COLUMNS = {
    "tails": "int32",
    "actions": "int32",
    "heads": "int32",
    "terminated": "bool",
    "counts": "float64",
    "reward_sums": "float64",
}
_COLUMNS = _NODE_COLUMNS | _EDGE_COLUMNS


@dataclass(frozen=True, eq=False)
class Graph:
    """A directed empirical model over N nodes, with E distinct edges.

    An edge is (tail, action, head, terminated). Counts are floats, since landmarks share a
    transition among several edges. A terminated edge is worth its reward alone, whatever its
    head is worth.
    """

    nodes: AnyArray
    """[N, width] Each node's observation as a row."""
    starts: Floats
    """[N] How many episodes began at each node."""
    goals: Floats
    """[N] How many goals were reached from each node."""
    tails: Ints
    """[E] The node that each edge leaves."""
    actions: Ints
    """[E] The index of each edge's action; 0 where actions cannot be listed."""
    heads: Ints
    """[E] The node that each edge enters."""
    terminated: Bools
    """[E] Whether each edge ends the task."""
    counts: Floats
    """[E] How often each edge was taken."""
    reward_sums: Floats
    """[E] The sum of each edge's rewards."""

    def parts(
        self, *, as_numbers: bool = False, narrow: bool = False
    ) -> Iterator[run_pb2.GraphPart]:
        """Yield the nodes, then the edges, in messages small enough to send."""
        counted = _COLUMNS.keys() - {"nodes", "terminated"} if narrow else ()
        for names in (_NODE_COLUMNS, _EDGE_COLUMNS):
            columns = {name: getattr(self, name) for name in names}
            yield from in_parts(run_pb2.GraphPart, columns, as_numbers=as_numbers, narrow=counted)

    @classmethod
    def from_parts(cls, parts: Iterable[run_pb2.GraphPart]) -> "Graph":
        """Undo `parts`."""
        columns = joined(parts, _COLUMNS)
        columns["nodes"] = columns["nodes"].reshape(len(columns["starts"]), -1)
        return cls(**columns)
