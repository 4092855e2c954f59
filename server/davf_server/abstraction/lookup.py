"""The client's rule for sharing observations, made quick for a whole window of them."""

import numpy as np

from davf.arrays import AnyArray, Floats, Ints
from davf.table.nearest import NearestLookup
from davf.v1 import table_pb2
from davf_server.kernels.sharing import least

TURNOVER = 0.25
"""A survey's landmarks serve until this share of the steps is new, or one is on new ground."""

_TREE_WIDTH = 8  # In more dimensions, a matrix product beats a tree of landmarks.
_CACHED = 1 << 18  # So many numbers stay in the processor's cache.


class LandmarkLookup(NearestLookup):
    """For a few thousand nodes, under a rule with a power of 2."""

    def __init__(self, rule: table_pb2.Nearest, nodes: AnyArray) -> None:
        super().__init__(rule, nodes)
        self._constant = (self._scales == 0) & (nodes == nodes[0]).all(axis=0)

    def search(self, rows: AnyArray, count: int) -> tuple[Floats, Ints]:
        """Return the distances and the indices of each row's nearest nodes, nearest first."""
        if (width := self._points.shape[1]) <= _TREE_WIDTH:
            return self._query(self._place(rows), count, 2)
        # Times [*point, 1], this gives the squared distances, less the same amount for each.
        factors, ranked = np.vstack([-2 * self._points.T, self._norms]), []
        for points in map(self._place, _blocks(rows, count * width)):
            padded = _blocks(np.column_stack([points, np.ones(len(points))]), len(self._points))
            found = np.concatenate([least(block @ factors, count) for block in padded])
            ranked.append(self._rank(points, found, count))
        distances, nodes = map(np.concatenate, zip(*ranked, strict=True))
        return distances, nodes

    def covers(self, rows: AnyArray, gaps: Floats) -> bool:
        """Whether rows, so far from their nearest nodes, are on the ground that was surveyed."""
        is_constant = (rows[:, self._constant] == self._origin[self._constant]).all()
        return bool(is_constant and reach_for(gaps) <= self.rule.reach)


def reach_for(gaps: Floats) -> float:
    """Return how far a rule reaches, given how far each state is from its nearest landmark."""
    return 2 * max(1.0, float(gaps.max()))


def _blocks(rows: AnyArray, numbers_per_row: int) -> list[AnyArray]:
    step = max(_CACHED // numbers_per_row, 1)
    return [rows[start : start + step] for start in range(0, max(len(rows), 1), step)]
