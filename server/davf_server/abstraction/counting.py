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

    def counted(self, steps: Steps, places: AnyArray, before: Counted | None = None) -> Counted:
        """Return what has been counted, on top of any graph from `before`.

        `steps` are all those that the result holds, and `places` has the place of each row.
        """
        sums = (t.first(len(self._edges)) for t in (self._counts, self._reward_sums, self._paid))
        columns: list[AnyArray] = [*self._edges.columns(), *sums]
        if before:
            columns = self._on_top_of(before, columns)
        *_, counts, reward_sums, paid = columns
        reward_sums[paid <= 0] = 0  # What rounding leaves of a reward would pass for a gain.
        taken = counts > 0
        *edges, paid = (column[taken] for column in columns)
        goals = np.flatnonzero(steps.goals) + steps.goal_pieces
        visits = self._visits(places, steps.start_rows), self._visits(places, goals)
        return Counted(Graph(self._nodes, *visits, *edges), self.lookup.rule, paid)

    def _on_top_of(self, before: Counted, changes: list[AnyArray]) -> list[AnyArray]:
        """Look the many old edges up among the few changed ones, whose index stays in the cache."""
        graph = before.graph
        keys = graph.tails, graph.actions, graph.heads, graph.terminated
        changed = np.flatnonzero((ids := self._edges.find(*keys)) >= 0)
        ids, is_new = ids[changed], np.ones(len(self._edges), bool)
        is_new[ids] = False
        pairs = zip((*keys, graph.counts, graph.reward_sums, before.paid), changes, strict=True)
        columns = [np.concatenate([old, change[is_new]]) for old, change in pairs]
        for sums, change in zip(columns[len(keys) :], changes[len(keys) :], strict=True):
            sums[changed] += change[ids]
        return columns

    def _visits(self, places: AnyArray, rows: Ints) -> Floats:
        shares = self.lookup.share(places[rows])
        weights = _grained(shares.weights.ravel())
        return np.bincount(shares.nodes.ravel(), weights, len(self._nodes)).astype(np.float64)


def _grained(amounts: Floats) -> Floats:
    return np.rint(amounts / _GRAIN) * _GRAIN
