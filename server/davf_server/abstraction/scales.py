"""How the dimensions of an observation move, from the data alone."""

import numpy as np

from davf.arrays import AnyArray, Floats, Ints

_SAMPLE, _SAMPLE_NUMBERS = 16384, 1 << 19
_WIDEST = 20.0  # No dimension's standard deviation counts as more steps than this.
_NOISE_WEIGHT = 0.05
_FEW = 20  # So few steps may line up by chance.


def step_scales(rows: AnyArray, tails: Ints) -> Floats:
    """Return a factor for each dimension that makes a typical step about 1 long in it.

    `tails` are the rows that steps leave, each for the next row. A constant dimension gets 0.
    One whose value says nothing about its next value is noise, and is weighted down.
    """
    if len(tails) > (most := _sample_size(rows)):
        # Not a stride, which could fall in step with the length of the episodes.
        tails = tails[np.random.default_rng(0).integers(len(tails), size=most)]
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


def stride_scales(rows: AnyArray, tails: Ints, stride: int) -> Floats:
    """Return `step_scales`, made smaller in the dimensions that go far in `stride` steps.

    A step changes a speed much and a position little, yet over several it is the other way round.
    """
    scales, starts = step_scales(rows, tails), tails[:-stride]
    if not len(starts := starts[tails[stride:] - starts == stride]):
        return scales
    starts = np.random.default_rng(0).choice(starts, _sample_size(rows))
    moved = np.abs((rows[starts + stride] - rows[starts].astype(np.float64)) * scales)
    far = np.maximum(np.quantile(moved, 0.8, axis=0), 0.5)  # A mean would be led by rare jumps.
    return scales * far.max() / far  # type: ignore[no-any-return]


def momentum(rows: AnyArray, tails: Ints) -> float:
    """Go from 0 to 1 as successive changes in some dimension correlate by 0.3 to 0.6."""
    chained = tails[:-1][np.diff(tails) == 1][-_sample_size(rows) :]
    first, second, third = (rows[chained + n].astype(np.float64) for n in range(3))
    before, after = np.array([second - first, third - second]) * step_scales(rows, tails)
    alike = 2 * (before * after).sum(axis=0) / ((before**2 + after**2).sum(axis=0) + 1e-300)
    return float(np.clip(alike.max() * len(chained) / (len(chained) + _FEW) / 0.3 - 1, 0, 1))


def _sample_size(rows: AnyArray) -> int:
    return int(np.clip(_SAMPLE_NUMBERS // rows.shape[1], 256, _SAMPLE))
