"""Whether a graph connects its sources to its sinks."""

import numpy as np

from davf.arrays import Bools, Ints
from davf.graph import Graph
from davf_server.kernels.compiled import kernel, uniform


def is_routed(graph: Graph, sources: Bools, sinks: Bools) -> bool:
    """Whether known edges lead from some source to some sink."""
    if not (sources.any() and sinks.any()):
        return False
    ends = uniform(graph.tails, np.int32), uniform(graph.heads, np.int32)
    return _search(*ends, sources.copy(), uniform(sinks, bool))


@kernel
def _search(tails: Ints, heads: Ints, seen: Bools, sinks: Bools) -> bool:
    # Edges are listed as they were first taken, so one pass in order usually settles it.
    for edge in range(len(tails)):
        if seen[tails[edge]]:
            seen[heads[edge]] = True
            if sinks[tails[edge]] or sinks[heads[edge]]:
                return True
    first = np.full(len(seen), -1, np.int32)
    following = np.empty(len(tails), np.int32)
    for edge in range(len(tails)):
        following[edge], first[tails[edge]] = first[tails[edge]], edge
    pending = [node for node in range(len(seen)) if seen[node]]
    while pending:
        node = pending.pop()
        if sinks[node]:
            return True
        edge = first[node]
        while edge >= 0:
            if not seen[heads[edge]]:
                seen[heads[edge]] = True
                pending.append(heads[edge])
            edge = following[edge]
    return False
