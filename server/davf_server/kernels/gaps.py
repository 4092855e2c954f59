"""Looks in patches of ground for a plane that steps come up to from both sides, and never cross."""

import numpy as np

from davf.arrays import Floats, Ints
from davf_server.kernels.compiled import inlined, kernel

_BINS, _SLICES = 16, 64
_DEPTH = 10.0  # On each side, so many steps cross the average plane beside the gap.


@kernel
def find_gaps(
    points: Floats, patches: Ints, bounds: Ints, tails: Ints, axes: Ints, mixes: Floats, size: int
) -> Floats:
    """Return for each patch the direction, middle and width of a gap, and the landmarks used.

    A patch is the first `size` steps of a row of landmarks. Landmark i has those that leave the
    rows `tails[bounds[i] : bounds[i + 1]]`. A direction is a mix of two axes. The axes themselves
    come first, and win over a slant. A width of 0 stands for no gap.
    """
    width = points.shape[1]
    gaps, ends = np.zeros((len(patches), 4)), np.empty((width, 2, size))
    for patch in range(len(patches)):
        count = 0
        for node in patches[patch]:
            gaps[patch, 3] += count < size
            for row in tails[bounds[node] : bounds[node + 1]][: size - count]:
                for axis in range(width):
                    ends[axis, 0, count] = points[row, axis]
                    ends[axis, 1, count] = points[row + 1, axis]
                count += 1
        if count < 2 * _DEPTH:
            continue
        means = np.array([ends[axis, 0, :count].mean() for axis in range(width)])
        spreads = np.array([ends[axis, 0, :count].std() for axis in range(width)])
        for direction in range(len(axes)):
            if direction == width and gaps[patch, 2]:
                break
            (one, other), (cosine, sine) = axes[direction], mixes[direction]
            centre = cosine * means[one] + sine * means[other]
            spread = np.hypot(cosine * spreads[one], sine * spreads[other])
            if _is_crossed(ends[one], ends[other], cosine, sine, count, centre, spread):
                continue
            along = cosine * ends[one, :, :count] + sine * ends[other, :, :count]
            middle, gap = _gap(np.minimum(along[0], along[1]), np.maximum(along[0], along[1]))
            if gap > gaps[patch, 2]:
                gaps[patch, 0], gaps[patch, 1], gaps[patch, 2] = direction, middle, gap
    return gaps


@inlined
def _is_crossed(
    one: Floats, other: Floats, cosine: float, sine: float, count: int, centre: float, spread: float
) -> bool:
    """Whether steps span every slice within `spread` of the centre. On open ground a few do."""
    per_bin, spanned = _BINS / (2 * spread + 1e-9), 0
    for step in range(count):
        start = (cosine * one[0, step] + sine * other[0, step] - centre + spread) * per_bin
        end = (cosine * one[1, step] + sine * other[1, step] - centre + spread) * per_bin
        first = int(min(max(min(start, end) + 1, 0), _BINS))
        last = int(min(max(start, end, 0), _BINS))
        spanned |= max((1 << last) - (1 << first), 0)
        if spanned == (1 << _BINS) - 1:
            return True
    return False


@inlined
def _gap(lows: Floats, highs: Floats) -> tuple[float, float]:
    """Return the middle and the width of a gap with deep intervals on each side, or zeros."""
    least, most, total = lows.min(), highs.max(), highs.sum() - lows.sum()
    if not (2 * total > _DEPTH * (most - least) and _may_part(lows, highs, least, most, total)):
        return 0.0, 0.0
    reached, below = least, 0.0
    for step in np.argsort(lows):
        is_deep = below > _DEPTH * (reached - least) and total - below > _DEPTH * (
            most - lows[step]
        )
        if lows[step] > reached > least and is_deep:
            return (reached + lows[step]) / 2, lows[step] - reached
        reached, below = max(reached, highs[step]), below + highs[step] - lows[step]
    return 0.0, 0.0


@inlined
def _may_part(lows: Floats, highs: Floats, least: float, most: float, total: float) -> bool:
    """Rule out most of what `_gap` would, without sorting: take a slice of intervals at a time."""
    slices, reached, below = np.zeros((_SLICES + 1, 3)), 0.0, 0.0
    for step in range(len(lows)):
        low, high = lows[step] - least, highs[step] - least
        at = int(low / (most - least) * _SLICES)
        slices[at, 0], slices[at, 1] = max(slices[at, 0], low), max(slices[at, 1], high)
        slices[at, 2] += high - low
        if low == 0:
            reached = max(reached, high)
    for at in range(len(slices)):
        low, high, length = slices[at, 0], slices[at, 1], slices[at, 2]
        is_deep = below + length > _DEPTH * reached and total - below > _DEPTH * (
            most - least - low
        )
        if low > reached and is_deep:
            return True
        reached, below = max(reached, high), below + length
    return False
