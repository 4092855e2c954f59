"""Tells which nodes a wall hides from an observation."""

from collections.abc import Sequence

import numpy as np

from davf.arrays import AnyArray, Bools, Floats, Ints
from davf.v1 import table_pb2


class Walls:
    """Planes. Each stands near some nodes, and there it hides whatever is on its other side."""

    def __init__(self, walls: Sequence[table_pb2.Wall], nodes: AnyArray) -> None:
        near: dict[int, tuple[int, ...]] = {}
        for number, wall in enumerate(walls):
            for node in wall.nodes:
                near[node] = (*near.get(node, ()), number)
        normals, offsets = np.array([w.normal for w in walls]), np.array([w.offset for w in walls])
        planes = {own: (normals[[*own]].T, offsets[[*own]]) for own in set(near.values())}
        self.near: dict[int, tuple[Floats, Floats]] = {n: planes[own] for n, own in near.items()}
        """For each node that has walls, their normals as columns, and their offsets."""
        self._nodes, self._is_walled = nodes, np.zeros(len(nodes), bool)
        self._is_walled[list(near)] = True
        self._numbers = near
        self._shadows: dict[object, Floats] = {}

    def hide(self, rows: AnyArray, nodes: Ints) -> Bools:
        """Return whether each of each row's nodes is behind a wall near the first of them."""
        hidden = np.zeros(nodes.shape, bool)
        walled = np.flatnonzero(self._is_walled[nodes[:, 0]])
        walled = walled[np.argsort(nodes[walled, 0])]
        firsts, starts = np.unique(nodes[walled, 0], return_index=True)
        for first, own in zip(firsts.tolist(), np.split(walled, starts)[1:], strict=True):
            hidden[own] = self.between(first, rows[own, None], nodes[own])
        return hidden

    def between(self, place: int, rows: AnyArray, nodes: Ints) -> Bools:
        """Return whether a wall near the node `place` lies between rows and nodes."""
        normals, offsets = self.near[place]
        apart: Bools = (rows @ normals > offsets) != (self._nodes[nodes] @ normals > offsets)
        return np.logical_or.reduce(apart, axis=-1)  # type: ignore[no-any-return]

    def shadow(self, place: int, row: AnyArray) -> Floats:
        """Return infinity for each node that a wall near `place` hides from a row, else 0."""
        normals, offsets = self.near[place]
        side = self._numbers[place], (row.dot(normals) > offsets).tobytes()
        if side not in self._shadows:
            hidden = self.between(place, row, np.arange(len(self._nodes)))
            self._shadows[side] = np.where(hidden, np.inf, 0.0)
        return self._shadows[side]
