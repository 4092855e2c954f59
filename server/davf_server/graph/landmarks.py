"""A graph of bounded size over continuous states: a few landmarks share every transition."""

import numpy as np
from scipy import sparse

from davf.arrays import AnyArray, Floats, Ints
from davf.graph import Graph
from davf.nearest import NearestLookup, Shares
from davf.v1 import table_pb2
from davf_server.graph.built import Built
from davf_server.graph.options import GraphOptions
from davf_server.graph.scales import step_scales
from davf_server.graph.steps import Steps

_NEIGHBOURS = 4
_CANDIDATES = 8192


def build_landmarks(steps: Steps, options: GraphOptions) -> Built:
    """Choose landmarks that cover the visited states, and share each step among the nearest."""
    rows = steps.observations
    scales = step_scales(rows, steps.tails)
    chosen, radius = _cover(rows, scales, options.landmarks)
    rule = table_pb2.Nearest(scales=scales, neighbours=_NEIGHBOURS, power=2, reach=2 * radius)
    shares = NearestLookup(rule, rows[chosen]).share(rows)
    graph = _connect(steps, rows[chosen], shares)
    return Built(graph, rule, sources=graph.starts > 0, sinks=graph.goals > 0)


def _cover(rows: AnyArray, scales: Floats, count: int) -> tuple[Ints, float]:
    """Take the row farthest from those taken, `count` times. Also return the gap that is left."""
    candidates = np.arange(0, len(rows), -(-len(rows) // _CANDIDATES))
    points = (rows[candidates].astype(np.float64) - rows[0]) * scales
    norms = np.square(points).sum(axis=1)
    gaps = np.full(len(points), np.inf)
    chosen, farthest = [], 0
    while len(chosen) < count and gaps[farthest] > 1e-6:
        chosen.append(farthest)
        np.minimum(gaps, norms + norms[farthest] - points @ (2 * points[farthest]), out=gaps)
        farthest = int(gaps.argmax())
    return candidates[np.sort(chosen)], float(np.sqrt(max(gaps[farthest], 1.0)))


def _connect(steps: Steps, nodes: AnyArray, shares: Shares) -> Graph:
    count, width = len(nodes), shares.nodes.shape[1]
    before, after = steps.tails, steps.tails + 1
    actions, kinds = np.unique(steps.actions, return_inverse=True)
    pointers = np.arange(len(before) + 1) * width

    def matrix(weights: AnyArray, columns: Ints, size: int) -> sparse.csr_array:
        return sparse.csr_array((weights.ravel(), columns.ravel(), pointers), (len(before), size))

    def total(rows: Ints) -> Floats:
        return np.bincount(shares.nodes[rows].ravel(), shares.weights[rows].ravel(), count)

    # One product sums both: counts in the real part and rewards in the imaginary part.
    paid = shares.weights[before] * (1 + 1j * steps.rewards[:, None])
    leaving = matrix(paid, shares.nodes[before] + count * kinds[:, None], count * len(actions))
    heads = shares.nodes[after] + count * steps.terminal[:, None]
    edges = (leaving.T @ matrix(shares.weights[after], heads, 2 * count)).tocoo()
    return Graph(
        nodes=nodes,
        starts=total(steps.start_rows),
        goals=total(before[steps.goals]),
        tails=edges.row.astype(np.int64) % count,
        actions=actions[edges.row // count],
        heads=edges.col.astype(np.int64) % count,
        terminated=edges.col >= count,
        counts=edges.data.real.copy(),
        reward_sums=edges.data.imag.copy(),
    )
