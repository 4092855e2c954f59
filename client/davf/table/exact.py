"""Finds the node that equals an observation."""

import numpy as np

from davf.arrays import AnyArray, Ints
from davf.layout import Layout

_SLOTS_PER_NODE = 16  # A space this sparsely visited still gets one slot for every member.


def canonical(rows: AnyArray) -> AnyArray:
    """Return contiguous rows whose bytes are equal wherever their numbers are."""
    return np.ascontiguousarray(rows + 0.0 if rows.dtype.kind == "f" else rows)  # -0.0 + 0.0 is 0.0


def keys_of(rows: AnyArray) -> list[bytes]:
    """Return each row's canonical bytes."""
    keys: list[bytes] = canonical(rows).view(f"V{rows.shape[1] * rows.itemsize}")[:, 0].tolist()
    return keys


class ExactLookup:
    """An index over distinct rows: a plain array for small spaces, sorted keys for the rest."""

    def __init__(self, layout: Layout, nodes: AnyArray) -> None:
        self._layout = layout
        self._slots: Ints | None = None
        keys = self._keys(nodes)
        if layout.size and layout.size <= _SLOTS_PER_NODE * (len(nodes) + 1024):
            self._slots = np.full(layout.size, -1, np.int32)
            self._slots[keys] = np.arange(len(nodes))
        else:
            self._order = np.argsort(keys)
            self._sorted = keys[self._order]

    def find(self, rows: AnyArray) -> Ints:
        """Return each row's node, or -1 where there is none."""
        keys = self._keys(rows)
        if self._slots is not None:
            return self._slots.take(keys)
        if not len(self._sorted):
            return np.full(len(rows), -1)
        places = self._sorted.searchsorted(keys)
        found = self._sorted.take(places, mode="clip") == keys
        return np.where(found, self._order.take(places, mode="clip"), -1)

    def _keys(self, rows: AnyArray) -> AnyArray:
        if self._layout.size:
            return self._layout.index(rows)
        if self._layout.width == 1:
            return rows[:, 0]
        return canonical(rows).view(f"V{self._layout.low.nbytes}")[:, 0]
