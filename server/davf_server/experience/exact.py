"""The graph with one node for each distinct observation, grown as batches arrive."""

import numpy as np

from davf.arrays import AnyArray, Floats, Ints
from davf.graph import Graph
from davf.layout import Layout
from davf.table.exact import canonical
from davf_server.experience.steps import Steps
from davf_server.kernels.keys import KeyIndex

_EDGE = np.dtype(np.int32)  # An edge's key is four of these: tail, action, head, terminated.


class ExactGraph:
    """Nodes and edges keep their indices as the graph grows."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._nodes = KeyIndex(layout.low.nbytes)
        self._edges = KeyIndex(4 * _EDGE.itemsize)
        self._starts, self._goals = _Totals(), _Totals()
        self._counts, self._reward_sums = _Totals(), _Totals()

    @property
    def size(self) -> tuple[int, int]:
        """How many nodes and edges there are."""
        return len(self._nodes), len(self._edges)

    def add(self, steps: Steps) -> None:
        """Count some transitions."""
        nodes = self._nodes.add(canonical(steps.observations))
        tails, heads = nodes[steps.tails], nodes[steps.tails + 1]
        edges = self._edges.add(_edge_keys(tails, steps.indexed().actions, heads, steps.terminal))
        paid = steps.rewards != 0
        self._starts.add(nodes[steps.start_rows], 1.0)
        self._goals.add(tails[steps.goals], 1.0)
        self._counts.add(edges, 1.0)
        self._reward_sums.add(edges[paid], steps.rewards[paid])

    def absorb(self, graph: Graph) -> None:
        """Count all of another graph's transitions."""
        nodes = self._nodes.add(graph.nodes)
        edges = self._edges.add(_renumbered_edges(graph, nodes))
        self._starts.add(nodes, graph.starts)
        self._goals.add(nodes, graph.goals)
        self._counts.add(edges, graph.counts)
        self._reward_sums.add(edges, graph.reward_sums)

    def forget_goals(self) -> None:
        """Count no step so far as a goal."""
        self._goals = _Totals()

    def growth(self, steps: Steps) -> tuple[int, int]:
        """Return how many nodes and edges `add` would make."""
        alone = ExactGraph(self._layout)
        alone.add(steps)
        graph = alone.snapshot()
        nodes = self._nodes.find(graph.nodes)
        edges = self._edges.find(_renumbered_edges(graph, nodes))
        return int((nodes < 0).sum()), int((edges < 0).sum())

    def snapshot(self) -> Graph:
        """Return the graph as it is now. Later additions leave the result as it is."""
        nodes, edges = self.size
        tails, actions, heads, terminated = self._edges.rows(_EDGE).T
        return Graph(
            nodes=np.ascontiguousarray(self._nodes.rows(self._layout.dtype)),
            starts=self._starts.first(nodes),
            goals=self._goals.first(nodes),
            tails=tails.copy(),
            actions=actions.copy(),
            heads=heads.copy(),
            terminated=terminated.astype(bool),
            counts=self._counts.first(edges),
            reward_sums=self._reward_sums.first(edges),
        )


class _Totals:
    """Sums by index, for as many indices as turn up."""

    def __init__(self) -> None:
        self._sums = np.zeros(0)

    def add(self, indices: Ints, amounts: Floats | float) -> None:
        if (needed := int(indices.max(initial=-1)) + 1) > len(self._sums):
            self._sums = self.first(2 * needed)
        np.add.at(self._sums, indices.astype(np.intp, copy=False), amounts)

    def first(self, count: int) -> Floats:
        sums = np.zeros(count)
        sums[: len(self._sums)] = self._sums[:count]
        return sums


def _edge_keys(*columns: AnyArray) -> Ints:
    return np.stack(columns, axis=1, dtype=_EDGE)


def _renumbered_edges(graph: Graph, nodes: Ints) -> Ints:
    return _edge_keys(nodes[graph.tails], graph.actions, nodes[graph.heads], graph.terminated)
