"""What came before an observation in its episode: as a place on a line, or as novelty."""

from collections.abc import Callable
from operator import mul

import numpy as np

from davf.arrays import AnyArray, Floats
from davf.table.exact import canonical
from davf.v1 import table_pb2


def positions(history: table_pb2.History, rows: AnyArray, episode: bool) -> Floats:
    """Return [n, 1] places, for the rows of one `episode` or for rows that each begin one."""
    drift = rows @ np.array(history.summed)
    if episode:
        drift = np.cumsum(drift) + history.per_step * np.arange(len(rows))
    places: Floats = rows @ np.array(history.current) + drift
    return places[:, None]


def follow(history: table_pb2.History) -> Callable[[list[float]], list[float]]:
    """Return a function that gives the `positions` of an episode one row at a time."""
    current, summed, per_step = list(history.current), list(history.summed), history.per_step
    drift = -per_step

    def advance(row: list[float]) -> list[float]:
        nonlocal drift
        drift += sum(map(mul, summed, row)) + per_step
        return [sum(map(mul, current, row)) + drift]

    return advance


def novelty(episodic: table_pb2.Episodic) -> Callable[[AnyArray], float]:
    """Return a function from each row of an episode, in turn, to its episodic potential."""
    size, decay, potential = episodic.size, episodic.decay, 0.0
    seen: set[int] = set()

    def advance(row: AnyArray) -> float:
        nonlocal potential
        key = hash(canonical(row).tobytes())
        potential = decay * potential + size * (key not in seen)
        seen.add(key)
        return potential

    return advance
