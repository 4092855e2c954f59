"""A run's graph as plain arrays: what every method reads, and what `Run.graph` returns."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from davf import limits
from davf.arrays import AnyArray, Bools, Floats, Ints, narrowed, pack, unpack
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
        for names in (_NODE_COLUMNS, _EDGE_COLUMNS):
            columns = {name: getattr(self, name) for name in names}
            step = max(1, limits.PART_BYTES // max(1, sum(c[:1].nbytes for c in columns.values())))
            for start in range(0, len(next(iter(columns.values()))), step):
                part = run_pb2.GraphPart()
                for name, column in columns.items():
                    rows = column[start : start + step]
                    rows = (
                        narrowed(rows) if narrow and name not in ("nodes", "terminated") else rows
                    )
                    pack(rows, getattr(part, name), as_numbers=as_numbers)
                yield part

    @classmethod
    def from_parts(cls, parts: Iterable[run_pb2.GraphPart]) -> "Graph":
        """Undo `parts`."""
        slices: dict[str, list[AnyArray]] = {name: [] for name in _NODE_COLUMNS | _EDGE_COLUMNS}
        for part in parts:
            for field, array in part.ListFields():
                slices[field.name].append(unpack(array))
        columns = {
            name: np.concatenate(slices[name], dtype=dtype)
            for name, dtype in (_NODE_COLUMNS | _EDGE_COLUMNS).items()
        }
        columns["nodes"] = columns["nodes"].reshape(len(columns["starts"]), -1)
        return cls(**columns)
