"""Shaping potentials from values."""

import numpy as np

from davf.arrays import Floats
from davf_server.diffusion.sweeps import Values


def of_returns(values: Values, default_value: float) -> tuple[Floats, float]:
    """Return each node's potential, and that of an unknown state.

    Returns fall off geometrically with distance, so their logarithm, scaled to [0, 1], has the
    same slope near and far. Where some are negative, the returns themselves serve.
    """
    if default_value < 0 or values.plain.min() < 0:
        return values.plain, default_value
    routed = values.logs > -np.inf
    if not routed.any():
        return np.zeros(len(routed)), 0.0
    low, high = values.logs.min(where=routed, initial=np.inf), values.logs.max()
    if high - low < 1e-6:
        return routed.astype(float), 0.0
    return np.maximum((values.logs - low) / (high - low), 0.0), 0.0


def of_novelty(values: Floats) -> tuple[Floats, float]:
    """Return novelty scaled to [0, 1], and the potential of an unknown state, the most novel."""
    high = values.max()
    low = values.min(where=values != 0, initial=high)  # 0 marks where the task has ended.
    if high - low <= 1e-6 * high:
        return np.zeros(len(values)), 1.0
    return np.maximum((values - low) / (high - low), 0.0), 1.0
