"""Encodes an observation that holds images, by reducing each of their planes to 8 × 8."""

import math

import numpy as np
from gymnasium import spaces

from davf.arrays import AnyArray
from davf.errors import InvalidInput
from davf.layout import Layout
from davf.leaves import Leaf

SIDE = 8
_LEAST_SIDE = 32  # Anything smaller is more likely a grid of symbols, in which each cell counts.
_LARGEST = 1e38  # That a thumbnail can hold.
_BLOCK = 1 << 20  # The most numbers in a temporary array.


def usual_nodes(observations: Layout) -> str:
    """Return the kind of node that a run gets by default."""
    if any(map(_frame_of, observations.leaves)):
        return "images"
    return "exact" if observations.whole else "landmarks"


class Thumbnails:
    """Turns rows of a layout into rows of floats. What is no image passes as it is.

    Each number is a mean of pixels under a tent that reaches to its neighbours' centres, so that
    a small object's place can still be told, however little it moves.
    """

    def __init__(self, observations: Layout) -> None:
        self._observations = observations
        self._frames = [_frame_of(leaf) for leaf in observations.leaves]
        if not any(self._frames):
            raise InvalidInput(
                f'nodes="images" needs a Box of floats or of 0 to 255 with two adjacent axes of '
                f"{_LEAST_SIDE} or more; got {observations.space}"
            )
        self._tents = {side: _tents(side) for f in self._frames if f for side in f[1:3]}
        parts = []
        for leaf, frame in zip(observations.leaves, self._frames, strict=True):
            shape = (frame[0], SIDE, SIDE, frame[3]) if frame else leaf.shape
            parts.append(spaces.Box(-np.inf, np.inf, shape, np.float32))
        self.layout = Layout.of(spaces.Tuple(parts))
        """Of the reduced rows."""

    def shrink(self, rows: AnyArray) -> AnyArray:
        """Return the reduced rows."""
        step, small = max(1, _BLOCK // rows.shape[1]), np.empty((len(rows), self.layout.width), "f")
        for start in range(0, len(rows), step):
            block = rows[start : start + step]
            if block.dtype == np.float64:
                block = block.clip(-_LARGEST, _LARGEST)
            small[start : start + step] = self._resize(self._observations.split(block), self._tents)
        return small

    def enlarge(self, small: AnyArray) -> AnyArray:
        """Return blurred observations that have about these reduced rows."""
        spread = {side: (tents / tents.sum(axis=0)).T for side, tents in self._tents.items()}
        return self._resize(self.layout.split(small), spread).astype(self._observations.dtype)

    def _resize(self, leaves: list[AnyArray], matrices: dict[int, AnyArray]) -> AnyArray:
        resized = []
        for columns, frame in zip(leaves, self._frames, strict=True):
            if frame:
                down, across, after = matrices[frame[1]], matrices[frame[2]], frame[3]
                planes = columns.astype("f").reshape(-1, down.shape[1], across.shape[1] * after)
                columns = across @ (down @ planes).reshape(-1, across.shape[1], after)
            resized.append(columns.reshape(len(leaves[0]), -1))
        return np.concatenate(resized, axis=1)


def _frame_of(leaf: Leaf) -> tuple[int, int, int, int] | None:
    """Return an image's planes before its two sides, the sides, and its planes after them."""
    shape = leaf.shape
    is_pixels = leaf.low.dtype.kind == "f" or (leaf.low.dtype == "u1" and leaf.high.min() == 255)
    if len(shape) < 2 or not is_pixels:
        return None
    axis = max(range(len(shape) - 1), key=lambda axis: min(shape[axis : axis + 2]))
    if min(shape[axis : axis + 2]) < _LEAST_SIDE:
        return None
    return math.prod(shape[:axis]), shape[axis], shape[axis + 1], math.prod(shape[axis + 2 :])


def _tents(side: int) -> AnyArray:
    """Return [SIDE, side] weights, whose rows sum to 1."""
    places = (np.arange(side) + 0.5) * SIDE / side - 0.5
    weights = np.maximum(1 - np.abs(places - np.arange(SIDE)[:, None]), 0)
    tents: AnyArray = (weights / weights.sum(axis=1, keepdims=True)).astype("f")
    return tents
