"""Follows episodes through a table, at a cost that an agent can pay at every step."""

from collections.abc import Callable, Sequence
from operator import mul
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from davf.arrays import AnyArray
from davf.table.exact import keys_of
from davf.table.history import follow, novelty
from davf.table.nearest import NearestLookup

if TYPE_CHECKING:
    from davf.table import Table


class Follower:
    """A function from each observation of one episode, in turn, to its potential."""

    def __init__(self, table: "Table") -> None:
        self.table = table

    def __call__(self, observation: Any) -> float:
        """Return the next observation's potential."""
        return self.together([self], self.table.observations.row(observation)[None])[0]

    def together(self, followers: Sequence[Self], rows: AnyArray) -> list[float]:
        """Return the potential of the next row of each of this table's followers."""
        return list(map(float, self.table.evaluate(rows)[1]))


class ExactFollower(Follower):
    """Looks up an observation's bytes, and adds what is new to the episode."""

    def __init__(self, table: "Table", rate: Callable[[bytes], float]) -> None:
        super().__init__(table)
        self._rate = rate
        self._novelty = novelty(table.episodic) if table.episodic else lambda _: 0.0

    def __call__(self, observation: Any) -> float:
        """Return the next observation's potential."""
        layout = self.table.observations
        if not layout.whole:
            return super().__call__(observation)
        return self._rate(key := layout.encode(observation)) + self._novelty(key)

    def together(self, followers: Sequence[Self], rows: AnyArray) -> list[float]:
        """Return the potential of the next row of each of this table's followers."""
        pairs = zip(followers, keys_of(rows), strict=True)
        return [self._rate(key) + follower._novelty(key) for follower, key in pairs]


class NearestFollower(Follower):
    """Blends the nodes that are nearest to an observation, or to its episode so far."""

    def __init__(self, table: "Table", lookup: NearestLookup) -> None:
        super().__init__(table)
        self._lookup, self._anywhere = lookup, lookup.rule.extrapolates
        self._place = follow(table.history) if table.history else lambda row: row

    def __call__(self, observation: Any) -> float:
        """Return the next observation's potential."""
        table = self.table
        row = table.observations.row(observation)
        if table.thumbnails:
            row = table.thumbnails.shrink(row[None])[0]
        nodes, weights, known = self._lookup.share_one(self._place(row))
        if not (known or self._anywhere):
            return table.default_potential
        return float(sum(map(mul, weights, map(table.node_potentials.item, nodes))) / sum(weights))

    def together(self, followers: Sequence[Self], rows: AnyArray) -> list[float]:
        """Return the potential of the next row of each of this table's followers."""
        table = self.table
        if table.thumbnails:
            rows = table.thumbnails.shrink(rows)
        if table.history:
            rows = np.array([f._place(row) for f, row in zip(followers, rows, strict=True)])
        shares = self._lookup.share(rows)
        blends = np.vecdot(shares.weights, table.node_potentials.take(shares.nodes)).tolist()
        pairs = zip(blends, shares.known.tolist(), strict=True)
        return [own if known or self._anywhere else table.default_potential for own, known in pairs]
