"""Whether a task has a new level in every episode."""

import numpy as np

from davf.arrays import Ints
from davf_server.abstraction.legs import Legs
from davf_server.kernels.keys import number

_DOUBT = 100  # So many pairs of tries are counted as showing no change: a few may differ by chance.


def churn(legs: Legs) -> float:
    """Go from 0 to 1 as a move becomes less predictable from other episodes than from its own.

    In a fixed level the two are the same, however noisy it is.
    """
    episodes = legs.episodes[legs.moves]
    tried_within, tried_across = _pairs(legs.tries[legs.moves], episodes)
    alike_within, alike_across = _pairs(legs.outcomes[legs.moves], episodes)
    across = (alike_across + _DOUBT) / (tried_across + _DOUBT)
    within = (alike_within + _DOUBT * across) / (tried_within + _DOUBT)
    return float(np.interp(1 - across / within, [0.2, 0.4], [0, 1]))


def _pairs(kinds: Ints, episodes: Ints) -> tuple[float, float]:
    """Count the pairs of moves of one kind, within an episode and across two."""
    counts = np.bincount(number(np.column_stack([kinds, episodes]))), np.bincount(kinds)
    within, either = (float(np.sum(count * (count - 1) / 2)) for count in counts)
    return within, either - within
