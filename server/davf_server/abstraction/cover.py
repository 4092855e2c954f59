"""Chooses landmarks that cover the data, keeping those chosen before in their places."""

import numpy as np

from davf.arrays import AnyArray, Floats, Ints
from davf.v1 import table_pb2
from davf_server.abstraction.lookup import LandmarkLookup

_FINEST = 0.7  # In typical steps. A state nearer than this to a landmark needs none of its own.
_PER_ROOT = 8  # n states support so many times √n landmarks: both they and their data then grow.
_CANDIDATES = 8192
_CROWDED = 2  # At the limit, a landmark moves if that puts it so many times farther from the rest.


def cover(rows: AnyArray, rule: table_pb2.Nearest, kept: AnyArray, most: int) -> AnyArray:
    """Return landmarks for some rows: those `kept`, then again and again the farthest row.

    A kept landmark moves only if its data has gone, or to make room once there are `most`.
    """
    landmarks = list(kept if len(kept) else rows[:1])
    lookup = LandmarkLookup(rule, np.array(landmarks))
    distances, nearest = lookup.search(rows, 1)
    gaps, owners = distances[:, 0], nearest[:, 0]
    distances, nearest = lookup.search(np.array(landmarks), min(2, len(landmarks)))
    spacing, beside = distances[:, -1], nearest[:, -1]
    alive = np.zeros(most, bool)
    alive[owners[gaps <= np.maximum(spacing, _FINEST)[owners]]] = True

    # Each place that a landmark may take, with the gap that it must close to be worth it.
    budget = min(most, int(_PER_ROOT * len(rows) ** 0.5))
    places = [(int(place), 0.0) for place in np.flatnonzero(~alive[: len(landmarks)])]
    places += [(place, _FINEST) for place in range(len(landmarks), budget)]
    if len(landmarks) == most:
        crowded = [place for place in np.argsort(spacing) if alive[place] and beside[place] < place]
        places += [(place, max(_CROWDED * spacing[place], _FINEST)) for place in crowded]

    # Gaps to one arbitrary row would starve the ground around it.
    candidates = _candidates(gaps if len(kept) else np.ones(len(rows)))
    points = np.asfortranarray((rows[candidates] - rows[0].astype(np.float64)) * rule.scales)
    norms, squares = np.square(points).sum(axis=1), np.square(gaps[candidates])
    for place, least in places:
        farthest = int(squares.argmax())
        if squares[farthest] <= least**2 + 1e-9:
            break
        landmarks[place : place + 1], alive[place] = [rows[candidates[farthest]]], True
        np.minimum(squares, norms + norms[farthest] - points.dot(2 * points[farthest]), out=squares)
    return np.compress(alive, landmarks, axis=0)


def _candidates(gaps: Floats) -> Ints:
    """Sample rows, the more likely the farther they are from a landmark."""
    if len(gaps) <= _CANDIDATES:
        return np.arange(len(gaps))
    odds = np.square(gaps) / np.random.default_rng(0).exponential(size=len(gaps))
    return np.argpartition(odds, -_CANDIDATES)[-_CANDIDATES:]
