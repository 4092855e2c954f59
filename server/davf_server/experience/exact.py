"""The graph with one node for each distinct observation, grown as batches arrive."""

import numpy as np

from davf.arrays import AnyArray, Ints
from davf.graph import Graph
from davf.layout import Layout
from davf.table.exact import canonical
from davf_server.experience.edges import Edges, Totals
from davf_server.experience.steps import Steps
from davf_server.kernels.keys import KeyIndex


class ExactGraph:
    """Nodes and edges keep their indices as the graph grows."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._nodes = KeyIndex(layout.low.nbytes)
        self._edges = Edges()
        self._starts, self._goals = Totals(), Totals()
        self._counts, self._reward_sums = Totals(), Totals()

    @property
    def size(self) -> tuple[int, int]:
        """How many nodes and edges there are."""
        return len(self._nodes), len(self._edges)

    def add(self, steps: Steps) -> None:
        """Count some transitions."""
        nodes = self._nodes.add(canonical(steps.observations))
        tails, heads = nodes[steps.tails], nodes[steps.tails + 1]
        edges = self._edges.add(tails, steps.indexed().actions, heads, steps.terminal)
        paid = steps.rewards != 0
        self._starts.add(nodes[steps.start_rows], 1.0)
        self._goals.add(tails[steps.goals], 1.0)
        self._counts.add(edges, 1.0)
        self._reward_sums.add(edges[paid], steps.rewards[paid])

    def absorb(self, graph: Graph) -> None:
        """Count all of another graph's transitions."""
        nodes = self._nodes.add(graph.nodes)
        edges = self._edges.add(*_renumbered_edges(graph, nodes))
        self._starts.add(nodes, graph.starts)
        self._goals.add(nodes, graph.goals)
        self._counts.add(edges, graph.counts)
        self._reward_sums.add(edges, graph.reward_sums)

    def forget_goals(self) -> None:
        """Count no step so far as a goal."""
        self._goals = Totals()

    def growth(self, steps: Steps) -> tuple[int, int]:
        """Return how many nodes and edges `add` would make."""
        alone = ExactGraph(self._layout)
        alone.add(steps)
        graph = alone.snapshot()
        nodes = self._nodes.find(graph.nodes)
        edges = self._edges.find(*_renumbered_edges(graph, nodes))
        return int((nodes < 0).sum()), int((edges < 0).sum())

    def snapshot(self) -> Graph:
        """Return the graph as it is now. Later additions leave the result as it is."""
        nodes, edges = self.size
        tails, actions, heads, terminated = self._edges.columns()
        return Graph(
            nodes=np.ascontiguousarray(self._nodes.rows(self._layout.dtype)),
            starts=self._starts.first(nodes),
            goals=self._goals.first(nodes),
            tails=tails,
            actions=actions,
            heads=heads,
            terminated=terminated,
            counts=self._counts.first(edges),
            reward_sums=self._reward_sums.first(edges),
        )


def _renumbered_edges(graph: Graph, nodes: Ints) -> tuple[AnyArray, ...]:
    return nodes[graph.tails], graph.actions, nodes[graph.heads], graph.terminated
