"""Counts steps into the edges among landmarks, and out of them again."""

import numpy as np

from davf.arrays import AnyArray, Floats, Ints
from davf.graph import Graph
from davf.table.nearest import Shares
from davf.v1 import table_pb2
from davf_server.abstraction.lookup import LandmarkLookup
from davf_server.experience.edges import Edges, Totals
from davf_server.experience.kept import Counted
from davf_server.experience.steps import Steps
from davf_server.kernels.sharing import flows

_GRAIN = 2.0**-30
"""Counts are multiples of this. Their sums are then exact, and a step that goes leaves no trace."""
_STEPS_AT_ONCE = 2048


class EdgeCounter:
    """The edges on one set of landmarks, under one rule."""

    def __init__(self, rule: table_pb2.Nearest, nodes: AnyArray) -> None:
        self.lookup = LandmarkLookup(rule, nodes)
        self._nodes, self._edges = nodes, Edges()
        self._counts, self._paid, self._reward_sums = Totals(), Totals(), Totals()

    @classmethod
    def resume(cls, counted: Counted) -> "EdgeCounter":
        """Undo `counted`."""
        graph = counted.graph
        counter = cls(counted.rule, graph.nodes)
        edges = counter._edges.add(graph.tails, graph.actions, graph.heads, graph.terminated)
        counter._counts.add(edges, graph.counts)
        counter._paid.add(edges, counted.paid)
        counter._reward_sums.add(edges, graph.reward_sums)
        return counter

    def add(self, steps: Steps, shares: Shares, sign: int = 1) -> None:
        """Count some steps, whose rows have these shares. A sign of -1 takes them out."""
        actions, nodes = steps.indexed().actions, np.ascontiguousarray(shares.nodes)
        for start in range(0, len(actions), _STEPS_AT_ONCE):
            rows = steps.tails[start : start + _STEPS_AT_ONCE]
            step, tails, heads, amounts = flows(nodes, shares.weights, rows)
            step, amounts = step + np.intp(start), sign * _grained(amounts)
            edges = self._edges.add(tails, actions[step], heads, steps.terminal[step])
            rewards = steps.rewards[step]
            paid = np.flatnonzero(rewards != 0)
            self._counts.add(edges, amounts)
            self._paid.add(edges[paid], amounts[paid])
            self._reward_sums.add(edges[paid], amounts[paid] * rewards[paid])

    def counted(self, steps: Steps, places: AnyArray) -> Counted:
        """Return the graph, given all the steps that are now in it and the place of each row."""
        counts, paid, reward_sums = (
            totals.first(len(self._edges))
            for totals in (self._counts, self._paid, self._reward_sums)
        )
        reward_sums[paid <= 0] = 0  # What rounding leaves of a reward would pass for a gain.
        taken = counts > 0
        edges = (column[taken] for column in (*self._edges.columns(), counts, reward_sums))
        goals = np.flatnonzero(steps.goals) + steps.goal_pieces
        visits = (self._visits(places, rows) for rows in (steps.start_rows, goals))
        return Counted(Graph(self._nodes, *visits, *edges), self.lookup.rule, paid[taken])  # type: ignore[arg-type]

    def _visits(self, places: AnyArray, rows: Ints) -> Floats:
        shares = self.lookup.share(places[rows])
        weights = _grained(shares.weights.ravel())
        return np.bincount(shares.nodes.ravel(), weights, len(self._nodes)).astype(np.float64)


def _grained(amounts: Floats) -> Floats:
    return np.rint(amounts / _GRAIN) * _GRAIN
