"""Finds walls, so that a landmark takes no share of the states behind one.

Nearness cannot tell, since a wall may be thinner than a step. Traffic can: a wall is a plane that
steps come up to from both sides, and never cross. A curved wall is many small ones. A wall that is
not there does little harm, because the steps that cross it still join its two sides.
"""

from collections.abc import Iterator
from functools import cache
from itertools import combinations

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial import KDTree

from davf.arrays import AnyArray, Floats, Ints
from davf.v1 import table_pb2
from davf_server.abstraction.lookup import LandmarkLookup
from davf_server.kernels.gaps import find_gaps

_SLANTS = 96  # Shared among the pairs of axes,
_SLANTED_WIDTH = 4  # of which wider observations have too many.
_PATCH_STEPS = (512, 128)  # Thin data need a wide patch, and corners a small one.
_PATCH_NODES, _BESIDE = 48, 9
_NODES_PER_PATCH = 3
_ALIKE = 0.7  # The cosine above which two planes may trace one wall.
_OVERHANG = 4  # A wall goes on for so many landmarks past its evidence, which closes corners.


def find_walls(
    rows: AnyArray, tails: Ints, owners: Ints, rule: table_pb2.Nearest, landmarks: AnyArray
) -> list[table_pb2.Wall]:
    """Return the walls among the steps that leave `rows[tails]`, whose landmarks are `owners`."""
    used, scales = np.flatnonzero(rule.scales), np.array(rule.scales)
    origin = landmarks[0].astype(np.float64)
    points, centres = (((r - origin) * scales).take(used, axis=1) for r in (rows, landmarks))
    lookup = LandmarkLookup(rule, landmarks)
    # The first landmarks were chosen far apart, so they cover the ground.
    seeds = landmarks[: len(landmarks) // _NODES_PER_PATCH + 1]
    patches = lookup.search(seeds, min(_PATCH_NODES, len(landmarks)))[1]
    own, (axes, mixes) = _by_owner(tails, owners[:, :1], len(landmarks)), _directions(len(used))
    gaps = np.concatenate([find_gaps(points, patches, *own, axes, mixes, n) for n in _PATCH_STEPS])
    if not len(found := np.flatnonzero(gaps[:, 2])):
        return []

    survey = _Survey(points, centres, *_by_owner(tails, owners, len(landmarks)))
    for patch in found[np.lexsort((-gaps[found, 2], gaps[found, 0] >= len(used)))]:
        direction, _, _, reach = gaps[patch]
        normal = np.bincount(axes[int(direction)], mixes[int(direction)], len(used))
        nodes = patches[patch % len(patches), : int(reach)]
        survey.follow(nodes, normal, _narrowed(gaps[patch], gaps[found]))
    walls = []
    for normal, offset, listed in survey.planes():
        raw = np.bincount(used, normal, len(scales)) * scales
        walls.append(table_pb2.Wall(normal=raw, offset=offset + origin @ raw, nodes=listed))
    return walls


def _narrowed(gap: Floats, gaps: Floats) -> float:
    """Return the middle of what a gap has in common with those in line with it."""
    direction, middle, width, _ = gap
    low, high = middle - width / 2, middle + width / 2
    for _, middle, width, _ in gaps[gaps[:, 0] == direction]:
        if middle - width / 2 < high and low < middle + width / 2:
            low, high = max(low, middle - width / 2), min(high, middle + width / 2)
    return float(low + high) / 2


class _Survey:
    """Follows planes from landmark to landmark, and keeps for each those that fit it best."""

    def __init__(self, points: Floats, centres: Floats, bounds: Ints, rows: Ints) -> None:
        self._points, self._centres, self._leaving = points, centres, np.split(rows, bounds[1:-1])
        apart, self._beside = KDTree(centres).query(centres, min(_BESIDE, len(centres)))
        self._spacing = apart[:, -1]
        self._planes: list[tuple[AnyArray, float, dict[int, float]]] = []

    def follow(self, patch: Ints, normal: AnyArray, offset: float) -> None:
        """Go along a plane, a little farther than it parts landmarks that had no such wall."""

        @cache
        def misfit(node: int) -> float:
            """The share of its steps that cross the plane, or 1 if they are all on one side."""
            rows = self._leaving[node]
            before, after = (self._points[rows + n] @ normal > offset for n in (0, 1))
            return float(np.mean(before != after)) if 0 < before.sum() < len(before) else 1.0

        is_near = np.abs(self._centres @ normal - offset) < self._spacing
        parted = self._parted(normal)
        queue = [(node, 0) for node in patch.tolist() if node not in parted and not misfit(node)]
        seen = {node for node, _ in queue}
        for node, overhang in queue:
            if node not in parted and not misfit(node):
                overhang = 0
            if is_near[node] and overhang < _OVERHANG:
                onwards = set(self._beside[node].tolist()) - seen
                queue += [(other, overhang + 1) for other in sorted(onwards)]
                seen |= onwards
        if seen:
            self._planes.append((normal, offset, {node: misfit(node) for node in sorted(seen)}))

    def planes(self) -> Iterator[tuple[AnyArray, float, list[int]]]:
        """Yield each plane with its landmarks, less those that a plane much like it parts."""
        for normal, offset, misfits in self._planes:
            parted = self._parted(normal)
            yield normal, offset, [n for n, m in misfits.items() if m in (0, 1) or n not in parted]

    def _parted(self, normal: AnyArray) -> set[int]:
        alike = (fits for other, _, fits in self._planes if abs(normal @ other) > _ALIKE)
        return {node for fits in alike for node, misfit in fits.items() if not misfit}


def _by_owner(tails: Ints, owners: Ints, count: int) -> tuple[Ints, Ints]:
    """Return where each landmark's steps begin, and the steps' rows in that order."""
    starts = np.arange(0, owners.size + 1, owners.shape[1])
    marks = np.ones(owners.size, bool), owners.ravel(), starts
    members = csr_array(marks, (len(tails), count)).tocsc()
    return members.indptr.astype(np.int64), tails[members.indices].astype(np.int64)


def _directions(width: int) -> tuple[Ints, Floats]:
    """Return pairs of axes, and how much of each a direction has."""
    pairs = list(combinations(range(width), 2)) if width <= _SLANTED_WIDTH else []
    angles = np.linspace(0, np.pi, _SLANTS // max(len(pairs), 1), endpoint=False)[1:]
    ways = [(axis, axis, 0.0) for axis in range(width)]
    ways += [(*pair, angle) for pair in pairs for angle in angles]
    table = np.array(ways).reshape(-1, 3)
    return table[:, :2].astype(np.int64), np.column_stack(
        [np.cos(table[:, 2]), np.sin(table[:, 2])]
    )
