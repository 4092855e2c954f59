"""Places the observations of an episode on a line, by what came before them."""

from collections.abc import Callable
from operator import mul

import numpy as np

from davf.arrays import AnyArray, Floats
from davf.v1 import table_pb2


def positions(history: table_pb2.History, episode: AnyArray) -> Floats:
    """Return the position of each row of one episode, which begins with the first."""
    drift = np.cumsum(episode @ np.array(history.summed))
    places: Floats = episode @ np.array(history.current) + drift
    return places + history.per_step * np.arange(len(episode))


def follow(history: table_pb2.History) -> Callable[[list[float]], float]:
    """Return a function that gives `positions` one row at a time."""
    current, summed, per_step = list(history.current), list(history.summed), history.per_step
    drift = -per_step

    def advance(row: list[float]) -> float:
        nonlocal drift
        drift += sum(map(mul, summed, row)) + per_step
        return float(sum(map(mul, current, row)) + drift)

    return advance
