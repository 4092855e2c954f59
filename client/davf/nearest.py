"""Shares an observation among the nodes nearest to it."""

import math
from bisect import bisect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from operator import mul, sub

import numpy as np
from scipy.spatial import KDTree

from davf import history
from davf.arrays import AnyArray, Bools, Floats, Ints
from davf.v1 import table_pb2

_BLOCK = 1 << 20  # The most numbers in a temporary array.
_TREE_WIDTH = 8  # In more dimensions, a matrix product beats a tree of few nodes.
_FEW_NODES = 4096

_Found = tuple[list[float], list[int]]
"""The distances and the indices of one point's nearest nodes, with the farthest last."""


@dataclass(frozen=True)
class Shares:
    """For each of n observations, its k nodes and their weights, which sum to 1."""

    nodes: Ints
    weights: Floats
    known: Bools


class NearestLookup:
    """The rule that both builds a landmarks or radius graph and evaluates its tables.

    With d[0] <= d[1] <= ... the distances to the nodes, each of the k nearest has a weight in
    proportion to d[k] - d[i], so that a node fades out just as another takes its place.
    """

    def __init__(self, rule: table_pb2.Nearest, nodes: AnyArray) -> None:
        self.rule = rule
        self._history = rule.history if rule.HasField("history") else None
        if self._history is not None:
            nodes = np.array(self._history.positions)[:, None]
        self._scales = np.array(rule.scales)
        # Measuring from a node keeps the digits of observations that lie far from 0.
        self._origin = nodes[0].astype(np.float64)
        self._points = self._place(nodes)
        self._count = min(rule.neighbours + 1, len(nodes))

    def share(self, rows: AnyArray) -> Shares:
        """Return the nodes that each row belongs to. With history, the rows are one episode."""
        if self._history is not None:
            rows = history.positions(self._history, rows)[:, None]
        distances = np.empty((len(rows), self._count))
        nodes = np.empty(distances.shape, np.intp)
        step = max(1, _BLOCK // max(len(self._scales), min(len(self._points), _FEW_NODES)))
        for start in range(0, len(rows), step):
            block = slice(start, start + step)
            distances[block], nodes[block] = self._search(self._place(rows[block]))
        used = max(1, self._count - 1)
        weights = distances[:, -1:] - distances[:, :used]
        weights[weights[:, 0] == 0] = 1
        weights /= weights.sum(axis=1, keepdims=True)
        return Shares(nodes[:, :used], weights, distances[:, 0] <= self.rule.reach)

    def follow(self, column: Floats, default: float) -> Callable[[AnyArray], float]:
        """Return a function from each row of one episode, in turn, to its blend of `column`.

        A wrapper pays for it at every step. Between a learner's calls NumPy's code is out of the
        cache, so all that can be is done in plain Python.
        """
        advance = None if self._history is None else history.follow(self._history)
        quick = self.rule.power == 2 and 1 < len(self._points) <= _FEW_NODES
        search, reach = self._quick_search if quick else self._slow_search, self.rule.reach

        def blend(row: AnyArray) -> float:
            numbers = row.tolist()
            distances, nodes = search([advance(numbers)] if advance else numbers)
            if not min(distances) <= reach:
                return default
            edge, total, weighted = distances[-1], 0.0, 0.0
            for distance, node in zip(distances, nodes, strict=True):
                total += edge - distance
                weighted += (edge - distance) * column.item(node)
            return weighted / total if total > 0 else float(column[nodes[:-1] or nodes].mean())

        return blend

    def _slow_search(self, row: list[float]) -> _Found:
        distances, nodes = self._search(self._place(np.array([row])))
        return distances[0].tolist(), nodes[0].tolist()

    @cached_property
    def _quick_search(self) -> Callable[[list[float]], _Found]:
        origin, scales, points = self._origin.tolist(), self._scales.tolist(), self._points.tolist()
        # Times [*point, 1], this gives the squared distances, less the same amount for each.
        squares, count = np.column_stack([-2 * self._points, self._norms]), self._count

        def search(row: list[float]) -> _Found:
            point = list(map(mul, map(sub, row, origin), scales))
            nodes = squares.dot([*point, 1.0]).argpartition(count - 1)[:count].tolist()
            return [math.dist(point, points[node]) for node in nodes], nodes

        def search_line(row: list[float]) -> _Found:
            point = (row[0] - origin[0]) * scales[0]
            middle = bisect(line, (point,))
            beside = line[max(0, middle - count) : middle + count]
            found = sorted([(abs(place - point), node) for place, node in beside])[:count]
            return [distance for distance, _ in found], [node for _, node in found]

        line = sorted((point[0], node) for node, point in enumerate(points))
        return search_line if len(scales) == 1 else search

    def _place(self, rows: AnyArray) -> Floats:
        points: Floats = np.clip((rows - self._origin) * self._scales, -1e100, 1e100)
        return points

    def _search(self, points: Floats) -> tuple[Floats, Ints]:
        """Return the distances and the indices of each point's nearest nodes, nearest first."""
        if self.rule.power < 1:
            return self._search_fractional(points, 4 * self._count)
        nodes, width = self._points.shape
        if self.rule.power == 2 and width > _TREE_WIDTH and nodes <= _FEW_NODES:
            squares = self._norms - points @ (2 * self._points.T)
            found = np.argpartition(squares, self._count - 1, axis=1)[:, : self._count]
            return self._rank(points, found)
        return self._query(points, self._count, self.rule.power)

    def _search_fractional(self, points: Floats, tried: int) -> tuple[Floats, Ints]:
        """Trees need a power of 1 or more, but no distance is below the Manhattan one."""
        tried = min(tried, len(self._points))
        if len(points) > 1 and points.size * tried > _BLOCK:
            halves = [self._search_fractional(half, tried) for half in np.array_split(points, 2)]
            return np.concatenate([d for d, _ in halves]), np.concatenate([n for _, n in halves])
        bounds, found = self._query(points, tried, 1)
        distances, nodes = self._rank(points, found)
        unsure = distances[:, -1] > bounds[:, -1]
        if tried < len(self._points) and unsure.any():
            distances[unsure], nodes[unsure] = self._search_fractional(points[unsure], 4 * tried)
        return distances, nodes

    def _query(self, points: Floats, count: int, power: float) -> tuple[Floats, Ints]:
        distances, nodes = self._tree.query(points, count, p=power)
        return distances.reshape(-1, count), nodes.reshape(-1, count)

    def _rank(self, points: Floats, found: Ints) -> tuple[Floats, Ints]:
        distances = np.linalg.norm(self._points[found] - points[:, None], self.rule.power, axis=2)
        order = np.argsort(distances, axis=1)[:, : self._count]
        return np.take_along_axis(distances, order, 1), np.take_along_axis(found, order, 1)

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self._points)

    @cached_property
    def _norms(self) -> Floats:
        norms: Floats = np.square(self._points).sum(axis=1)
        return norms
