"""Places the observations of an episode on a line, by what came before them."""

from collections.abc import Callable

import numpy as np

from davf.arrays import AnyArray, Floats
from davf.v1 import table_pb2


def positions(history: table_pb2.History, episode: AnyArray) -> Floats:
    """Return the position of each row of one episode, which begins with the first."""
    drift = np.cumsum(episode @ np.array(history.summed))
    places: Floats = episode @ np.array(history.current) + drift
    return places + history.per_step * np.arange(len(episode))


def follow(history: table_pb2.History) -> Callable[[AnyArray], float]:
    """Return a function that gives `positions` one row at a time."""
    weights, per_step = np.array([history.current, history.summed]), history.per_step
    drift = -per_step

    def advance(row: AnyArray) -> float:
        nonlocal drift
        current, summed = (weights @ row).tolist()
        drift += summed + per_step
        return float(current + drift)

    return advance
