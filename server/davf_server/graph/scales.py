"""Puts the dimensions of an observation on one scale, from the data alone."""

import numpy as np

from davf.arrays import AnyArray, Floats, Ints

_SAMPLE = 16384
_WIDEST = 20.0  # No dimension's standard deviation counts as more steps than this.
_NOISE_WEIGHT = 0.05


def step_scales(rows: AnyArray, tails: Ints) -> Floats:
    """Return a factor for each dimension that makes a typical step about 1 long in it.

    `tails` are the rows that steps leave, each for the next row. A constant dimension gets 0.
    One whose value says nothing about its next value is noise, and is weighted down.
    """
    if len(tails) > _SAMPLE:
        # Not a stride, which could fall in step with the length of the episodes.
        tails = tails[np.random.default_rng(0).integers(len(tails), size=_SAMPLE)]
    before, after = rows[tails].astype(np.float64), rows[tails + 1].astype(np.float64)
    both = np.concatenate([before, after])
    span = np.ptp(both, axis=0)
    varies = span > 1e-150
    span[~varies] = 1
    # In units of the span, so that squares neither overflow nor vanish.
    spread = np.where(varies, ((both - both[0]) / span).std(axis=0), 1)
    change = np.sqrt(np.square((after - before) / span).mean(axis=0))
    correlation = np.abs(1 - np.square(change / spread) / 2)
    weights = np.clip(correlation, _NOISE_WEIGHT, 1) * varies
    scales: Floats = weights / (np.maximum(change, spread / _WIDEST) * span)
    return scales
