"""Chooses spaces for a log that does not declare them."""

from typing import Any, Literal, TypeAlias

import numpy as np
from gymnasium import spaces

from davf.arrays import AnyArray
from davf.errors import InvalidInput
from davf.layout import Layout
from davf.spaces import Space

Kind: TypeAlias = int | Literal["float"] | None
"""What a user says of a space: each element takes this many values from 0, or is a float."""

_ZERO_BASED = 256  # Actions that begin below this are taken to count from 0.


class Extent:
    """The range and the type of the rows seen so far."""

    def __init__(self, ranged: bool) -> None:
        """Unless `ranged`, only the type is followed, which is much quicker."""
        self._ranged = ranged
        self.ends: AnyArray | None = None
        """Two rows: each element's lowest value, and its highest."""
        self._floats: set[np.dtype[Any]] = set()

    def add(self, rows: AnyArray) -> None:
        """Take in more rows."""
        if rows.dtype.kind == "f":
            self._floats.add(rows.dtype)
        if not self._ranged:
            return
        columns = np.asfortranarray(rows)  # Reducing along memory is many times faster.
        ends = [columns.min(axis=0), columns.max(axis=0), *([] if self.ends is None else self.ends)]
        self.ends = np.stack([np.min(ends, axis=0), np.max(ends, axis=0)])

    def fits(self, layout: Layout) -> bool:
        """Whether every row so far is within the layout's bounds."""
        assert self.ends is not None
        low, high = self.ends.astype(layout.dtype)
        return bool((layout.low <= low).all() and (high <= layout.high).all())

    def observation_space(self, shape: tuple[int, ...]) -> Space:
        """Return a space with no bounds, since the next file may go where this one did not."""
        if self._floats:
            return _floats(shape, np.result_type(np.float32, *self._floats))
        return _integers(shape, np.dtype(np.int64))

    def action_space(self, shape: tuple[int, ...]) -> Space:
        """Return the smallest space of whole actions, since tables have a column for each."""
        assert self.ends is not None
        if self._floats or np.abs(self.ends, dtype=float).max() >= 2**62:
            return self.observation_space(shape)
        low, high = self.ends.astype(np.int64)
        low = np.where((low > 0) & (low < _ZERO_BASED), 0, low)
        return _counted(high - low + 1, low, shape)


def declared_space(kind: int | str, shape: tuple[int, ...]) -> Space:
    """Return the space that a user's `Kind` stands for."""
    if kind == "float":
        return _floats(shape, np.dtype(np.float64))
    if not isinstance(kind, int) or not 0 < kind < 2**62:
        raise InvalidInput(f"a space is a positive number of values, or 'float'; got {kind!r}")
    return _counted(np.full(shape, kind).ravel(), np.zeros(shape, np.int64).ravel(), shape)


def without_bounds(layout: Layout) -> Layout:
    """Return the layout in which each Box takes any number of its type."""
    return Layout.of(_without_bounds(layout.space), layout.what)


def describe_space(space: Space) -> str:
    """Return a space as one line.

    >>> describe_space(spaces.Box(-np.inf, np.inf, (3,)))
    'Box(any float32, shape (3,))'
    """
    if isinstance(space, spaces.Box):
        dtype = space.low.dtype
        ends = (
            (np.iinfo(dtype).min, np.iinfo(dtype).max) if dtype.kind == "i" else (-np.inf, np.inf)
        )
        if (space.low == ends[0]).all() and (space.high == ends[1]).all():
            return f"Box(any {dtype}, shape {space.shape})"
    return " ".join(str(space).split())


def _without_bounds(space: Space) -> Space:
    if isinstance(space, spaces.Dict):
        return spaces.Dict([(key, _without_bounds(part)) for key, part in space.items()])
    if isinstance(space, spaces.Tuple):
        return spaces.Tuple(map(_without_bounds, space))
    if not isinstance(space, spaces.Box) or space.low.dtype == bool:
        return space
    if space.low.dtype.kind == "f":
        return _floats(space.shape, space.low.dtype)
    return _integers(space.shape, space.low.dtype)


def _integers(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Space:
    low, high = (np.full(shape, end, dtype) for end in (np.iinfo(dtype).min, np.iinfo(dtype).max))
    return spaces.Box(low, high, shape, dtype.type)


def _floats(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Space:
    return spaces.Box(-np.inf, np.inf, shape, dtype.type)


def _counted(counts: AnyArray, starts: AnyArray, shape: tuple[int, ...]) -> Space:
    if len(counts) == 1:
        return spaces.Discrete(int(counts[0]), start=int(starts[0]))
    return spaces.MultiDiscrete(counts.reshape(shape), start=starts.reshape(shape))
