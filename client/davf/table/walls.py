"""Tells which nodes a wall hides from an observation."""

from collections.abc import Sequence

import numpy as np

from davf.arrays import AnyArray, Bools, Floats, Ints
from davf.v1 import table_pb2


class Walls:
    """Planes. Each stands near some nodes, and there it hides whatever is on its other side."""

    def __init__(self, walls: Sequence[table_pb2.Wall], nodes: AnyArray) -> None:
        self.near: dict[int, tuple[int, ...]] = {}
        """For each node that has walls, their numbers."""
        for number, wall in enumerate(walls):
            for node in wall.nodes:
                self.near[node] = (*self.near.get(node, ()), number)
        self._nodes = nodes
        self._normals = np.array([wall.normal for wall in walls]).reshape(-1, nodes.shape[1])
        self._offsets = np.array([wall.offset for wall in walls])
        self._listed = np.full((len(nodes), max(map(len, self.near.values()), default=0)), -1)
        for node, numbers in self.near.items():
            self._listed[node, : len(numbers)] = numbers
        self._planes = {
            numbers: (self._normals[[*numbers]].T, self._offsets[[*numbers]])
            for numbers in set(self.near.values())
        }
        self._shadows: dict[object, Floats] = {}

    def hide(self, rows: AnyArray, nodes: Ints) -> Bools:
        """Return whether each of each row's nodes is behind a wall near the first of them."""
        hidden = np.zeros(nodes.shape, bool)
        for walls in self._listed[nodes[:, 0]].T:
            if not len(own := np.flatnonzero(walls >= 0)):
                break
            normals, offsets = self._normals[walls[own]], self._offsets[walls[own]]
            sides = np.einsum("nd,nd->n", rows[own], normals) > offsets
            heights = np.einsum("nkd,nd->nk", self._nodes.take(nodes[own], axis=0), normals)
            hidden[own] |= (heights > offsets[:, None]) != sides[:, None]
        return hidden

    def between(self, place: int, rows: AnyArray, nodes: Ints) -> Bools:
        """Return whether a wall near the node `place` lies between rows and nodes."""
        normals, offsets = self._planes[self.near[place]]
        apart: Bools = (rows @ normals > offsets) != (self._nodes[nodes] @ normals > offsets)
        return np.logical_or.reduce(apart, axis=-1)  # type: ignore[no-any-return]

    def shadow(self, place: int, row: AnyArray) -> Floats:
        """Return infinity for each node that a wall near `place` hides from a row, else 0."""
        normals, offsets = self._planes[self.near[place]]
        side = self.near[place], (row.dot(normals) > offsets).tobytes()
        if side not in self._shadows:
            hidden = self.between(place, row, np.arange(len(self._nodes)))
            self._shadows[side] = np.where(hidden, np.inf, 0.0)
        return self._shadows[side]
