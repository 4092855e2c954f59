"""Finds the next observations of a log that has none."""

import numpy as np

from davf.arrays import Ints
from davf.data.rows import Rows


class Successors:
    """Takes a row's next observation from the next row of its episode.

    An episode's last row has no such row. If it terminates, it is kept with its own observation
    as the next, since its reward counts and nothing is bootstrapped from there. Otherwise it is
    only the place where the row before it ended.

    A transition comes out when the row that completes it goes in, so the order does not depend
    on how the log is cut into chunks, and a log that grows begins as it did.
    """

    def __init__(self) -> None:
        self._count = 0
        self._waiting: tuple[Rows, Ints] | None = None

    def pair(self, rows: Rows) -> tuple[Rows, Ints]:
        """Return the transitions that the next rows complete, and their numbers in the log."""
        numbers = self._count + np.arange(len(rows.rewards))
        self._count += len(numbers)
        if self._waiting:
            rows = Rows.join([self._waiting[0], rows])
            numbers = np.append(self._waiting[1], numbers)
        last = (rows.terminated & ~rows.goes_on) | rows.truncated
        order = rows.episodes.argsort(kind="stable")
        earlier, later = order[:-1], order[1:]
        chained = (rows.episodes[earlier] == rows.episodes[later]) & ~last[earlier]
        following = np.where(last & rows.terminated, np.arange(len(last)), -1)
        following[earlier[chained]] = later[chained]

        waiting = np.flatnonzero(~last & (following < 0))
        self._waiting = rows.take(waiting), numbers[waiting]
        complete = np.flatnonzero(following >= 0)
        complete = complete[following[complete].argsort(kind="stable")]
        after = following[complete]
        cut = rows.truncated[after] & ~rows.terminated[after]
        paired = rows.take(complete)._replace(
            next_observations=rows.observations.take(after, axis=0),
            truncated=rows.truncated[complete] | cut,
            goes_on=rows.goes_on[complete] & ~cut,
        )
        return paired, numbers[complete]
