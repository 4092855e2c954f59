"""Shares an observation among the nodes nearest to it."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from davf.arrays import AnyArray, Bools, Floats, Ints
from davf.table.walls import Walls
from davf.v1 import table_pb2

if TYPE_CHECKING:
    from scipy.spatial import KDTree

_BLOCK = 1 << 20  # The most numbers in a temporary array.
_TREE_WIDTH = 8  # In more dimensions, a matrix product beats a tree of few nodes.
_FEW_NODES, _FEW_ROWS = 4096, 64
_FARTHEST = 1e5  # Beyond this, the squares of nodes drown the differences between them.
_SIGHTED = 32  # So many of the nearest nodes may stand in for those behind a wall.


@dataclass(frozen=True)
class Shares:
    """For each of n observations, its k nodes and their weights, which sum to 1."""

    nodes: Ints
    weights: Floats
    gaps: Floats
    """How far each is from its nearest node."""
    known: Bools


class NearestLookup:
    """The rule that both builds a landmarks or radius graph and evaluates its tables.

    With d[0] <= d[1] <= ... the distances to the nodes, each of the k nearest has a weight in
    proportion to d[k] - d[i], so that a node fades out just as another takes its place. Nodes
    behind a wall are passed over.
    """

    def __init__(self, rule: table_pb2.Nearest, nodes: AnyArray) -> None:
        self.rule = rule
        self._scales, self._reach = np.array(rule.scales), rule.reach
        # Measuring from a node keeps the digits of observations that lie far from 0.
        self._origin = nodes[0].astype(np.float64)
        self._points = self._place(nodes)
        self._count = min(rule.neighbours + 1, len(nodes))
        self._sighted = min(_SIGHTED, len(nodes))
        self.walls = Walls(rule.walls, nodes)

    def search(self, rows: AnyArray, count: int) -> tuple[Floats, Ints]:
        """Return the distances and the indices of each row's nearest nodes, nearest first."""
        if len(rows) <= _FEW_ROWS and count <= self._count and self._products is not None:
            return self._search_few(self._place(rows), count)
        distances, nodes = np.empty((len(rows), count)), np.empty((len(rows), count), np.intp)
        step = max(1, _BLOCK // max(count * len(self._scales), min(len(self._points), _FEW_NODES)))
        for start in range(0, len(rows), step):
            block = slice(start, start + step)
            distances[block], nodes[block] = self._search(self._place(rows[block]), count)
        return distances, nodes

    def in_sight(self, rows: AnyArray, count: int) -> tuple[Floats, Ints]:
        """As `search`, but nodes behind a wall come after the others."""
        distances, nodes = self.search(rows, count)
        if not self.walls.near:
            return distances, nodes
        if len(walled := np.flatnonzero(self.walls.hide(rows, nodes).any(axis=1))):
            apart, others = self.search(rows[walled], max(count, self._sighted))
            hidden = self.walls.hide(rows[walled], others)
            order = np.argsort(hidden, axis=1, kind="stable")[:, :count]
            distances[walled] = np.take_along_axis(np.where(hidden, apart[:, -1:], apart), order, 1)
            nodes[walled] = np.take_along_axis(others, order, 1)
        return distances, nodes

    def share(self, rows: AnyArray) -> Shares:
        """Return the nodes that each row belongs to."""
        distances, nodes = self.in_sight(rows, self._count)
        used = max(1, self._count - 1)
        weights = distances[:, -1:] - distances[:, :used]
        weights[weights[:, 0] == 0] = 1
        weights /= weights.sum(axis=1, keepdims=True)
        return Shares(nodes[:, :used], weights, distances[:, 0], distances[:, 0] <= self._reach)

    def share_one(self, row: AnyArray) -> tuple[list[int], list[float], bool]:
        """Return one row's nodes, weights in proportion, and whether it is known.

        Agents pay for this at every step, so it makes as few calls to NumPy as it can.
        """
        if (products := self._products) is not None:
            point = (row - self._origin) * self._scales
            ranks = products[:, :-1].dot(point)
            ranks += self._norms
            walls, is_sure = self.walls, True
            if walls.near and (first := int(ranks.argmin())) in walls.near:
                nodes, squares = _take_least(ranks + walls.shadow(first, row), self._count)
                passed = int(np.count_nonzero(ranks <= squares[-1]))
                is_sure = passed <= _SIGHTED and squares[-1] < math.inf
            else:
                nodes, squares = _take_least(ranks, self._count)
            own = float(point.dot(point))
            distances = [math.sqrt(abs(square + own)) for square in squares]
            if is_sure and distances[0] < (edge := distances.pop()):
                return nodes[:-1], [edge - d for d in distances], distances[0] <= self._reach
        shares = self.share(row[None])
        return shares.nodes[0].tolist(), shares.weights[0].tolist(), bool(shares.known[0])

    def _place(self, rows: AnyArray) -> Floats:
        points: Floats = (rows - self._origin) * self._scales
        return np.minimum(np.maximum(points, -1e100, out=points), 1e100, out=points)

    def _search(self, points: Floats, count: int) -> tuple[Floats, Ints]:
        if self.rule.power < 1:
            return self._search_fractional(points, count, 4 * count)
        if points.shape[1] > _TREE_WIDTH and self._products is not None:
            squares = points @ self._products.T[:-1]
            squares += self._norms
            return self._rank(points, np.argpartition(squares, count - 1, axis=1)[:, :count], count)
        return self._query(points, count, self.rule.power)

    def _search_few(self, points: Floats, count: int) -> tuple[Floats, Ints]:
        """A vector environment asks at every step, so this makes as few calls as it can."""
        assert self._products is not None
        padded = np.ones((len(points), points.shape[1] + 1))
        padded[:, :-1] = points
        ranks = padded.dot(self._products.T)
        nodes, starts = (
            np.empty((count, len(points)), np.intp),
            np.arange(0, ranks.size, ranks.shape[1]),
        )
        for nearest in nodes:
            ranks.put(ranks.argmin(1, nearest) + starts, np.inf)
        gaps = self._points.take(nodes, axis=0) - points
        # Rounding may have put two nodes that are all but equally near in the wrong order.
        return np.maximum.accumulate(np.sqrt(np.vecdot(gaps, gaps))).T, nodes.T

    def _search_fractional(self, points: Floats, count: int, tried: int) -> tuple[Floats, Ints]:
        """Trees need a power of 1 or more, but no distance is below the Manhattan one."""
        tried = min(tried, len(self._points))
        if len(points) > 1 and points.size * tried > _BLOCK:
            halves = [self._search_fractional(h, count, tried) for h in np.array_split(points, 2)]
            return np.concatenate([d for d, _ in halves]), np.concatenate([n for _, n in halves])
        bounds, found = self._query(points, tried, 1)
        distances, nodes = self._rank(points, found, count)
        if tried < len(self._points) and (unsure := distances[:, -1] > bounds[:, -1]).any():
            again = self._search_fractional(points[unsure], count, 4 * tried)
            distances[unsure], nodes[unsure] = again
        return distances, nodes

    def _query(self, points: Floats, count: int, power: float) -> tuple[Floats, Ints]:
        distances, nodes = self._tree.query(points, count, p=power)
        return distances.reshape(-1, count), nodes.reshape(-1, count)

    def _rank(self, points: Floats, found: Ints, count: int) -> tuple[Floats, Ints]:
        distances = np.linalg.norm(self._points[found] - points[:, None], self.rule.power, axis=2)
        order = np.argsort(distances, axis=1)[:, :count]
        return np.take_along_axis(distances, order, 1), np.take_along_axis(found, order, 1)

    @cached_property
    def _tree(self) -> "KDTree":
        from scipy.spatial import KDTree  # It is slow to import, and a wrapper never needs it.

        return KDTree(self._points)

    @cached_property
    def _products(self) -> Floats | None:
        """Times [*point, 1], each node's squared distance, less the point's own square.

        It is None where a tree must be searched instead.
        """
        is_quick = self.rule.power == 2 and 1 < len(self._points) <= _FEW_NODES
        is_quick = is_quick and self._norms.max() < _FARTHEST**2
        return np.asfortranarray(np.c_[-2 * self._points, self._norms]) if is_quick else None

    @cached_property
    def _norms(self) -> Floats:
        norms: Floats = np.square(self._points).sum(axis=1)
        return norms


def _take_least(numbers: Floats, count: int) -> tuple[list[int], list[float]]:
    """Return the places and values of the least few, in order, and put infinity in their stead."""
    places, values = [], []
    for _ in range(count):  # For so few, this is quicker than partitioning.
        places.append(place := int(numbers.argmin()))
        values.append(numbers.item(place))
        numbers[place] = math.inf
    return places, values
