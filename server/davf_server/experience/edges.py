"""Numbers the edges of a graph as they turn up, and sums what they carry."""

import numpy as np

from davf.arrays import AnyArray, Bools, Floats, Ints
from davf_server.kernels.keys import KeyIndex

_COLUMN = np.dtype(np.int32)


class Edges:
    """An edge is given as four columns: its tail, action, head, and whether it is terminated."""

    def __init__(self) -> None:
        self._index = KeyIndex(4 * _COLUMN.itemsize)

    def __len__(self) -> int:
        return len(self._index)

    def add(self, *columns: AnyArray) -> Ints:
        """Return each edge's id, giving the next free one to an edge that is new."""
        return self._index.add(_keys(columns))

    def find(self, *columns: AnyArray) -> Ints:
        """Return each edge's id, or -1 for an edge that is new."""
        return self._index.find(_keys(columns))

    def columns(self) -> tuple[Ints, Ints, Ints, Bools]:
        """Return a copy of the edges by id."""
        tails, actions, heads, terminated = self._index.rows(_COLUMN).T
        return tails.copy(), actions.copy(), heads.copy(), terminated.astype(bool)


class Totals:
    """Sums by index, for as many indices as turn up."""

    def __init__(self) -> None:
        self._sums = np.zeros(0)

    def add(self, indices: Ints, amounts: Floats | float) -> None:
        """Add each amount to the sum of its index."""
        if (needed := int(indices.max(initial=-1)) + 1) > len(self._sums):
            self._sums = self.first(2 * needed)
        np.add.at(self._sums, indices.astype(np.intp, copy=False), amounts)

    def first(self, count: int) -> Floats:
        """Return a copy of so many sums."""
        sums = np.zeros(count)
        sums[: len(self._sums)] = self._sums[:count]
        return sums


def _keys(columns: tuple[AnyArray, ...]) -> Ints:
    return np.stack(columns, axis=1, dtype=_COLUMN)
