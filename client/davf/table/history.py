"""What came before an observation in its episode: as a place on a line, or as novelty."""

from collections.abc import Callable

import numpy as np

from davf.arrays import AnyArray, Floats
from davf.v1 import table_pb2


def positions(history: table_pb2.History, rows: AnyArray, episode: bool) -> Floats:
    """Return [n, 1] places, for the rows of one `episode` or for rows that each begin one."""
    drift = rows @ np.array(history.summed)
    if episode:
        drift = np.cumsum(drift) + history.per_step * np.arange(len(rows))
    places: Floats = rows @ np.array(history.current) + drift
    return places[:, None]


def follow(history: table_pb2.History) -> Callable[[AnyArray], Floats]:
    """Return a function that gives the `positions` of an episode one row at a time."""
    weights, per_step = np.array([history.current, history.summed]), history.per_step
    drift = -per_step

    def advance(row: AnyArray) -> Floats:
        nonlocal drift
        current, summed = weights.dot(row).tolist()
        drift += summed + per_step
        return np.array([current + drift])

    return advance


def novelty(episodic: table_pb2.Episodic) -> Callable[[bytes], float]:
    """Return a function from the key of each row of an episode, in turn, to its potential."""
    size, decay, potential = episodic.size, episodic.decay, 0.0
    seen: set[int] = set()

    def advance(row: bytes) -> float:
        nonlocal potential
        key = hash(row)
        potential = decay * potential + size * (key not in seen)
        seen.add(key)
        return potential

    return advance
