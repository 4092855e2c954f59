"""The client's rule for sharing observations, made quick for a whole window of them."""

import numpy as np

from davf.arrays import AnyArray, Floats, Ints
from davf.table.nearest import NearestLookup
from davf_server.kernels.sharing import least

_TREE_WIDTH = 8  # In more dimensions, a matrix product beats a tree of landmarks.
_CACHED = 1 << 18  # So many numbers stay in the processor's cache.


class LandmarkLookup(NearestLookup):
    """For a few thousand nodes, under a rule with a power of 2."""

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


def _blocks(rows: AnyArray, numbers_per_row: int) -> list[AnyArray]:
    step = max(_CACHED // numbers_per_row, 1)
    return [rows[start : start + step] for start in range(0, max(len(rows), 1), step)]
